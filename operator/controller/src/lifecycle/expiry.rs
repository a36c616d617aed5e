//! When a finished job is deleted.

use std::{sync::Arc, time::Duration};

use super::{Next, Situation, Step};
use crate::model::job::Job;

/// How soon to look again at a job that is due, and whose outcome is still needed.
const RESPITE: Duration = Duration::from_secs(5);

impl Situation<'_> {
    /// `None` for a job that stays.
    pub(super) fn expiry(self, job: &Arc<Job>) -> Option<Next> {
        let live = job.live().filter(|it| job.index.is_none() && it.status.phase.is_final())?;
        let ttl = Duration::from_secs(live.spec.ttl_after_finished?.seconds().into());
        let due = live.status.finished_at.as_ref()?.0 + ttl;
        Some(match self.now < due {
            true => Next::Idle(Some(self.last_call(&job.key).map_or(due, |at| at.min(due)))),
            false if self.is_needed(job) => Next::Idle(Some(self.now + RESPITE)),
            false => Next::Explain(Step::Expire(job.clone())),
        })
    }

    /// Its charge is yet to be recorded, or its outcome explains why another job waits.
    fn is_needed(self, job: &Job) -> bool {
        let keys = self.index.indices_with_pods(&job.key).chain([&job.key]);
        keys.flat_map(|key| self.index.pods_of(key)).any(|(_, it)| it.has_finalizer)
            || self.dependencies.is_awaited(job, self.index)
    }
}
