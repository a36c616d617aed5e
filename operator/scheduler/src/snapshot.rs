//! What the planner is told.

use std::ops::Range;

use crate::{Demand, ResourceId, Resources, Time};

/// An index into [`Snapshot::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// An index into [`Snapshot::shapes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShapeId(pub usize);

/// An index into [`Snapshot::quotas`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct QuotaId(pub usize);

/// One bit a node.
pub type NodeSet = fixedbitset::FixedBitSet;

#[derive(Clone, Debug)]
pub struct Snapshot {
    pub now: Time,
    /// Among equally good nodes, the earlier is chosen.
    pub nodes: Vec<Node>,
    pub quotas: Vec<Quota>,
    pub shapes: Vec<Shape>,
    /// The waiting jobs, in queue order.
    pub jobs: Vec<Job>,
}

#[derive(Clone, Debug)]
pub struct Node {
    pub capacity: Resources,
    /// Whether it takes new work.
    pub up: bool,
    pub holds: Vec<Hold>,
}

/// Resources in use now, whoever placed the work.
#[derive(Clone, Debug)]
pub struct Hold {
    pub resources: Resources,
    /// When they should be free again. A hold that is overdue still counts now.
    pub until: Time,
}

/// A cap on what some jobs may use together.
#[derive(Clone, Debug)]
pub struct Quota {
    /// Resources that are not listed are not limited. A limit may be zero.
    pub limits: Vec<(ResourceId, u64)>,
    pub used: Resources,
}

/// All that decides whether a job fits. Like jobs share one, so they are dismissed together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub tasks: u32,
    /// `None` leaves it to the planner. Otherwise only the last node may have fewer.
    pub tasks_per_node: Option<u32>,
    /// The most tasks that the planner may put on one node.
    pub max_per_node: u32,
    pub demand: Demand,
    /// The seconds for which it may hold its nodes, or `None` for no limit.
    pub runtime: Option<u32>,
    /// The nodes that its rules allow, up or not.
    pub suitable: NodeSet,
    pub quotas: Vec<QuotaId>,
    /// What it counts as against each of its quotas.
    pub charge: Demand,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub shape: ShapeId,
    /// Nodes to use only if the job cannot start without them.
    pub avoid: Vec<NodeId>,
}

impl Shape {
    /// The time that must be clear for a start at `start`.
    pub(crate) fn window(&self, start: Time) -> Range<Time> {
        start..self.runtime.map_or(Time::NEVER, |seconds| start.plus(seconds.max(1)))
    }
}
