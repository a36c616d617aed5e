//! Times at which to look at something again.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use k8s_openapi::jiff::Timestamp;

use crate::model::Key;

/// Deadlines are on the wall clock, which can jump while a sleep goes on.
const LONGEST_SLEEP: Duration = Duration::from_mins(1);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Alarm {
    Plan,
    Forecast,
    Errands,
    Archive,
    Reports,
    Ledgers,
    Renewal,
    Orders,
    Job(Key),
}

#[derive(Default)]
pub struct Alarms {
    times: HashMap<Alarm, Timestamp>,
    in_order: BTreeSet<(Timestamp, Alarm)>,
}

impl Alarms {
    /// Replaces the alarm's time, or clears it.
    pub fn set(&mut self, alarm: Alarm, time: Option<Timestamp>) {
        if let Some((alarm, time)) = self.times.remove_entry(&alarm) {
            self.in_order.remove(&(time, alarm));
        }
        if let Some(time) = time {
            self.times.insert(alarm.clone(), time);
            self.in_order.insert((time, alarm));
        }
    }

    pub fn until_next(&self, now: Timestamp) -> Duration {
        let next = self
            .in_order
            .first()
            .map(|(time, _)| time.duration_since(now).try_into().unwrap_or_default());
        next.unwrap_or(LONGEST_SLEEP).min(LONGEST_SLEEP)
    }

    pub fn pop_due(&mut self, now: Timestamp) -> Option<Alarm> {
        let (_, alarm) = self.in_order.first().filter(|(time, _)| *time <= now)?.clone();
        self.set(alarm.clone(), None);
        Some(alarm)
    }
}
