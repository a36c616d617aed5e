//! Hands each job's next step to the executor.

use std::sync::LazyLock;

use berth_crds::Phase;
use k8s_openapi::jiff::Timestamp;

use super::{Alarm, Engine, Report};
use crate::{
    lifecycle::{Memory, Next, Situation, Step},
    model::Key,
};

impl Engine {
    pub(super) fn situation<'a>(&'a self, key: &Key) -> Situation<'a> {
        static BLANK: LazyLock<Memory> = LazyLock::new(Memory::default);
        let Self { index, memories, dependencies, books, settings, .. } = self;
        Situation {
            index,
            memory: memories.get(key).unwrap_or(&BLANK),
            memories,
            dependencies,
            books,
            staged: self.arrays.staged(key),
            is_pruned: self.arrays.is_pruned(key),
            victims: self.scheduler.victims(index),
            settings,
            now: Timestamp::now(),
        }
    }

    pub(super) fn advance(&mut self, key: Key, is_errand: bool) {
        let now = Timestamp::now();
        if self.busy.contains_key(&key)
            || self.failing.get(&key).is_some_and(|it| now < it.retry_at)
        {
            return;
        }
        let status = self.index.jobs.get(&key).and_then(|job| job.status.as_ref());
        let phase = status.map(|it| it.phase);
        let is_silent = status.is_some_and(|it| it.reason.is_none());
        for (attempt, bill) in self.situation(&key).bills(&key) {
            self.metrics.on_attempt_ended(bill.ticket.queues.last(), &bill.outcome, &self.index);
            self.books.enter(attempt, bill, &self.index);
        }
        self.drop_stale_staging(&key);
        self.touched.extend(key.in_array().map(|(array, _)| array));
        match self.situation(&key).next(&key) {
            Next::Do(Step::Record(index, status)) if index.index.is_some() => {
                self.stage(index, *status)
            }
            Next::Idle(until) => {
                self.failing.remove(&key);
                if phase.is_none_or(Phase::is_final) {
                    self.memories.remove(&key);
                }
                self.prune_after(&key);
                self.release_staged(&key);
                self.alarms.set(Alarm::Job(key), until);
            }
            Next::Explain(_) if !is_errand && is_silent => self.errands.first_words.join(key),
            Next::Explain(_) if !is_errand => self.errands.explanations.join(key),
            Next::Refresh(_) if !is_errand => self.errands.refreshes.join(key),
            Next::Do(step) | Next::Explain(step) | Next::Refresh(step) => {
                if let Step::Record(..) = step {
                    self.arrays.send(&key);
                } else {
                    self.release_staged(&key);
                }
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
