//! Why a job does not start.

use std::collections::HashMap;

use crate::{
    Decision, NodeId, Plan, QuotaId, ReservationId, ResourceId, Resources, Shape, ShapeId, Share,
    Snapshot, Span, Time,
    board::Board,
    place::{Gang, Offer, holds, place},
};

/// Why a job waits. `short` names the resources that are lacking.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    /// Its rules leave fewer nodes than it needs.
    TooFewNodes { needed: u32 },
    /// Its suitable nodes could not hold it even if they were empty.
    TooLarge { short: Vec<ResourceId> },
    /// They could, but not on its terms.
    TooConfined,
    /// It fits only once its terms have relaxed.
    Relaxing,
    /// It fits only if nodes that are down return.
    NodesDown,
    /// It needs `needed` of a resource, which a quota cannot spare.
    Quota { quota: QuotaId, resource: ResourceId, needed: u64 },
    /// It is too long for any window of its own reservation, or any gap in another.
    NoWindow(ReservationId),
    /// It would run into this reservation, or outside its own.
    Reserved(ReservationId),
    /// It fits only if work that has no end goes away.
    Squatters { short: Vec<ResourceId> },
    /// It fits once running work ends.
    Busy { short: Vec<ResourceId> },
    /// There is room, but not on its terms.
    Scattered,
    /// There is room only by spilling past what this quota allows.
    Spill(QuotaId),
    /// It fits now, but would delay a job that is promised or shielded.
    Yields,
}

impl Wait {
    /// Whether no end of running work would help.
    fn is_hopeless(&self) -> bool {
        use Wait::*;
        matches!(self, TooFewNodes { .. } | TooLarge { .. } | TooConfined | NodesDown | NoWindow(_))
    }
}

/// Explains the jobs that a plan leaves waiting.
pub struct Explainer<'a> {
    snapshot: &'a Snapshot,
    /// With the plan's starts, and nothing that it only keeps.
    board: Board<'a>,
    known: HashMap<(ShapeId, Span), Wait>,
}

impl<'a> Explainer<'a> {
    pub fn new(snapshot: &'a Snapshot, plan: &Plan) -> Self {
        let mut board = Board::new(snapshot, |hold| hold.until);
        for (job, decision) in plan.decisions.iter().enumerate() {
            if let Decision::Start(shares) = decision {
                board.book(snapshot.shape_of(job), shares, &Span::INSTANT.from(snapshot.now));
            }
        }
        Self { snapshot, board, known: HashMap::new() }
    }

    pub fn why(&mut self, index: usize) -> &Wait {
        let job = &self.snapshot.jobs[index];
        let shape = self.snapshot.shape_at(job, self.snapshot.now);
        // Only reservations make the answer depend on the runtime.
        let span = if self.snapshot.reservations.is_empty() { Span::INSTANT } else { job.runtime };
        if !self.known.contains_key(&(shape, span)) {
            let diagnose = |shape: ShapeId| self.diagnose(&self.snapshot.shapes[shape.0], span);
            let (mut wait, widest) = (diagnose(shape), self.snapshot.shape_at(job, Time::NEVER));
            if wait.is_hopeless() && widest != shape {
                wait = Some(diagnose(widest)).filter(Wait::is_hopeless).unwrap_or(Wait::Relaxing);
            }
            self.known.insert((shape, span), wait);
        }
        &self.known[&(shape, span)]
    }

    /// Tries the shape on ever less ideal clusters. The first that fails is the deepest cause.
    fn diagnose(&self, shape: &Shape, span: Span) -> Wait {
        let (snapshot, Board { calendar, .. }) = (self.snapshot, &self.board);
        let suitable: Vec<_> = shape.suitable.ones().map(NodeId).collect();
        let usable: Vec<_> = snapshot.usable(shape).collect();
        let empty = |node: NodeId, resource| snapshot.nodes[node.0].capacity.get(resource);
        let free_at = |time| move |node, id| self.board.free(node, id, &Span::INSTANT.from(time));
        let (now, in_the_end) = (free_at(snapshot.now), free_at(Time::EVENTUALLY));

        let needed = shape.tasks.div_ceil(shape.most_per_node());
        if suitable.len() < needed as usize {
            return Wait::TooFewNodes { needed };
        }
        let unbound = Gang::of(shape).on_any_number();
        let fits = |nodes: &[NodeId], free: &dyn Fn(_, _) -> _| {
            holds(&snapshot.topology, shape, &offers(shape, nodes, free))
        };
        let when_empty = offers(shape, &suitable, empty);
        if !unbound.fits(&when_empty) {
            return Wait::TooLarge { short: lacking(shape, &suitable, empty) };
        }
        if !holds(&snapshot.topology, shape, &when_empty) {
            return Wait::TooConfined;
        }
        let ideal = unbound.pack(&when_empty).unwrap_or_default();
        if let Some(over_quota) = self.over_quota(shape, &ideal) {
            return over_quota;
        }
        if !fits(&usable, &empty) {
            return Wait::NodesDown;
        }

        let obstacle =
            |&node: &NodeId| calendar.obstacle(node, shape.reservation, &span.from(snapshot.now));
        let opens = |&node: &NodeId| {
            calendar.opening(node, shape.reservation, snapshot.now, span).is_some()
        };
        // The reservation on a node that fails a test, if the others cannot hold the shape.
        let blame = |passes: &dyn Fn(&NodeId) -> bool, free: &dyn Fn(_, _) -> _| {
            let (passing, failing): (Vec<_>, Vec<_>) = usable.iter().partition(|node| passes(node));
            failing.iter().find_map(obstacle).filter(|_| !fits(&passing, free))
        };
        let is_open = |node: &NodeId| obstacle(node).is_none();
        if let Some(reservation) = blame(&opens, &empty) {
            return Wait::NoWindow(reservation);
        }
        if let Some(reservation) = blame(&is_open, &empty) {
            return Wait::Reserved(reservation);
        }

        let at_once = offers(shape, &usable, now);
        match place(snapshot.choice, &snapshot.topology, shape, at_once.iter().copied()) {
            Some(shares) => (self.over_quota(shape, &shares))
                .or_else(|| blame(&is_open, &now).map(Wait::Reserved))
                .or_else(|| self.overspill(shape, &at_once, &shares))
                .unwrap_or(Wait::Yields),
            None if !fits(&usable, &in_the_end) => {
                Wait::Squatters { short: lacking(shape, &usable, in_the_end) }
            }
            None if unbound.fits(&at_once) => Wait::Scattered,
            None => Wait::Busy { short: lacking(shape, &usable, now) },
        }
    }

    /// The spill that stops a placement, unless there is another.
    fn overspill(&self, shape: &Shape, offers: &[Offer], shares: &[Share]) -> Option<Wait> {
        let now = self.snapshot.now;
        let spill =
            self.board.ledger.overspill(&shape.terms.spills, shares, &Span::INSTANT.from(now))?;
        let other =
            self.board.fit(shape, Span::INSTANT).place(offers.iter().map(|it| it.node), now);
        other.is_none().then_some(Wait::Spill(spill.quota))
    }

    fn over_quota(&self, shape: &Shape, shares: &[Share]) -> Option<Wait> {
        let charge: Resources = shape.charge_for(shares);
        let now = Span::INSTANT.from(self.snapshot.now);
        let too_small = shape.quotas.iter().find_map(|&quota| {
            let mut limits = self.snapshot.quotas[quota.0].limits.iter();
            limits.find(|&&(id, limit)| limit < charge.get(id)).map(|&(id, _)| (quota, id))
        });
        let (quota, resource) =
            too_small.or_else(|| self.board.ledger.shortfall(&shape.quotas, &charge, &now))?;
        Some(Wait::Quota { quota, resource, needed: charge.get(resource) })
    }
}

fn offers(shape: &Shape, nodes: &[NodeId], free: impl Fn(NodeId, ResourceId) -> u64) -> Vec<Offer> {
    let offer = |&node: &NodeId| Offer { node, room: shape.demand.tasks_in(|id| free(node, id)) };
    nodes.iter().map(offer).collect()
}

/// The resources that would each stop the shape on their own. If it takes several together,
/// those that are short on some node.
fn lacking(
    shape: &Shape,
    nodes: &[NodeId],
    free: impl Fn(NodeId, ResourceId) -> u64,
) -> Vec<ResourceId> {
    let (needs, most) = (|| shape.demand.needs(), shape.most_per_node());
    let alone = needs().filter(|need| {
        let offer =
            |&node: &NodeId| Offer { node, room: need.tasks_in(free(node, need.resource), most) };
        !Gang::of(shape).fits(&nodes.iter().map(offer).collect::<Vec<_>>())
    });
    let alone: Vec<_> = alone.map(|need| need.resource).collect();
    if !alone.is_empty() {
        return alone;
    }
    let short =
        needs().filter(|it| nodes.iter().any(|&node| free(node, it.resource) < it.of(most)));
    short.map(|need| need.resource).collect()
}
