//! What a plan leaves of each node, for work that the planner does not place.

use std::{ops::Range, sync::Arc};

use crate::{NodeId, Plan, ResourceId, Resources, Share, Snapshot, Time};

pub struct Outlook {
    snapshot: Arc<Snapshot>,
    /// By node, what comes on top of its holds.
    bookings: Vec<Vec<(Range<Time>, Resources)>>,
    is_promised: Vec<bool>,
}

impl Outlook {
    /// With the plan's promises, but none of its starts.
    pub fn new(snapshot: Arc<Snapshot>, plan: &Plan) -> Self {
        let bookings = vec![Vec::new(); snapshot.nodes.len()];
        let mut outlook = Self { snapshot: snapshot.clone(), bookings, is_promised: Vec::new() };
        for (at, (job, decision)) in snapshot.jobs.iter().zip(&plan.decisions).enumerate() {
            if let Some(promise) = decision.promise(job.promise.as_ref()) {
                outlook.add_job(at, promise.start, &promise.shares);
            }
        }
        outlook.is_promised = outlook.bookings.iter().map(|it| !it.is_empty()).collect();
        outlook
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    pub fn is_promised(&self, node: NodeId) -> bool {
        self.is_promised[node.0]
    }

    pub fn add_job(&mut self, job: usize, start: Time, shares: &[Share]) {
        for share in shares {
            let taken = self.snapshot.shape_of(job).demand.of(share.tasks);
            self.add(share.node, self.snapshot.jobs[job].runtime.from(start), taken);
        }
    }

    pub fn add(&mut self, node: NodeId, during: Range<Time>, taken: Resources) {
        self.bookings[node.0].push((during, taken));
    }

    /// The first time at which a node would be short of a resource, if more were taken from now
    /// until `end`.
    pub fn shortage(
        &self,
        node: NodeId,
        end: Time,
        more: &Resources,
    ) -> Option<(Time, ResourceId)> {
        let (now, bookings) = (self.snapshot.now, &self.bookings[node.0]);
        let node = &self.snapshot.nodes[node.0];
        let short_at = |time: Time| {
            let held = node.holds.iter().filter(|hold| time == now || time < hold.until);
            let booked = bookings.iter().filter(|(during, _)| during.contains(&time));
            let taken = held.map(|hold| &hold.resources).chain(booked.map(|(_, taken)| taken));
            let is_short = |&(id, amount): &(_, u64)| {
                taken.clone().map(|it| it.get(id)).fold(amount, u64::saturating_add)
                    > node.capacity.get(id)
            };
            more.iter().find(is_short).map(|(id, _)| (time, id))
        };
        let rises =
            bookings.iter().map(|(during, _)| during.start).filter(|&it| now < it && it < end);
        short_at(now).or_else(|| rises.filter_map(short_at).min())
    }
}
