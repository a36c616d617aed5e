//! Writes that only inform. Few run at once, so that they never slow a start.

use std::{
    collections::{HashSet, VecDeque},
    time::Duration,
};

use k8s_openapi::{api::events::v1::Event, jiff::Timestamp};

use super::{Alarm, Engine, Report};
use crate::model::Key;

const AT_ONCE: usize = 4;

/// With this many steps under way, the API server's time is better spent on them.
pub const BURST: usize = 8;

/// The longest that an event waits for a burst to end.
const EVENT_DELAY: Duration = Duration::from_secs(30);

/// Past this, the oldest events are dropped.
const MAX_QUEUED_EVENTS: usize = 10_000;

/// The least time between two refreshes: one job's end can move thousands of estimates.
const REFRESH_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub struct Errands {
    pub under_way: usize,
    /// Waiting jobs that give no reason yet. A flood of other news must not keep them silent.
    pub first_words: Line,
    /// Waiting jobs whose reason or promise has changed, or that have no estimate yet.
    pub explanations: Line,
    /// Waiting jobs of which only the estimate, the wording or the kind of queueing has changed.
    pub refreshes: Line,
    next_refresh: Timestamp,
    /// Boxed, or the queue would keep the room of its longest backlog for good.
    events: VecDeque<Box<Event>>,
}

/// First in, first out, and each job once.
#[derive(Default)]
pub struct Line {
    order: VecDeque<Key>,
    members: HashSet<Key>,
}

impl Line {
    pub fn join(&mut self, key: Key) {
        if self.members.insert(key.clone()) {
            self.order.push_back(key);
        }
    }

    fn next(&mut self) -> Option<Key> {
        self.order.pop_front().inspect(|key| _ = self.members.remove(key))
    }
}

impl Errands {
    pub fn announce(&mut self, events: impl IntoIterator<Item = Event>) {
        self.events.extend(events.into_iter().map(Box::new));
        self.events.drain(..self.events.len().saturating_sub(MAX_QUEUED_EVENTS));
    }
}

impl Engine {
    pub(super) fn run_errands(&mut self) {
        let (now, is_calm) = (Timestamp::now(), self.busy.len() < BURST);
        let is_old =
            |event: &Event| event.event_time.as_ref().is_some_and(|at| at.0 + EVENT_DELAY < now);
        while self.errands.under_way < AT_ONCE {
            let errands = &mut self.errands;
            if let Some(key) = errands.first_words.next().or_else(|| errands.explanations.next()) {
                self.advance(key, true);
            } else if let Some(event) = errands.events.pop_front_if(|it| is_calm || is_old(it)) {
                errands.under_way += 1;
                self.spawn(|executor| async move {
                    executor.publish(*event).await;
                    Report::Event
                });
            } else if is_calm
                && errands.next_refresh <= now
                && let Some(key) = errands.refreshes.next()
            {
                errands.next_refresh = now + REFRESH_INTERVAL;
                self.advance(key, true);
            } else {
                break;
            }
        }
        let Errands { refreshes, next_refresh, .. } = &self.errands;
        let is_early = !refreshes.order.is_empty() && now < *next_refresh;
        self.alarms.set(Alarm::Errands, is_early.then_some(*next_refresh));
    }
}
