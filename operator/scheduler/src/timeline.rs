//! One node's use over time.

use std::{cmp::Reverse, ops::Range};

use crate::{Hold, ResourceId, Resources, Time};

/// A step function: each step lasts until the next, and the last for ever.
#[derive(Debug)]
pub struct Timeline(Vec<Step>);

#[derive(Debug)]
struct Step {
    from: Time,
    used: Resources,
}

impl Timeline {
    pub fn new(now: Time, holds: &[Hold]) -> Self {
        let mut latest_first: Vec<_> = holds.iter().collect();
        latest_first.sort_unstable_by_key(|hold| Reverse(hold.until));

        let mut steps: Vec<Step> = Vec::new();
        let mut used = Resources::default();
        for hold in latest_first {
            let end = hold.until.max(now.plus(1));
            if end < steps.last().map_or(Time::NEVER, |step| step.from) {
                steps.push(Step { from: end, used: used.clone() });
            }
            used += &hold.resources;
        }
        steps.push(Step { from: now, used });
        steps.reverse();
        Self(steps)
    }

    /// The most of a resource that is in use at any time in the window.
    pub fn peak(&self, resource: ResourceId, window: &Range<Time>) -> u64 {
        let steps = self.0[self.step_at(window.start)..].iter();
        let within = steps.take_while(|step| step.from < window.end);
        within.map(|step| step.used.get(resource)).max().unwrap_or(0)
    }

    pub fn take(&mut self, resources: &Resources, window: &Range<Time>) {
        let first = self.split_at(window.start);
        let end = if window.end == Time::NEVER { self.0.len() } else { self.split_at(window.end) };
        self.0[first..end].iter_mut().for_each(|step| step.used += resources);
    }

    /// The times at which use changes.
    pub fn changes(&self) -> impl Iterator<Item = Time> + '_ {
        self.0[1..].iter().map(|step| step.from)
    }

    fn step_at(&self, time: Time) -> usize {
        self.0.partition_point(|step| step.from <= time) - 1
    }

    /// Makes a step begin at `time`, and returns its index.
    fn split_at(&mut self, time: Time) -> usize {
        let at = self.step_at(time);
        if self.0[at].from == time {
            return at;
        }
        self.0.insert(at + 1, Step { from: time, used: self.0[at].used.clone() });
        at + 1
    }
}
