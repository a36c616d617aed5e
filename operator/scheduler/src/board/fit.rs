//! The board as one shape sees it, for one span.

use std::sync::LazyLock;

use smallvec::SmallVec;

use super::{Board, agree};
use crate::{
    Choice, NodeId, Shape, Share, Span, Spill, Stranding, Time, Topology,
    place::{Offer, place},
    resources::Need,
    timeline::Timeline,
};

/// A job would rather spread than strand more than this share of a node's cores.
const TOLERATED_STRANDING: f64 = 0.25;

pub struct Fit<'a> {
    pub(super) board: &'a Board<'a>,
    pub(super) shape: &'a Shape,
    span: Span,
    /// What reservations must leave time for. In a forecast that is more than the span.
    runtime: Span,
    needs: SmallVec<(Need, &'a [Timeline]), 4>,
    spills: &'a [Spill],
    topology: &'a Topology,
}

impl<'a> Fit<'a> {
    pub(super) fn new(board: &'a Board<'a>, shape: &'a Shape, span: Span) -> Self {
        let needs = shape
            .demand
            .needs()
            .map(|need| (need, &board.lane(need.resource).timelines[..]))
            .collect();
        let topology = &board.snapshot.topology;
        Self { board, shape, span, runtime: span, needs, spills: &shape.terms.spills, topology }
    }

    pub(super) fn lasting(self, runtime: Span) -> Self {
        Self { runtime, ..self }
    }

    /// Leaves domains out of the choice, unless the shape must keep within one.
    pub(super) fn in_any_domains(self) -> Self {
        static FLAT: LazyLock<Topology> = LazyLock::new(Topology::default);
        if self.shape.terms.within.is_some() { self } else { Self { topology: &FLAT, ..self } }
    }

    pub fn spilling_freely(self) -> Self {
        Self { spills: &[], ..self }
    }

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
        let Board { calendar, ledger, .. } = self.board;
        if calendar.obstacle(node, self.shape.reservation, &self.runtime.from(start)).is_some() {
            return 0;
        }
        self.spills_on(node).fold(room, |room, spill| ledger.room(spill, &window, room))
    }

    /// The first time, `from` or later, at which that many tasks could start on a node.
    pub fn opening(&self, node: NodeId, tasks: u32, from: Time) -> Option<Time> {
        let (Board { calendar, ledger, .. }, lanes) = (self.board, self.needs.len());
        let mut parties = lanes + 1;
        if !self.spills.is_empty() {
            parties += self.spills_on(node).count();
        }
        agree(from, parties, |asked, from| match self.needs.get(asked) {
            Some((need, lane)) => lane[node.0].opening(need.of(tasks), from, self.span),
            None if asked == lanes => {
                calendar.opening(node, self.shape.reservation, from, self.runtime)
            }
            None => {
                let spill = self.spills_on(node).nth(asked - lanes - 1)?;
                ledger.opening(&[spill.quota], &spill.charge.of(tasks), from, self.span)
            }
        })
    }

    /// Among equally good nodes, the one given first is chosen.
    pub fn place(&self, nodes: impl Iterator<Item = NodeId>, start: Time) -> Option<Vec<Share>> {
        self.place_in(nodes.map(|node| self.offer(node, start)), start)
    }

    pub fn offer(&self, node: NodeId, start: Time) -> Offer {
        Offer { node, room: self.room(node, start, u32::MAX) }
    }

    pub fn place_in(&self, offers: impl Iterator<Item = Offer>, start: Time) -> Option<Vec<Share>> {
        let Board { snapshot, ledger, .. } = self.board;
        let mut offers: SmallVec<_, 8> = offers.filter(|offer| offer.room > 0).collect();
        match snapshot.choice {
            Choice::Best => {
                if let Some(shares) = self.without_stranding(&offers, start) {
                    return Some(shares);
                }
            }
            Choice::FirstFit => offers.sort_by_key(|offer| offer.node),
            Choice::LeastAllocated => {
                offers.sort_by_cached_key(|it| self.allocated(it.node, start))
            }
        }
        // Each node keeps within a spill's quota, but together they may not.
        loop {
            let shares = place(snapshot.choice, self.topology, self.shape, offers.iter().copied())?;
            match ledger.overspill(self.spills, &shares, &self.span.from(start)) {
                Some(spill) => offers.retain(|offer| !spill.nodes.contains(offer.node.0)),
                None => return Some(shares),
            }
        }
    }

    /// A poor node suits a large job after all, where other jobs have left it the memory.
    fn without_stranding(&self, offers: &[Offer], start: Time) -> Option<Vec<Share>> {
        let Stranding { nodes, memory, cores } = self.shape.terms.stranding.as_ref()?;
        let (snapshot, window) = (self.board.snapshot, self.span.from(start));
        let strands = |&Offer { node, room }: &Offer| {
            let taken = self.shape.demand.of(room.min(self.shape.most_per_node()));
            let left = |id| {
                let capacity = snapshot.nodes[node.0].capacity.get(id);
                (self.board.free(node, id, &window) - taken.get(id)) as f64 / capacity as f64
            };
            left(*cores) - left(*memory) > TOLERATED_STRANDING
        };
        let is_sound = |offer: &&Offer| match offer.node.0 {
            node if self.shape.terms.scarcer.contains(node) => false,
            node => !(nodes.contains(node) && strands(offer)),
        };
        place(snapshot.choice, self.topology, self.shape, offers.iter().filter(is_sound).copied())
    }

    /// kube-scheduler's score, reversed: the percentages of a node that one more task leaves taken.
    fn allocated(&self, node: NodeId, at: Time) -> u64 {
        let capacity = &self.board.snapshot.nodes[node.0].capacity;
        let taken = self.needs.iter().map(|(need, lane)| {
            let left = lane[node.0].free(&Span::INSTANT.from(at), u64::MAX) - need.of(1);
            100 - left.saturating_mul(100) / capacity.get(need.resource)
        });
        taken.sum()
    }

    fn spills_on(&self, node: NodeId) -> impl Iterator<Item = &Spill> {
        self.spills.iter().filter(move |spill| spill.nodes.contains(node.0))
    }
}
