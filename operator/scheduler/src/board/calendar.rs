//! When reservations let a job onto a node.
//!
//! They stay off the timelines, where a daily window on a thousand nodes would be a million steps.

use std::ops::Range;

use super::agree;
use crate::{NodeId, NodeSet, Reservation, ReservationId, Snapshot, Span, Time};

pub struct Calendar<'a> {
    reservations: &'a [Reservation],
    reserved: NodeSet,
}

impl<'a> Calendar<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let mut reserved = NodeSet::new();
        snapshot.reservations.iter().for_each(|it| reserved.union_with(&it.nodes));
        Self { reservations: &snapshot.reservations, reserved }
    }

    /// The first time, `from` or later, from which a job with reservation `own` may use a node.
    pub fn opening(
        &self,
        node: NodeId,
        own: Option<ReservationId>,
        from: Time,
        span: Span,
    ) -> Option<Time> {
        agree(from, self.concerned(node, own), |id, from| self.allows(id, node, own, from, span))
    }

    /// A reservation that keeps a job off a node for some of a window.
    pub fn obstacle(
        &self,
        node: NodeId,
        own: Option<ReservationId>,
        window: &Range<Time>,
    ) -> Option<ReservationId> {
        let objects = |&id: &usize| {
            let span = Span::of(window.end.since(window.start));
            self.allows(id, node, own, window.start, span) != Some(window.start)
        };
        (0..self.concerned(node, own)).rfind(objects).map(ReservationId)
    }

    /// How many reservations, from the first, have a say.
    fn concerned(&self, node: NodeId, own: Option<ReservationId>) -> usize {
        match own {
            Some(own) => own.0 + 1,
            None if self.reserved.contains(node.0) => self.reservations.len(),
            None => 0,
        }
    }

    fn allows(
        &self,
        id: usize,
        node: NodeId,
        own: Option<ReservationId>,
        from: Time,
        span: Span,
    ) -> Option<Time> {
        let Reservation { nodes, windows, known_until } = &self.reservations[id];
        let is_own = own == Some(ReservationId(id));
        if !nodes.contains(node.0) {
            return (!is_own).then_some(from);
        }
        let mut coming = windows[windows.partition_point(|it| it.end <= from)..].iter();
        if is_own {
            let start = |window: &Range<Time>| window.start.max(from);
            return coming.find(|it| span.from(start(it)).end <= it.end).map(start);
        }
        let mut start = from;
        for window in coming {
            if span.from(start).end <= window.start {
                break;
            }
            start = window.end;
        }
        (span.from(start).end <= *known_until).then_some(start)
    }
}
