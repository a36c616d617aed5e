//! What finished jobs have taught about run times.

use berth_crds::{HpcJobSpec, Walltime};
use berth_scheduler::{Guess, History, Time};
use k8s_openapi::jiff::Timestamp;

use super::{SlowWatch, time};
use crate::model::run::{Run, cores, request};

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
            self.history.learn(run.user, request, run.seconds, Time(run.end));
        }
    }

    pub fn guess(
        &self,
        user: &String,
        job: &HpcJobSpec,
        walltime: Option<Walltime>,
        now: Timestamp,
    ) -> Guess {
        self.history.guess(user, request(cores(job), walltime), time(now))
    }

    pub fn expected_end(
        &self,
        user: &String,
        job: &HpcJobSpec,
        walltime: Option<Walltime>,
        started: Timestamp,
        now: Timestamp,
    ) -> Time {
        let (request, elapsed) = (request(cores(job), walltime), time(now).since(time(started)));
        time(now).plus(self.history.time_left(user, request, elapsed))
    }
}
