//! The order of the queue. Its constants are measured: see docs/performance.md.

use std::cmp::Reverse;

use crate::{Job, Snapshot, Time};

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

/// All jobs, first to last.
pub fn queue(snapshot: &Snapshot) -> Vec<usize> {
    let key = |(index, job): (usize, &Job)| {
        let score = match snapshot.order {
            Order::Score => {
                (f64::from(snapshot.now.since(job.submitted)) + HEAD_START) / job.guess.size
            }
            Order::Arrival => 0.0,
        };
        // Floats that are not negative sort as their bits do.
        (Reverse((job.priority, score.to_bits())), index)
    };
    let mut keys: Vec<_> = snapshot.jobs.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|(_, index)| index).collect()
}

impl Order {
    /// Whether a job goes by its age. Without that, a score can starve a large job.
    pub(crate) fn is_senior(self, job: &Job, now: Time) -> bool {
        self == Self::Arrival || now.since(job.submitted) >= SENIORITY
    }
}
