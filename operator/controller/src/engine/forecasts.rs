//! Runs forecasts beside the loop, one at a time and with rests, so that they never slow a start.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use k8s_openapi::jiff::Timestamp;

use super::{Alarm, Engine, Report};
use crate::{lifecycle::is_close, model::job::Job, schedule::Forecast};

/// After a forecast comes a rest of this many times its length, and at least this long.
const REST_FACTOR: u32 = 10;
const SHORTEST_REST: Duration = Duration::from_secs(1);

/// When an estimate passes and nothing else happens, a new forecast is made, but not sooner.
const SHELF_LIFE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Forecasts {
    /// That of the latest pass, unless it has been run.
    pub next: Option<Forecast>,
    /// The end of time while one runs.
    rest_until: Timestamp,
}

pub struct Estimates {
    starts: Vec<(Arc<Job>, Option<Timestamp>)>,
    took: Duration,
}

impl Engine {
    pub(super) fn run_forecast(&mut self) {
        let resting = Some(self.forecasts.rest_until).filter(|&until| Timestamp::now() < until);
        if self.forecasts.next.is_some() {
            self.alarms.set(Alarm::Forecast, resting);
        }
        if let Some(forecast) = self.forecasts.next.take_if(|_| resting.is_none()) {
            self.forecasts.rest_until = Timestamp::MAX;
            self.tasks.spawn_blocking(move || {
                let began = Instant::now();
                let starts = forecast.run();
                Report::Forecast(Estimates { starts, took: began.elapsed() })
            });
        }
    }

    pub(super) fn take_in_estimates(&mut self, Estimates { starts, took }: Estimates) {
        let now = Timestamp::now();
        self.forecasts.rest_until = now + (took * REST_FACTOR).max(SHORTEST_REST);
        let first = starts.iter().filter_map(|&(_, start)| start).min();
        self.alarms.set(Alarm::Forecast, first.map(|first| first.max(now + SHELF_LIFE)));

        for (job, start) in starts {
            let Some(job) =
                self.index.jobs.get(&job.key).filter(|it| it.generation == job.generation)
            else {
                continue;
            };
            let memory = self.memories.get_mut(&job.key).filter(|_| job.party.is_none());
            if memory.is_none_or(|it| it.estimate.replace(start) == Some(start)) {
                continue;
            }
            // Working out the next step of thousands of jobs at once would hold up a start.
            let recorded = job.status.as_ref().and_then(|it| it.estimated_start.as_ref());
            match (recorded, start) {
                _ if job.index.is_some() => drop(self.touched.insert(job.key.clone())),
                (Some(recorded), Some(start)) if is_close(recorded.0, start, now) => {}
                (Some(_), Some(_)) => self.errands.refreshes.join(job.key.clone()),
                (None, None) => {}
                _ => self.errands.explanations.join(job.key.clone()),
            }
        }
    }
}
