//! An attempt that must make way for a job of a higher queue.

use berth_crds::{HpcJobStatus, Phase, Reason};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Attempt, Ending, Situation, judge::Judgement};
use crate::{
    model::job::LiveJob,
    schedule::{Verdict, granted_deadline},
};

impl Situation<'_> {
    /// Brings the deadline forward, which has the agent send the job's signal.
    pub(super) fn give_notice(self, job: LiveJob) -> Option<HpcJobStatus> {
        let verdict = self.memory.verdict.as_ref().filter(|it| matches!(it, Verdict::Preempt(_)));
        (verdict.is_some() && job.status.preempted_at.is_none()).then(|| HpcJobStatus {
            preempted_at: Some(Time(self.now)),
            deadline: granted_deadline(job, verdict).map(Time),
            ..job.status.clone()
        })
    }

    /// Once it has notice, no exit is a success or a failure: the program may only have saved its work.
    pub(super) fn preempted(self, attempt: &Attempt) -> Option<Judgement> {
        let (job, deadline) = (attempt.job, attempt.job.deadline());
        let is_due = match (&job.status.preempted_at, &self.memory.verdict) {
            (Some(_), _) => {
                let has_ended = attempt.deciders().all(|it| it.is_none_or(|it| it.end.is_some()));
                has_ended || deadline.is_some_and(|it| it <= self.now)
            }
            (None, Some(Verdict::Preempt(end))) => {
                *end <= self.now || job.status.phase == Phase::Starting
            }
            (None, _) => false,
        };
        if is_due {
            let message = "Preempted by a job of a queue with a higher priority.";
            return Some(Judgement::Over(Ending::new(Reason::Preempted, message)));
        }
        job.status.preempted_at.as_ref().map(|_| Judgement::Open(deadline))
    }
}
