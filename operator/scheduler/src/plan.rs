//! What the planner answers. A job is named by its index in the snapshot.

use crate::{NodeId, ReservationId, Snapshot, Time};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Plan {
    /// One for each job of the snapshot, in the same order.
    pub decisions: Vec<Decision>,
    /// The standing promises that could not be kept as they were.
    pub broken: Vec<(usize, Breach)>,
    pub shields: Vec<Shield>,
    /// One answer for each extension of the snapshot.
    pub extensions: Vec<Result<(), Refusal>>,
    /// The victims of the snapshot that are to stop.
    pub preempted: Vec<usize>,
    /// All jobs, in queue order.
    pub queue: Vec<usize>,
    /// When to plan again, even if no job comes or ends.
    pub again_at: Option<Time>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Start now on these nodes, in rank order.
    Start(Vec<Share>),
    /// Wait, with this promise in place of any other.
    Promise(Booking),
    /// Wait, with the promise that it has.
    Keep,
    Wait(NoPromise),
    /// An alternative of the job starts, or has the promise.
    Elsewhere,
}

/// A node's part of a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub node: NodeId,
    pub tasks: u32,
}

/// Room for a job, from a start until its runtime has passed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Booking {
    pub start: Time,
    pub shares: Vec<Share>,
}

/// Room kept from backfill for one pass, for a job that is the first to be blocked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shield {
    pub job: usize,
    pub booking: Booking,
    pub firmness: Firmness,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Firmness {
    /// Only jobs that must end in time may pass.
    Firm,
    /// So may those that are hoped to.
    Soft,
}

/// Why a waiting job has no promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoPromise {
    NotDue,
    /// Fair share has others go first.
    OutOfTurn,
    /// [`MAX_PROMISES`](crate::MAX_PROMISES) stand already.
    Limit,
    /// Its quota has no room now, and nodes must not idle for it.
    Quota,
    /// No time is known at which it fits.
    NoTime,
}

/// Why a promise was not kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Breach {
    /// Earlier work started or ended late, or nobody planned at the time.
    Late,
    /// One of its nodes is down, gone or no longer suits it.
    NodeLost,
    /// The node no longer has room then.
    NodeTaken(NodeId),
    Reserved(ReservationId),
    Quota,
}

/// Why a running job cannot have more time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    /// What it holds is promised to another job.
    Promised,
    /// It would run into this reservation, or out of its own.
    Reserved(ReservationId),
}

impl Plan {
    /// Whether a job starts, by any of its routes.
    pub fn starts(&self, snapshot: &Snapshot, job: usize) -> bool {
        self.decisions[snapshot.routes(job)].iter().any(|it| matches!(it, Decision::Start(_)))
    }
}

impl Decision {
    /// The promise that a job has after this decision, given the one that it had.
    pub fn promise<'a>(&'a self, standing: Option<&'a Booking>) -> Option<&'a Booking> {
        match self {
            Self::Promise(promise) => Some(promise),
            Self::Keep => standing,
            Self::Start(_) | Self::Wait(_) | Self::Elsewhere => None,
        }
    }
}
