//! Room kept for the first job that is blocked, so that smaller ones cannot starve it.
//!
//! A shield lasts one pass, and so goes to any job that overtakes. The first senior job has a firm
//! one. The first by score has a soft one, which a job may pass if it is hoped to end in time:
//! most jobs end far short of their walltime, and nodes would idle for nothing.
//!
//! Each pool of nodes has its own first jobs. One that waits for a single host must not leave the
//! rest of the cluster unguarded, nor must one that waits for a licence, nor must a small one leave
//! the nodes that large jobs need.

use std::{cmp::Reverse, ops::Range};

use fixedbitset::FixedBitSet;

use super::Pass;
use crate::{
    Booking, Decision, Firmness, NodeId, NodeSet, Priority, QuotaId, ReservationId, Resources,
    ShapeId, Share, Shield, Span, Time, board::Purpose, place::Offer,
};

#[derive(Default)]
pub struct Shields {
    /// The nodes that are some shielded job's first choice.
    covered: Vec<(Kind, NodeSet)>,
    /// The shapes that are known to be covered, by firm shields and by soft ones.
    covered_shapes: [FixedBitSet; 2],
    /// What soft shields keep, in order of nodes. It is not on the board.
    kept: Vec<Kept>,
    /// The last job to be stopped by that, which spares trying each of its like.
    stopped: Option<(ShapeId, Span, Span, Priority)>,
}

/// The kind of shield, and the job's reservation and stocks.
type Kind = (Firmness, Option<ReservationId>, Vec<QuotaId>);

struct Kept {
    node: NodeId,
    resources: Resources,
    during: Range<Time>,
    priority: Priority,
}

impl Shields {
    fn cover(&mut self, kind: Kind, home: &NodeSet) {
        match self.covered.iter_mut().find(|(of, _)| *of == kind) {
            Some((_, nodes)) => nodes.union_with(home),
            None => self.covered.push((kind, home.clone())),
        }
    }

    fn on(&self, node: NodeId) -> impl Iterator<Item = &Kept> + Clone {
        let first = self.kept.partition_point(|kept| kept.node < node);
        self.kept[first..].iter().take_while(move |kept| kept.node == node)
    }
}

impl<'a> Pass<'a> {
    /// Whether a job that is blocked would not be the first.
    pub(super) fn is_covered(&mut self, job: usize, firmness: Firmness) -> bool {
        let id = self.snapshot.shape_at(&self.snapshot.jobs[job], self.snapshot.now).0;
        if self.shields.covered_shapes[firmness as usize].contains(id) {
            return true;
        }
        let shape = &self.snapshot.shapes[id];
        let is_covered = self.shields.covered.iter().any(|((of, reservation, stocks), nodes)| {
            (*of, *reservation) == (firmness, shape.reservation)
                && self.stocks(job).eq(stocks.iter().copied())
                && shape.home().is_subset(nodes)
        });
        self.shields.covered_shapes[firmness as usize].extend(is_covered.then_some(id));
        is_covered
    }

    pub(super) fn stocks(&self, job: usize) -> impl Iterator<Item = QuotaId> + use<'a> {
        let (shape, quotas) = (self.snapshot.shape_of(job), &self.snapshot.quotas);
        shape.quotas.iter().copied().filter(|quota| quotas[quota.0].is_stock)
    }

    /// Keeps room for a blocked job from the earliest time at which it fits, if it is a first.
    pub(super) fn shield(&mut self, job: usize, firmness: Firmness) {
        if self.is_covered(job, firmness) {
            return;
        }
        let all = self.snapshot.routes(job);
        if self.plan.shields.iter().any(|it| all.contains(&it.job)) {
            return;
        }
        let find = |pass: &mut Self, route| pass.room_to_shield(route, firmness);
        let Some((index, booking)) = self.earliest_route(self.equal_routes(job), find) else {
            return;
        };
        let (job, shape) = (&self.snapshot.jobs[index], self.snapshot.shape_of(index));
        // From its start on, a promise does the shielding.
        let handover = self.promise_of(index).map_or(Time::NEVER, |promise| promise.start);
        let stocks: Vec<_> = self.stocks(index).collect();
        let during = booking.start..self.window(index, booking.start).end.min(handover);
        match firmness {
            Firmness::Firm => self.board.book(shape, &booking.shares, &during),
            Firmness::Soft if during.is_empty() => {}
            Firmness::Soft => {
                self.shields.kept.extend(booking.shares.iter().map(|&Share { node, tasks }| {
                    Kept {
                        node,
                        resources: shape.demand.of(tasks),
                        during: during.clone(),
                        priority: job.priority,
                    }
                }));
                self.shields.kept.sort_by_key(|kept| kept.node);
                let ledger = &mut self.board.ledger;
                ledger.change(&stocks, &shape.once, |it, amount| it.take(amount, &during));
            }
        }
        self.shields.cover((firmness, shape.reservation, stocks), shape.home());
        self.plan.shields.push(Shield { job: index, booking, firmness });
    }

    fn room_to_shield(&mut self, index: usize, firmness: Firmness) -> Option<Booking> {
        if self.plan.decisions[index] == Decision::Elsewhere
            || self.is_covered(index, firmness)
            || self.is_held_by_quota(index)
        {
            return None;
        }
        let (job, shape) = (&self.snapshot.jobs[index], self.snapshot.shape_of(index));
        let promise = self.promise_of(index).cloned();
        let promised = promise.as_ref().map(|it| (&it.shares, self.window(index, it.start)));
        promised.iter().for_each(|(shares, window)| self.board.release(shape, shares, window));
        let found = self.board.earliest(job, job.runtime, self.snapshot.now, Purpose::Room);
        let found = found.map(|found| self.keeping_free_room(index, found));
        promised.iter().for_each(|(shares, window)| self.board.book(shape, shares, window));
        found
            .filter(|it| promise.as_ref().is_none_or(|promise| it.start < promise.start))
            .or(promise)
    }

    /// Mends a placement for now that would touch a soft shield, if that can be done.
    pub(super) fn beside_shields(
        &mut self,
        index: usize,
        shares: Vec<Share>,
    ) -> Option<Vec<Share>> {
        let (job, shape) = (&self.snapshot.jobs[index], self.snapshot.shape_of(index));
        let now = self.snapshot.now;
        let kind = (self.snapshot.shape_at(job, now), job.runtime, job.guess.hope, job.priority);
        if self.respects_shields(index, &shares) {
            return Some(shares);
        } else if self.shields.stopped == Some(kind) {
            return None;
        }
        let fit = self.board.fit(shape, job.runtime);
        let offer = |node| Offer {
            node,
            room: fit.room(node, now, u32::MAX).min(self.unshielded_room(index, node)),
        };
        let shares = fit.place_in(self.board.open_now(shape).map(offer), now);
        drop(fit);
        self.shields.stopped = shares.is_none().then_some(kind);
        shares
    }

    pub(super) fn respects_shields(&self, job: usize, shares: &[Share]) -> bool {
        shares.iter().all(|share| share.tasks <= self.unshielded_room(job, share.node))
    }

    /// How many of a job's tasks the soft shields on a node leave room for, if it starts now.
    fn unshielded_room(&self, index: usize, node: NodeId) -> u32 {
        let (job, shields) = (&self.snapshot.jobs[index], self.shields.on(node));
        let rooms = shields.clone().filter_map(|kept| {
            // Hope is no reason to risk delaying a job of higher priority.
            let hope = if job.priority < kept.priority { Span::ENDLESS } else { job.guess.hope };
            let end = hope.min(job.runtime).from(self.snapshot.now).end;
            let overlap =
                Some(kept.during.start..kept.during.end.min(end)).filter(|it| !it.is_empty())?;
            let meets = |it: &&Kept| it.during.start < overlap.end && overlap.start < it.during.end;
            Some(self.snapshot.shape_of(index).demand.tasks_in(|id| {
                let kept = shields.clone().filter(meets).map(|it| it.resources.get(id));
                kept.fold(self.board.free(node, id, &overlap), u64::saturating_sub)
            }))
        });
        rooms.min().unwrap_or(u32::MAX)
    }

    /// Nobody knows which jobs without a walltime will end first, so keep what is free already.
    fn keeping_free_room(&self, job: usize, found: Booking) -> Booking {
        if found.start != Time::EVENTUALLY {
            return found;
        }
        let shape = self.snapshot.shape_then(job, found.start);
        let fit = self.board.fit(shape, Span::INSTANT);
        let mut nodes: Vec<_> = self.snapshot.usable(shape).collect();
        nodes.sort_by_cached_key(|&node| Reverse(fit.room(node, self.snapshot.now, u32::MAX)));
        let shares = fit.place(nodes.into_iter(), found.start);
        Booking { shares: shares.unwrap_or(found.shares), ..found }
    }
}
