//! Hands each job's next step to the executor.

use berth_crds::Phase;
use k8s_openapi::jiff::Timestamp;

use super::{Alarm, Engine, Report};
use crate::{
    lifecycle::{Next, Situation, Step},
    model::Key,
};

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
        let Self { index, scheduler, settings, .. } = self;
        match (Situation { index, memory, victims: scheduler.victims(index), settings, now })
            .next(&key)
        {
            Next::Idle(until) => {
                self.failing.remove(&key);
                if phase.is_none_or(Phase::is_final) {
                    self.memories.remove(&key);
                }
                self.alarms.set(Alarm::Job(key), until);
            }
            Next::Explain(_) if !is_errand => self.errands.explanations.join(key),
            Next::Refresh(_) if !is_errand => self.errands.refreshes.join(key),
            Next::Do(step) | Next::Explain(step) | Next::Refresh(step) => {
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
}
