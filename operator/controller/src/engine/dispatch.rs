//! Hands each job's next step to the executor.

use std::time::Duration;

use berth_crds::Phase;
use k8s_openapi::{api::events::v1::Event, jiff::Timestamp};

use super::{Alarm, Engine, Report};
use crate::{
    lifecycle::{Next, Situation, Step},
    model::Key,
};

const ERRANDS_AT_ONCE: usize = 4;

/// With this many steps under way, the API server's time is better spent on them than on events.
const BURST: usize = 8;

/// The longest that an event waits for a burst to end.
const EVENT_DELAY: Duration = Duration::from_secs(30);

impl Engine {
    pub(super) fn advance(&mut self, key: Key, is_errand: bool) {
        let now = Timestamp::now();
        if self.busy.contains_key(&key)
            || self.failing.get(&key).is_some_and(|it| now < it.retry_at)
        {
            return;
        }
        let phase = self.index.jobs.get(&key).and_then(|job| job.phase());
        let memory = self.memories.entry(key.clone()).or_default();
        match (Situation { index: &self.index, memory, settings: &self.settings, now }).next(&key) {
            Next::Idle(until) => {
                self.failing.remove(&key);
                if phase.is_none_or(Phase::is_final) {
                    self.memories.remove(&key);
                }
                self.alarms.set(Alarm::Job(key), until);
            }
            Next::Explain(_) if !is_errand => {
                if self.errands.queued.insert(key.clone()) {
                    self.errands.explanations.push_back(key);
                }
            }
            Next::Do(step) | Next::Explain(step) => {
                let launching =
                    matches!(step, Step::CreatePods(_)).then(|| self.index.jobs.get(&key).cloned());
                self.busy.insert(key.clone(), launching.flatten());
                self.errands.under_way += usize::from(is_errand);
                self.spawn(|executor| async move {
                    let outcome = executor.execute(&key.namespace, step).await;
                    Report::Step { key, is_errand, outcome }
                });
            }
        }
    }

    pub(super) fn run_errands(&mut self) {
        let is_calm = self.busy.len() < BURST;
        let overdue = Timestamp::now() - EVENT_DELAY;
        let is_old = |event: &Event| event.event_time.as_ref().is_some_and(|at| at.0 < overdue);
        while self.errands.under_way < ERRANDS_AT_ONCE {
            if let Some(key) = self.errands.explanations.pop_front() {
                self.errands.queued.remove(&key);
                self.advance(key, true);
            } else if let Some(event) =
                self.errands.events.pop_front_if(|event| is_calm || is_old(event))
            {
                self.errands.under_way += 1;
                self.spawn(|executor| async move {
                    executor.publish(event).await;
                    Report::Event
                });
            } else {
                break;
            }
        }
    }
}
