//! What the planner answers.

use crate::{NodeId, QuotaId, ResourceId, Time};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Plan {
    /// One for each job of the snapshot, in the same order.
    pub decisions: Vec<Decision>,
    pub shield: Option<Shield>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Start now on these nodes, in rank order.
    Start(Vec<Share>),
    Wait(Wait),
}

/// A node's part of a gang.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub node: NodeId,
    pub tasks: u32,
}

/// Room kept for the first blocked job, so that smaller ones cannot starve it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Shield {
    /// An index into the snapshot's jobs.
    pub job: usize,
    pub start: Time,
    pub shares: Vec<Share>,
}

/// Why a job does not start. `short` names the resources that are lacking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Its rules leave fewer nodes than it needs.
    TooFewNodes { needed: u32 },
    /// Its suitable nodes could not hold it even if they were empty.
    TooLarge { short: Vec<ResourceId> },
    /// It fits only if nodes that are down return.
    NodesDown,
    /// It needs `needed` of a resource, which a quota cannot spare.
    Quota { quota: QuotaId, resource: ResourceId, needed: u64 },
    /// It fits only if work that has no end goes away.
    Squatters { short: Vec<ResourceId> },
    /// It fits once running work ends.
    Busy { short: Vec<ResourceId> },
    /// It fits now, but would delay the shielded job.
    Shielded,
}
