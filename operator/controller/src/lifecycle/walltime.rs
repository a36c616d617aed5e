//! A change to the walltime of a job that runs.

use berth_crds::HpcJobStatus;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Situation, conditions};
use crate::{model::job::LiveJob, schedule::Verdict};

impl Situation<'_> {
    /// The status that answers `spec.walltime`, or `None` while the planner has yet to speak.
    pub(super) fn retime(self, job: LiveJob) -> Option<HpcJobStatus> {
        let mut status = job.status.clone();
        let Some((walltime, wanted)) = job.spec.walltime.zip(job.wanted_deadline()) else {
            conditions::withdraw_refusal(&mut status);
            return Some(status);
        };
        let is_shorter = job.deadline().is_none_or(|deadline| wanted < deadline);
        let (refusal, message) = match &self.memory.verdict {
            Some(Verdict::RefuseExtension(reason, why)) if !is_shorter => {
                (Some(*reason), format!("Its walltime is not extended to {walltime}, as {why}."))
            }
            verdict if is_shorter || matches!(verdict, Some(Verdict::Extend)) => {
                (status.walltime, status.deadline) = (Some(walltime), Some(Time(wanted)));
                (None, format!("Its walltime is now {walltime}."))
            }
            _ => return None,
        };
        conditions::note_walltime_change(&mut status, refusal, message, self.now);
        Some(status)
    }
}
