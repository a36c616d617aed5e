//! What finished jobs have taught about run times.

use std::sync::Arc;

use berth_crds::{HpcJobSpec, Reason, Walltime};
use berth_scheduler::{Guess, History, Request, Span, Time};
use k8s_openapi::jiff::Timestamp;

use super::time;
use crate::{
    gang::task_cpu,
    model::job::{Job, LiveJob},
};

/// A namespace counts as one user.
#[derive(Default)]
pub struct Experience {
    history: History<String>,
    /// Finished, and not yet learnt from. After a restart, that is every finished job.
    news: Vec<Arc<Job>>,
}

impl Experience {
    pub fn add(&mut self, finished: Arc<Job>) {
        self.news.push(finished);
    }

    /// Learns in the order in which jobs finished, whatever the order in which they were seen.
    pub fn catch_up(&mut self) {
        let mut lessons: Vec<_> = self.news.drain(..).filter_map(|job| lesson(&job)).collect();
        lessons.sort_by_key(|&(.., end)| end);
        for (user, request, run, end) in lessons {
            self.history.learn(user, request, run, end);
        }
    }

    pub fn guess(&self, job: LiveJob, walltime: Option<Walltime>, now: Timestamp) -> Guess {
        self.history.guess(&job.job.key.namespace, request(job.spec, walltime), time(now))
    }

    pub fn expected_end(
        &self,
        job: LiveJob,
        walltime: Option<Walltime>,
        started: Timestamp,
        now: Timestamp,
    ) -> Time {
        let elapsed = time(now).since(time(started));
        time(now).plus(self.history.time_left(
            &job.job.key.namespace,
            request(job.spec, walltime),
            elapsed,
        ))
    }
}

/// A job that the cluster ended, or that never ran, says nothing of how long such jobs take.
fn lesson(job: &Job) -> Option<(String, Request, u32, Time)> {
    let (spec, status) = (job.spec.as_ref().ok()?, job.status.as_ref()?);
    let is_own_end = matches!(
        status.reason?,
        Reason::Completed
            | Reason::Error
            | Reason::OutOfMemory
            | Reason::Walltime
            | Reason::Cancelled
    );
    let (start, end) = (time(status.started_at.as_ref()?.0), time(status.finished_at.as_ref()?.0));
    (is_own_end && !status.allocation.is_empty())
        .then(|| (job.key.namespace.clone(), request(spec, status.walltime), end.since(start), end))
}

fn request(spec: &HpcJobSpec, walltime: Option<Walltime>) -> Request {
    let cores = task_cpu(spec).saturating_mul(spec.tasks.into()).div_ceil(1000);
    Request {
        cores: cores.clamp(1, u32::MAX.into()) as u32,
        walltime: walltime.map_or(Span::ENDLESS, |it| Span::of(it.seconds())),
    }
}
