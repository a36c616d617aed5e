//! What the planner is told.

use std::{collections::BTreeMap, ops::Range};

use crate::{Booking, Demand, Guess, Order, Priority, ResourceId, Resources, Share, Span, Time};

/// An index into [`Snapshot::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// An index into [`Snapshot::shapes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ShapeId(pub usize);

/// An index into [`Snapshot::quotas`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct QuotaId(pub usize);

/// An index into [`Snapshot::reservations`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ReservationId(pub usize);

/// One bit a node.
pub type NodeSet = fixedbitset::FixedBitSet;

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    pub now: Time,
    pub order: Order,
    /// Among equally good nodes, the earlier is chosen.
    pub nodes: Vec<Node>,
    pub quotas: Vec<Quota>,
    /// Where two overlap, the earlier prevails.
    pub reservations: Vec<Reservation>,
    pub shapes: Vec<Shape>,
    /// The waiting jobs, oldest first.
    pub jobs: Vec<Job>,
    pub extensions: Vec<Extension>,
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
    /// When they must be free again. A hold that is overdue still counts now.
    pub until: Time,
    /// When they are likely to be. Only forecasts go by this.
    pub expected: Time,
}

/// A cap on what some jobs may use together.
#[derive(Clone, Debug)]
pub struct Quota {
    /// Resources that are not listed are not limited. A limit may be zero.
    pub limits: Vec<(ResourceId, u64)>,
    pub holds: Vec<Hold>,
}

/// Nodes that are set aside at certain times, for the jobs that name the reservation.
#[derive(Clone, Debug)]
pub struct Reservation {
    pub nodes: NodeSet,
    /// In order, and apart.
    pub windows: Vec<Range<Time>>,
    /// Later windows are not listed, so no job is planned on its nodes beyond this time.
    pub known_until: Time,
}

/// All but time that decides whether a job fits. Like jobs share one, and are dismissed together.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    pub tasks: u32,
    /// `None` leaves it to the planner. Otherwise only the last node may have fewer.
    pub tasks_per_node: Option<u32>,
    /// The most tasks that the planner may put on one node.
    pub max_per_node: u32,
    pub demand: Demand,
    /// The nodes that its rules allow, up or not.
    pub suitable: NodeSet,
    /// It runs on this reservation's nodes and within one of its windows, or not at all.
    pub reservation: Option<ReservationId>,
    pub quotas: Vec<QuotaId>,
    /// What it counts as against each of its quotas.
    pub charge: Demand,
}

#[derive(Clone, Debug)]
pub struct Job {
    pub shape: ShapeId,
    /// For how long it may hold its nodes.
    pub runtime: Span,
    pub guess: Guess,
    pub submitted: Time,
    pub priority: Priority,
    /// The seconds of waiting after which it is owed a promise, if ever.
    pub reserve_after: Option<u32>,
    /// What an earlier plan promised it.
    pub promise: Option<Booking>,
    /// It has changed since, so it keeps that promise only if it still fits between all others.
    pub is_edited: bool,
    /// A start may not be carried out, so it does not free the room of the promise.
    pub is_tentative: bool,
    /// Nodes to use only if the job cannot start without them.
    pub avoid: Vec<NodeId>,
}

/// A running job's wish to keep what it holds for longer.
#[derive(Clone, Debug)]
pub struct Extension {
    pub held: BTreeMap<NodeId, Resources>,
    pub charged: BTreeMap<QuotaId, Resources>,
    pub reservation: Option<ReservationId>,
    /// From the end of its holds to their new end.
    pub during: Range<Time>,
}

impl Snapshot {
    pub(crate) fn shape_of(&self, job: usize) -> &Shape {
        &self.shapes[self.jobs[job].shape.0]
    }

    /// The nodes that suit a shape and take new work.
    pub(crate) fn usable(&self, shape: &Shape) -> impl Iterator<Item = NodeId> {
        shape.suitable.ones().filter(|&node| self.nodes[node].up).map(NodeId)
    }
}

impl Shape {
    pub(crate) fn most_per_node(&self) -> u32 {
        self.tasks_per_node.unwrap_or(self.max_per_node).min(self.tasks)
    }

    /// What a placement counts as against each of the shape's quotas.
    pub(crate) fn charge_for(&self, shares: &[Share]) -> Resources {
        let mut charge = Resources::default();
        if !self.quotas.is_empty() {
            shares.iter().for_each(|share| charge += &self.charge.of(share.tasks));
        }
        charge
    }
}

impl Job {
    /// When it is owed a promise.
    pub fn due(&self) -> Option<Time> {
        let wait = if self.priority.job > 0 { Some(0) } else { self.reserve_after };
        wait.map(|wait| self.submitted.plus(wait))
    }
}
