//! What the planner is told.

use std::{collections::BTreeMap, iter::successors, ops::Range, sync::Arc};

use crate::{
    Booking, Choice, Demand, Guess, Order, Party, PartyId, Priority, ResourceId, Resources, Share,
    Span, Terms, Time, Topology,
};

/// An index into [`Snapshot::nodes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(pub usize);

/// An index into [`Snapshot::shapes`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
    pub choice: Choice,
    /// In topology order. Among equally good nodes, the earlier is chosen.
    pub nodes: Vec<Node>,
    pub topology: Arc<Topology>,
    pub quotas: Vec<Quota>,
    /// Where two overlap, the earlier prevails.
    pub reservations: Vec<Reservation>,
    pub shapes: Vec<Shape>,
    /// The waiting jobs, oldest first.
    pub jobs: Vec<Job>,
    /// Whose they are. With none, there is no fair share.
    pub parties: Vec<Party>,
    pub extensions: Vec<Extension>,
    pub victims: Vec<Victim>,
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
    /// It counts something real, such as licences, so room is kept for a job that waits for it.
    pub is_stock: bool,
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
    /// What it counts as besides, however it is placed.
    pub once: Resources,
    pub terms: Terms,
}

#[derive(Clone, Debug)]
pub struct Job {
    /// Its shape when it was submitted.
    pub shape: ShapeId,
    /// It is the job before it, by another route. Only one of them starts, or has a promise.
    pub is_alternative: bool,
    pub party: PartyId,
    /// How many its array has, of which the snapshot holds only some. Otherwise 1.
    pub indices: u32,
    /// The cores that it is charged for while it runs.
    pub rate: f64,
    /// For how long it may hold its nodes.
    pub runtime: Span,
    pub guess: Guess,
    pub submitted: Time,
    pub priority: Priority,
    pub owed: Owed,
    /// What an earlier plan promised it.
    pub promise: Option<Booking>,
    /// It has changed since, so it keeps that promise only if it still fits between all others.
    pub is_edited: bool,
    /// A start may not be carried out, so it does not free the room of the promise.
    pub is_tentative: bool,
    /// Nodes to use only if the job cannot start without them.
    pub avoid: Vec<NodeId>,
}

/// After how many seconds of waiting a job is owed a promise.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owed {
    Never,
    After(u32),
    /// But not while fair share has others go first.
    InTurnAfter(u32),
}

/// A running job that those of a higher queue priority may stop.
#[derive(Clone, Debug)]
pub struct Victim {
    pub priority: i32,
    /// The work that would be lost. `None` if it has been told to stop already.
    pub loss: Option<u64>,
    pub held: BTreeMap<NodeId, Resources>,
    pub charged: BTreeMap<QuotaId, Resources>,
    /// From when it would be gone until the end of its holds.
    pub freed: Range<Time>,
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
    /// A job's shape now.
    pub fn shape_of(&self, job: usize) -> &Shape {
        self.shape_then(job, self.now)
    }

    pub(crate) fn shape_then(&self, job: usize, time: Time) -> &Shape {
        &self.shapes[self.shape_at(&self.jobs[job], time).0]
    }

    /// A job and its alternatives.
    pub fn routes(&self, job: usize) -> Range<usize> {
        let first = self.jobs[..=job].iter().rposition(|it| !it.is_alternative).unwrap_or(0);
        first..job + 1 + self.jobs[job + 1..].iter().take_while(|it| it.is_alternative).count()
    }

    pub(crate) fn shape_at(&self, job: &Job, time: Time) -> ShapeId {
        let begun = self.stages(job).skip(1).take_while(|&(from, _)| from <= time);
        begun.last().map_or(job.shape, |(_, shape)| shape)
    }

    /// The shapes that a job has as it waits, each with its start.
    pub(crate) fn stages(&self, job: &Job) -> impl Iterator<Item = (Time, ShapeId)> {
        successors(Some((job.submitted, job.shape)), |&(from, shape)| {
            self.shapes[shape.0].terms.relaxes.map(|(after, wider)| (from.plus(after), wider))
        })
    }

    /// When a job's terms next relax.
    pub fn relaxation(&self, job: &Job, after: Time) -> Option<Time> {
        self.stages(job).skip(1).map(|(from, _)| from).find(|&from| after < from)
    }

    /// The nodes that suit a shape and take new work.
    pub(crate) fn usable(&self, shape: &Shape) -> impl Iterator<Item = NodeId> {
        shape.suitable.ones().filter(|&node| self.nodes[node].up).map(NodeId)
    }
}

impl Node {
    /// As it is once all work that ends has ended. What services and DaemonSets hold stays.
    #[must_use]
    pub fn in_the_end(&self) -> Self {
        let staying = self.holds.iter().filter(|hold| hold.until == Time::NEVER);
        Self { capacity: self.capacity.clone(), up: self.up, holds: staying.cloned().collect() }
    }
}

impl Shape {
    /// Tasks that may spread over these nodes in any way.
    pub fn new(tasks: u32, demand: Demand, suitable: NodeSet) -> Self {
        Self {
            tasks,
            tasks_per_node: None,
            max_per_node: u32::MAX,
            demand,
            suitable,
            reservation: None,
            quotas: Vec::new(),
            charge: Demand::default(),
            once: Resources::default(),
            terms: Terms::default(),
        }
    }

    /// The nodes of its first choice.
    pub fn home(&self) -> &NodeSet {
        self.terms.home.as_ref().unwrap_or(&self.suitable)
    }

    pub(crate) fn most_per_node(&self) -> u32 {
        self.tasks_per_node.unwrap_or(self.max_per_node).min(self.tasks)
    }

    /// What a placement counts as against each of the shape's quotas.
    pub fn charge_for(&self, shares: &[Share]) -> Resources {
        let mut charge = self.charge.of_all(shares.iter().filter(|_| !self.quotas.is_empty()));
        charge += &self.once;
        charge
    }
}

impl Quota {
    pub fn new(limits: Vec<(ResourceId, u64)>) -> Self {
        Self { limits, holds: Vec::new(), is_stock: false }
    }
}

impl Job {
    /// A job of no priority, that is never owed a promise.
    pub fn new(shape: ShapeId, runtime: Span, guess: Guess, submitted: Time) -> Self {
        Self {
            shape,
            is_alternative: false,
            party: PartyId(0),
            indices: 1,
            rate: 1.0,
            runtime,
            guess,
            submitted,
            priority: Priority::default(),
            owed: Owed::Never,
            promise: None,
            is_edited: false,
            is_tentative: false,
            avoid: Vec::new(),
        }
    }

    /// When it is owed a promise.
    pub fn due(&self) -> Option<Time> {
        match self.owed {
            Owed::Never => None,
            Owed::After(wait) | Owed::InTurnAfter(wait) => Some(self.submitted.plus(wait)),
        }
    }
}
