//! How much of one resource is free, over time.

use std::ops::Range;

use smallvec::SmallVec;

use crate::{Span, Time};

/// A step function: each step lasts until the next, and the last for ever. Neighbours differ.
#[derive(Debug)]
pub struct Timeline {
    /// Most nodes hold a job or two, and a pass lays out every node.
    steps: SmallVec<Step, 3>,
    /// No step has less or more than these. They spare a scan for a resource that is not scarce.
    least: i64,
    most: i64,
}

#[derive(Clone, Copy, Debug)]
struct Step {
    from: Time,
    /// Below zero where a quota has been tightened under what was promised.
    free: i64,
}

impl Timeline {
    /// `holds` gives the end and the amount of all that is in use now.
    pub fn new(now: Time, capacity: u64, holds: impl Iterator<Item = (Time, u64)>) -> Self {
        let end = |(until, amount): (Time, u64)| Step {
            from: until.max(now.plus(1)),
            free: signed(amount),
        };
        let mut steps: SmallVec<Step, 3> = SmallVec::from([Step { from: now, free: 0 }]);
        steps.extend(holds.filter(|&(_, amount)| amount > 0).map(end));
        steps.sort_unstable_by_key(|step| step.from);

        // From the last end backwards, each amount turns into what is free once it has ended.
        let mut free = signed(capacity);
        for step in steps.iter_mut().rev() {
            let ending = std::mem::replace(&mut step.free, free);
            free = (free - ending).max(0);
        }
        steps.truncate(steps.partition_point(|step| step.from < Time::NEVER));
        steps.dedup_by(|later, kept| {
            if later.from == kept.from {
                kept.free = later.free;
            }
            later.free == kept.free
        });
        Self { least: free, most: signed(capacity), steps }
    }

    /// The least that is free at any time in the window, or any amount from `enough` up if there
    /// is that much.
    pub fn free(&self, window: &Range<Time>, enough: u64) -> u64 {
        if u64::try_from(self.least).is_ok_and(|least| least >= enough) {
            return enough;
        }
        let mut least = i64::MAX;
        for step in &self.steps[self.step_at(window.start)..] {
            if step.from >= window.end || least <= 0 {
                break;
            }
            least = least.min(step.free);
        }
        least.max(0).unsigned_abs()
    }

    /// The first time, `from` or later, from which an amount is free for a span.
    pub fn opening(&self, amount: u64, from: Time, span: Span) -> Option<Time> {
        let amount = i64::try_from(amount).ok().filter(|&amount| amount <= self.most)?;
        if amount <= self.least {
            return Some(from);
        }
        let mut open: Option<Range<Time>> = None;
        for step in &self.steps[self.step_at(from)..] {
            match &open {
                Some(window) if window.end <= step.from => break,
                _ if step.free < amount => open = None,
                None => open = Some(span.from(step.from.max(from))),
                Some(_) => {}
            }
        }
        open.map(|window| window.start)
    }

    pub fn take(&mut self, amount: u64, window: &Range<Time>) {
        self.add(-signed(amount), window);
    }

    pub fn give_back(&mut self, amount: u64, window: &Range<Time>) {
        self.add(signed(amount), window);
    }

    fn add(&mut self, amount: i64, window: &Range<Time>) {
        if window.is_empty() {
            return;
        }
        let first = self.split_at(window.start);
        let end =
            if window.end == Time::NEVER { self.steps.len() } else { self.split_at(window.end) };
        for step in &mut self.steps[first..end] {
            step.free = step.free.saturating_add(amount);
            self.least = self.least.min(step.free);
        }
        for at in [end, first] {
            if at > 0 && self.steps.get(at).is_some_and(|it| it.free == self.steps[at - 1].free) {
                self.steps.remove(at);
            }
        }
    }

    fn step_at(&self, time: Time) -> usize {
        // Most questions are about now.
        if self.steps.get(1).is_none_or(|second| time < second.from) {
            return 0;
        }
        self.steps.partition_point(|step| step.from <= time) - 1
    }

    /// Makes a step begin at `time`, and returns its index.
    fn split_at(&mut self, time: Time) -> usize {
        let at = self.step_at(time);
        if self.steps[at].from == time {
            return at;
        }
        self.steps.insert(at + 1, Step { from: time, ..self.steps[at] });
        at + 1
    }
}

fn signed(amount: u64) -> i64 {
    amount.try_into().unwrap_or(i64::MAX)
}
