//! A change to the walltime of a job that runs.

use berth_crds::HpcJobStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Attempt, Situation, conditions};
use crate::{
    model::job::LiveJob,
    schedule::{Verdict, granted_deadline},
};

impl Situation<'_> {
    /// The deadline that a job's pods should know, in seconds since 1970. They hear of an extension
    /// before the status does, or an agent could stop a job that was told it has more time.
    pub(super) fn deadline_to_tell(self, job: LiveJob) -> Option<i64> {
        granted_deadline(job, self.memory.verdict.as_ref()).map(|deadline| deadline.as_second())
    }

    /// The status that answers `spec.walltime`, or `None` until the planner and the pods have.
    pub(super) fn retime(self, attempt: &Attempt) -> Option<HpcJobStatus> {
        let job = attempt.job;
        let mut status = job.status.clone();
        let Some((walltime, wanted)) = job.spec.walltime.zip(job.wanted_deadline()) else {
            conditions::withdraw_refusal(&mut status);
            return Some(status);
        };
        let is_shorter = job.deadline().is_none_or(|deadline| wanted < deadline);
        let mut running =
            attempt.present().filter(|(_, pod, _)| !pod.finished && pod.deleted_by.is_none());
        let is_told = running.all(|(.., it)| it.deadline == Some(wanted.as_second()));
        let (refusal, message) = match &self.memory.verdict {
            Some(Verdict::RefuseExtension(reason, why)) if !is_shorter => {
                (Some(*reason), format!("Its walltime is not extended to {walltime}, as {why}."))
            }
            verdict if is_shorter || (is_told && matches!(verdict, Some(Verdict::Extend))) => {
                (status.walltime, status.deadline) = (Some(walltime), Some(Time(wanted)));
                (None, format!("Its walltime is now {walltime}."))
            }
            _ => return None,
        };
        conditions::note_walltime_change(&mut status, refusal, message, self.now);
        Some(status)
    }
}
