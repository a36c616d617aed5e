//! The order of the queue. Its constants are measured: see docs/performance.md.

use std::cmp::Reverse;

use crate::{Job, Snapshot, Time, fairness::Contest};

/// Counted as already waited, so that size matters from the start.
const HEAD_START: f64 = 3600.0;

/// After this many seconds of waiting, the oldest job goes before any score.
const SENIORITY: u32 = 40 * 3600;

/// How jobs of equal priority are taken.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// Those that have waited longest for their size go first.
    #[default]
    Score,
    /// Oldest first, as in EASY backfill.
    Arrival,
}

/// Higher goes first: the queue's, and then the job's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Priority {
    pub queue: i32,
    pub job: i32,
}

/// All jobs, first to last. Only those that `has_room` use up a turn.
pub fn queue(
    snapshot: &Snapshot,
    contest: &Contest,
    mut has_room: impl FnMut(usize) -> bool,
) -> Vec<usize> {
    let Snapshot { now, jobs, .. } = snapshot;
    let key = |(index, job): (usize, &Job)| {
        let score = if contest.goes_by_age(index) {
            f64::INFINITY
        } else {
            let waited = f64::from(now.since(job.submitted)) + HEAD_START;
            waited / (job.guess.size * contest.handicap(index))
        };
        // Floats that are not negative sort as their bits do.
        (Reverse((job.priority, score.to_bits())), index)
    };
    let mut keys: Vec<_> = jobs.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    let mut queue: Vec<_> = keys.into_iter().map(|(_, index)| index).collect();

    if contest.has_turns {
        let cost = |(index, job): (usize, &Job)| {
            let is_spent = !job.is_alternative && snapshot.routes(index).any(&mut has_room);
            if is_spent { job.rate * f64::from(job.guess.expected) } else { 0.0 }
        };
        let costs: Vec<_> = jobs.iter().enumerate().map(cost).collect();
        for peers in queue.chunk_by_mut(|&a, &b| jobs[a].priority == jobs[b].priority) {
            contest.take_turns(peers, &costs);
        }
    }
    queue
}

impl Order {
    /// Whether a job goes by its age. Without that, a score can starve a large job.
    pub(crate) fn is_senior(self, job: &Job, now: Time) -> bool {
        self == Self::Arrival || now.since(job.submitted) >= SENIORITY
    }
}
