//! What finished jobs have taught about run times. A namespace counts as one user.

use berth_crds::Walltime;
use berth_scheduler::{Guess, History, Time};
use k8s_openapi::jiff::Timestamp;

use super::{SlowWatch, time};
use crate::model::{
    job::LiveJob,
    run::{Run, cores, request},
};

#[derive(Default)]
pub struct Experience {
    history: History<String>,
    /// Not yet learnt from. After a restart, that is every run on record.
    pub news: Vec<Run>,
    pub slow: SlowWatch,
}

impl Experience {
    /// Learns in the order in which jobs finished, whatever the order in which they were seen.
    pub fn catch_up(&mut self) {
        self.news.sort_unstable();
        for run in self.news.drain(..) {
            let request = run.request();
            self.history.learn(run.namespace, request, run.seconds, Time(run.end));
        }
    }

    pub fn guess(&self, job: LiveJob, walltime: Option<Walltime>, now: Timestamp) -> Guess {
        self.history.guess(&job.job.key.namespace, request(cores(job.spec), walltime), time(now))
    }

    pub fn expected_end(
        &self,
        job: LiveJob,
        walltime: Option<Walltime>,
        started: Timestamp,
        now: Timestamp,
    ) -> Time {
        let (request, elapsed) =
            (request(cores(job.spec), walltime), time(now).since(time(started)));
        time(now).plus(self.history.time_left(&job.job.key.namespace, request, elapsed))
    }
}
