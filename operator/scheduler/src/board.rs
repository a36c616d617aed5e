//! All that is free, over time: of every node, of every quota and between reservations.

mod bounds;
mod calendar;
mod ledger;
mod search;

use std::{cell::OnceCell, ops::Range};

use smallvec::SmallVec;

use self::{bounds::Bounds, calendar::Calendar, ledger::Ledger};
use crate::{
    Booking, Hold, Job, NodeId, ResourceId, Resources, Shape, Share, Snapshot, Span, Time,
    pack::pack, resources::Need, timeline::Timeline,
};

pub struct Board<'a> {
    snapshot: &'a Snapshot,
    end_of: fn(&Hold) -> Time,
    /// By resource and then by node. A resource that no job asks for is never laid out.
    lanes: Vec<OnceCell<Vec<Timeline>>>,
    pub calendar: Calendar<'a>,
    pub ledger: Ledger,
    bounds: Bounds,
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
            calendar: Calendar::new(snapshot),
            ledger: Ledger::new(snapshot, end_of),
            bounds: Bounds::new(snapshot),
        }
    }

    pub fn free(&self, node: NodeId, resource: ResourceId, window: &Range<Time>) -> u64 {
        self.lane(resource)[node.0].free(window, u64::MAX)
    }

    pub fn fit(&self, shape: &'a Shape, span: Span) -> Fit<'_> {
        let needs = shape.demand.needs().map(|need| (need, self.lane(need.resource)));
        Fit { calendar: &self.calendar, shape, span, runtime: span, needs: needs.collect() }
    }

    /// Nodes on which a job could start now and stay for a span, quotas aside.
    pub fn place_now(&mut self, job: &Job, span: Span) -> Option<Vec<Share>> {
        let Snapshot { now, shapes, .. } = self.snapshot;
        if self.bounds.get(job.shape, span) > *now {
            return None;
        }
        let shape = &shapes[job.shape.0];
        let shares = self.fit(shape, span).place(self.snapshot.usable(shape), *now);
        if shares.is_none() {
            self.bounds.raise(job.shape, span, now.plus(1));
        }
        shares
    }

    /// A time before which earlier searches have shown that a job cannot start.
    pub fn not_before(&self, job: &Job) -> Time {
        self.bounds.get(job.shape, job.runtime)
    }

    /// The first room for a job at `from` or later, on nodes and in its quotas.
    pub fn earliest(&mut self, job: &Job, span: Span, mut from: Time) -> Option<Booking> {
        let shape = &self.snapshot.shapes[job.shape.0];
        loop {
            let bound = self.bounds.get(job.shape, span);
            if bound == Time::NEVER {
                return None;
            }
            let fit = Fit { runtime: job.runtime, ..self.fit(shape, span) };
            let found = fit.earliest(self.snapshot, from.max(bound));
            drop(fit);
            if from <= bound && (span == job.runtime || self.snapshot.reservations.is_empty()) {
                self.bounds.raise(
                    job.shape,
                    span,
                    found.as_ref().map_or(Time::NEVER, |it| it.start),
                );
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

    pub fn take(&mut self, node: NodeId, resources: &Resources, window: &Range<Time>) {
        for (resource, amount) in resources.iter() {
            self.lane_mut(resource)[node.0].take(amount, window);
        }
    }

    fn change(&mut self, shape: &Shape, shares: &[Share], edit: impl Fn(&mut Timeline, u64)) {
        for need in shape.demand.needs() {
            let lane = self.lane_mut(need.resource);
            shares.iter().for_each(|share| edit(&mut lane[share.node.0], need.of(share.tasks)));
        }
        self.ledger.change(&shape.quotas, &shape.charge_for(shares), edit);
    }

    fn slot(&self, resource: ResourceId) -> usize {
        (resource.0 as usize).min(self.lanes.len() - 1)
    }

    fn lane(&self, resource: ResourceId) -> &[Timeline] {
        self.lanes[self.slot(resource)].get_or_init(|| {
            let timeline = |capacity, holds| {
                timeline(self.snapshot.now, resource, capacity, holds, self.end_of)
            };
            let nodes = self.snapshot.nodes.iter();
            nodes.map(|node| timeline(node.capacity.get(resource), &node.holds)).collect()
        })
    }

    fn lane_mut(&mut self, resource: ResourceId) -> &mut [Timeline] {
        self.lane(resource);
        let slot = self.slot(resource);
        self.lanes[slot].get_mut().expect("it has just been laid out")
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

/// The board as one shape sees it, for one span.
pub struct Fit<'a> {
    calendar: &'a Calendar<'a>,
    shape: &'a Shape,
    span: Span,
    /// What reservations must leave time for. In a forecast that is more than the span.
    runtime: Span,
    needs: SmallVec<[(Need, &'a [Timeline]); 4]>,
}

impl Fit<'_> {
    /// How many tasks could start on a node at a time, up to `most`.
    pub fn room(&self, node: NodeId, start: Time, most: u32) -> u32 {
        let window = self.span.from(start);
        let mut room = most;
        for (need, lane) in &self.needs {
            room = need.tasks_in(lane[node.0].free(&window, need.of(room)), room);
            if room == 0 {
                return 0;
            }
        }
        if self.calendar.obstacle(node, self.shape.reservation, &self.runtime.from(start)).is_none()
        {
            room
        } else {
            0
        }
    }

    /// The first time, `from` or later, at which that many tasks could start on a node.
    pub fn opening(&self, node: NodeId, tasks: u32, from: Time) -> Option<Time> {
        agree(from, self.needs.len() + 1, |asked, from| match self.needs.get(asked) {
            Some((need, lane)) => lane[node.0].opening(need.of(tasks), from, self.span),
            None => self.calendar.opening(node, self.shape.reservation, from, self.runtime),
        })
    }

    /// Among equally good nodes, the one given first is chosen.
    pub fn place(&self, nodes: impl Iterator<Item = NodeId>, start: Time) -> Option<Vec<Share>> {
        pack(self.shape, nodes.map(|node| (node, self.room(node, start, u32::MAX))))
    }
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
