//! All that is free, over time: of every node, of every quota and between reservations.

mod bounds;
mod calendar;
mod fit;
mod ledger;
mod search;

use std::{cell::OnceCell, collections::BTreeMap, ops::Range};

use self::{bounds::Bounds, ledger::Ledger};
pub use self::{calendar::Calendar, fit::Fit};
use crate::{
    Booking, Hold, Job, Node, NodeId, QuotaId, ResourceId, Resources, Shape, ShapeId, Share,
    Snapshot, Span, Time, timeline::Timeline,
};

type Held<Place> = BTreeMap<Place, Resources>;

pub struct Board<'a> {
    snapshot: &'a Snapshot,
    end_of: fn(&Hold) -> Time,
    /// By resource. One that no job asks for is never laid out.
    lanes: Vec<OnceCell<Lane>>,
    pub calendar: Calendar<'a>,
    pub ledger: Ledger,
    bounds: Bounds,
}

/// What a search is for.
#[derive(Clone, Copy)]
pub enum Purpose {
    /// The job may really run there.
    Nodes,
    /// It will be placed afresh. Packing it into domains would only keep idle nodes from backfill.
    Room,
}

struct Lane {
    /// By node.
    timelines: Vec<Timeline>,
    /// The nodes that had any free when the pass began. On a busy cluster they are few.
    open: Vec<NodeId>,
}

impl<'a> Board<'a> {
    /// `end_of` says which of a hold's ends to go by.
    pub fn new(snapshot: &'a Snapshot, end_of: fn(&Hold) -> Time) -> Self {
        let resources = snapshot.nodes.iter().flat_map(|node| node.capacity.iter());
        let last = resources.map(|(id, _)| id.0 as usize).max().unwrap_or(0);
        Self {
            snapshot,
            end_of,
            // One more, empty, stands for every resource that no node has.
            lanes: (0..last + 2).map(|_| OnceCell::new()).collect(),
            calendar: Calendar::new(&snapshot.reservations),
            ledger: Ledger::new(snapshot, end_of),
            bounds: Bounds::new(snapshot),
        }
    }

    pub fn free(&self, node: NodeId, resource: ResourceId, window: &Range<Time>) -> u64 {
        self.lane(resource).timelines[node.0].free(window, u64::MAX)
    }

    /// A shape that the same nodes have the same room for.
    pub fn twin(&self, shape: ShapeId) -> ShapeId {
        self.bounds.twin(shape)
    }

    pub fn fit(&self, shape: &'a Shape, span: Span) -> Fit<'_> {
        Fit::new(self, shape, span)
    }

    /// Nodes on which a job could start now and stay for a span, its own quotas aside.
    pub fn place_now(&mut self, job: &Job, span: Span) -> Option<Vec<Share>> {
        let Snapshot { now, shapes, .. } = self.snapshot;
        let id = self.snapshot.shape_at(job, *now);
        if self.bounds.get(id, span) > *now {
            return None;
        }
        let shape = &shapes[id.0];
        let shares = self.fit(shape, span).place(self.open_now(shape), *now);
        if shares.is_none() {
            self.bounds.raise(id, span, now.plus(1));
        }
        shares
    }

    /// The usable nodes of a shape, but for most of those that have no room now.
    pub fn open_now(&self, shape: &Shape) -> impl Iterator<Item = NodeId> {
        let lists = shape.demand.needs().map(|need| &self.lane(need.resource).open);
        let (shortest, usable) = (lists.min_by_key(|open| open.len()), self.snapshot.usable(shape));
        let open = shortest.into_iter().flatten().copied();
        // A shape that takes nothing has room everywhere.
        open.filter(|node| shape.suitable.contains(node.0))
            .chain(shortest.is_none().then_some(usable).into_iter().flatten())
    }

    /// A time before which earlier searches have shown that a job cannot start.
    pub fn not_before(&self, job: &Job) -> Time {
        self.bounds.get(self.snapshot.shape_at(job, Time::NEVER), job.runtime)
    }

    /// The first room for a job at `from` or later, on the terms that it has then.
    pub fn earliest(
        &mut self,
        job: &Job,
        span: Span,
        mut from: Time,
        purpose: Purpose,
    ) -> Option<Booking> {
        loop {
            let found = self.earliest_as(
                self.snapshot.shape_at(job, from),
                job.runtime,
                span,
                from,
                purpose,
            );
            match self.snapshot.relaxation(job, from) {
                Some(next) if found.as_ref().is_none_or(|it| next < it.start) => from = next,
                _ => return found,
            }
        }
    }

    /// The first room for a shape, on nodes and in its quotas.
    fn earliest_as(
        &mut self,
        id: ShapeId,
        runtime: Span,
        span: Span,
        mut from: Time,
        purpose: Purpose,
    ) -> Option<Booking> {
        let shape = &self.snapshot.shapes[id.0];
        loop {
            let bound = self.bounds.get(id, span);
            if bound == Time::NEVER {
                return None;
            }
            let found = match (self.fit(shape, span).lasting(runtime), purpose) {
                (fit, Purpose::Nodes) => fit.earliest(from.max(bound)),
                (fit, Purpose::Room) => fit.in_any_domains().earliest(from.max(bound)),
            };
            if from <= bound && (span == runtime || self.snapshot.reservations.is_empty()) {
                self.bounds.raise(id, span, found.as_ref().map_or(Time::NEVER, |it| it.start));
            }
            let found = found?;
            let charge = shape.charge_for(&found.shares);
            from = self.ledger.opening(&shape.quotas, &charge, found.start, span)?;
            if from == found.start {
                return Some(found);
            }
        }
    }

    pub fn book(&mut self, shape: &Shape, shares: &[Share], window: &Range<Time>) {
        self.change(shape, shares, |timeline, amount| timeline.take(amount, window));
    }

    /// Undoes a booking.
    pub fn release(&mut self, shape: &Shape, shares: &[Share], window: &Range<Time>) {
        self.change(shape, shares, |timeline, amount| timeline.give_back(amount, window));
        self.bounds.forget_from(window.start);
    }

    /// Takes what a running job holds, for some more time.
    pub fn take(&mut self, held: &Held<NodeId>, charged: &Held<QuotaId>, window: &Range<Time>) {
        self.change_held(held, charged, |timeline, amount| timeline.take(amount, window));
    }

    pub fn give_back(
        &mut self,
        held: &Held<NodeId>,
        charged: &Held<QuotaId>,
        window: &Range<Time>,
    ) {
        self.change_held(held, charged, |timeline, amount| timeline.give_back(amount, window));
        self.bounds.forget_from(window.start);
    }

    /// The share that is taken now of a shape's fullest resource, and then of its fullest quota.
    pub fn load(&self, shape: &Shape) -> (f64, f64) {
        let (snapshot, now) = (self.snapshot, Span::INSTANT.from(self.snapshot.now));
        let taken = |free: f64, all: f64| 1.0 - free / all.max(1.0);
        let of_nodes = shape.demand.needs().map(|need| {
            let (free, all) = snapshot.usable(shape).fold((0.0, 0.0), |(free, all), node| {
                let capacity = snapshot.nodes[node.0].capacity.get(need.resource);
                (free + self.free(node, need.resource, &now) as f64, all + capacity as f64)
            });
            taken(free, all)
        });
        let of_quotas = shape.quotas.iter().filter(|it| !snapshot.quotas[it.0].is_stock);
        let of_quotas = of_quotas.flat_map(|&quota| {
            let limits = snapshot.quotas[quota.0].limits.iter().filter(|&&(_, limit)| limit > 0);
            let now = &now;
            limits.map(move |&(id, all)| taken(self.ledger.free(quota, id, now) as f64, all as f64))
        });
        (of_nodes.fold(0.0, f64::max), of_quotas.fold(0.0, f64::max))
    }

    fn change_held(
        &mut self,
        held: &Held<NodeId>,
        charged: &Held<QuotaId>,
        edit: impl Fn(&mut Timeline, u64),
    ) {
        for (node, resources) in held {
            resources.iter().for_each(|(id, amount)| edit(&mut self.lane_mut(id)[node.0], amount));
        }
        charged.iter().for_each(|(&quota, charge)| self.ledger.change(&[quota], charge, &edit));
    }

    fn change(&mut self, shape: &Shape, shares: &[Share], edit: impl Fn(&mut Timeline, u64)) {
        for need in shape.demand.needs() {
            let lane = self.lane_mut(need.resource);
            shares.iter().for_each(|share| edit(&mut lane[share.node.0], need.of(share.tasks)));
        }
        self.ledger.change(&shape.quotas, &shape.charge_for(shares), &edit);
        for spill in &shape.terms.spills {
            self.ledger.change(&[spill.quota], &spill.charge_for(shares), &edit);
        }
    }

    fn slot(&self, resource: ResourceId) -> usize {
        (resource.0 as usize).min(self.lanes.len() - 1)
    }

    fn lane(&self, resource: ResourceId) -> &Lane {
        self.lanes[self.slot(resource)].get_or_init(|| {
            let Snapshot { now, nodes, .. } = self.snapshot;
            let timeline = |it: &Node| {
                timeline(*now, resource, it.capacity.get(resource), &it.holds, self.end_of)
            };
            let timelines: Vec<_> = nodes.iter().map(timeline).collect();
            let is_open =
                |&it: &usize| nodes[it].up && timelines[it].free(&Span::INSTANT.from(*now), 1) > 0;
            Lane { open: (0..nodes.len()).filter(is_open).map(NodeId).collect(), timelines }
        })
    }

    fn lane_mut(&mut self, resource: ResourceId) -> &mut [Timeline] {
        self.lane(resource);
        let slot = self.slot(resource);
        &mut self.lanes[slot].get_mut().expect("it has just been laid out").timelines
    }
}

fn timeline(
    now: Time,
    resource: ResourceId,
    capacity: u64,
    holds: &[Hold],
    end_of: fn(&Hold) -> Time,
) -> Timeline {
    Timeline::new(now, capacity, holds.iter().map(|it| (end_of(it), it.resources.get(resource))))
}

/// The first time, `from` or later, that suits all parties. Each names its own first such time.
pub fn agree(
    mut from: Time,
    parties: usize,
    opening: impl Fn(usize, Time) -> Option<Time>,
) -> Option<Time> {
    let (mut asked, mut agreed) = (0, 0);
    while agreed < parties {
        let time = opening(asked, from)?;
        agreed = if time == from { agreed + 1 } else { 1 };
        asked = if asked + 1 == parties { 0 } else { asked + 1 };
        from = time;
    }
    Some(from)
}
