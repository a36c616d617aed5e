//! When reservations let a job onto a node.
//!
//! They stay off the timelines, where a daily window on a thousand nodes would be a million steps.

use std::{iter::zip, ops::Range};

use super::agree;
use crate::{NodeId, NodeSet, Reservation, ReservationId, Span, Time};

pub struct Calendar<'a> {
    reservations: &'a [Reservation],
    reserved: NodeSet,
    /// For each reservation, the longest time from the end of a window to the next.
    longest_gaps: Vec<Span>,
}

impl<'a> Calendar<'a> {
    pub fn new(reservations: &'a [Reservation]) -> Self {
        let mut reserved = NodeSet::new();
        reservations.iter().for_each(|it| reserved.union_with(&it.nodes));
        let longest_gap = |Reservation { windows, known_until, .. }: &Reservation| {
            let next_starts =
                windows.iter().skip(1).map(|window| window.start).chain([*known_until]);
            Span::of(
                zip(windows, next_starts).map(|(it, next)| next.since(it.end)).max().unwrap_or(0),
            )
        };
        let longest_gaps = reservations.iter().map(longest_gap).collect();
        Self { reservations, reserved, longest_gaps }
    }

    /// The reserved nodes that will never be open to a job for long enough.
    pub fn closed(&self, own: Option<ReservationId>, from: Time, span: Span) -> NodeSet {
        self.reserved
            .ones()
            .filter(|&it| self.opening(NodeId(it), own, from, span).is_none())
            .collect()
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
            let Reservation { nodes, known_until, .. } = &self.reservations[id];
            let next = self.coming(id, window.start).first();
            if own == Some(ReservationId(id)) {
                !nodes.contains(node.0)
                    || next.is_none_or(|it| window.start < it.start || it.end < window.end)
            } else {
                nodes.contains(node.0) && next.map_or(*known_until, |it| it.start) < window.end
            }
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

    /// The windows of a reservation that have not closed by a time.
    fn coming(&self, id: usize, time: Time) -> &[Range<Time>] {
        let windows = &self.reservations[id].windows;
        &windows[windows.partition_point(|window| window.end <= time)..]
    }

    fn allows(
        &self,
        id: usize,
        node: NodeId,
        own: Option<ReservationId>,
        from: Time,
        span: Span,
    ) -> Option<Time> {
        let Reservation { nodes, known_until, .. } = &self.reservations[id];
        let is_own = own == Some(ReservationId(id));
        if !nodes.contains(node.0) {
            return (!is_own).then_some(from);
        }
        let mut coming = self.coming(id, from).iter();
        if is_own {
            let start = |window: &Range<Time>| window.start.max(from);
            return coming.find(|it| span.from(start(it)).end <= it.end).map(start);
        }
        let mut start = from;
        for window in coming {
            if span.from(start).end <= window.start {
                break;
            } else if span > self.longest_gaps[id] {
                return None;
            }
            start = window.end;
        }
        (span.from(start).end <= *known_until).then_some(start)
    }
}
