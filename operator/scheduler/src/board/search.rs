//! The earliest time at which a gang fits.
//!
//! It sweeps forward over only the times at which some node gains room. What a node loses on the
//! way goes unnoticed until the total looks enough, and is then checked. A gang that must keep to
//! one domain or class has a sweep for each.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::Fit;
use crate::{
    Booking, NodeId, NodeSet, Time,
    place::{Gang, Offer},
};

/// Nodes are named by their place in `nodes`.
struct Sweep<'a, 'board> {
    fit: &'a Fit<'board>,
    gang: Gang,
    nodes: &'a [NodeId],
    /// The fewest tasks that are of use on one node.
    least: u32,
    /// When each node next gains room.
    gains: BinaryHeap<Reverse<(Time, usize)>>,
    /// Each node's room when it was last looked at, and the entry of `gains` that is current.
    seen: Vec<(u32, Time)>,
    /// The nodes that were seen with room, in the order in which they gained it.
    open: Vec<usize>,
    total: u64,
}

impl Fit<'_> {
    pub fn earliest(&self, from: Time) -> Option<Booking> {
        let (snapshot, terms) = (self.board.snapshot, &self.shape.terms);
        let usable: Vec<_> = snapshot.usable(self.shape).collect();
        if !terms.is_confined() {
            return Some(Sweep::new(self, &usable, from)?.run(Time::NEVER)?.0);
        }
        let (mut start, mut open) = (Time::NEVER, Vec::new());
        for cell in terms.cells(&snapshot.topology, &usable, |&node| node) {
            if let Some((found, nodes)) = Sweep::new(self, &cell, from).and_then(|it| it.run(start))
            {
                if std::mem::replace(&mut start, found.start) != found.start {
                    open.clear();
                }
                open.extend(nodes);
            }
        }
        // Classes can overlap.
        let mut listed = NodeSet::with_capacity(snapshot.nodes.len());
        let shares = self.place(open.into_iter().filter(|node| !listed.put(node.0)), start)?;
        Some(Booking { start, shares })
    }
}

impl<'a, 'board> Sweep<'a, 'board> {
    fn new(fit: &'a Fit<'board>, nodes: &'a [NodeId], from: Time) -> Option<Self> {
        let (shape, gang, most) = (fit.shape, Gang::of(fit.shape), fit.shape.most_per_node());
        let least = match shape.tasks_per_node {
            Some(_) => (shape.tasks - 1) % most + 1,
            None => {
                let others = nodes.len().min(gang.max_nodes).saturating_sub(1) as u32;
                let empty = |node: &NodeId| {
                    shape.demand.tasks_in(|id| fit.board.snapshot.nodes[node.0].capacity.get(id))
                };
                let roomiest = shape.terms.max_nodes.and_then(|_| nodes.iter().map(empty).max());
                let each = roomiest.map_or(most, |roomiest| roomiest.min(most));
                shape.tasks.saturating_sub(others.saturating_mul(each)).max(1)
            }
        };
        if least > most {
            return None;
        }
        let openings = nodes.iter().map(|&node| fit.opening(node, least, from));
        let seen: Vec<_> = openings.map(|time| (0, time.unwrap_or(Time::NEVER))).collect();
        let gains = seen.iter().enumerate().filter(|(_, (_, time))| *time < Time::NEVER);
        let gains = gains.map(|(at, &(_, time))| Reverse((time, at))).collect();
        Some(Self { fit, gang, nodes, least, gains, seen, open: Vec::new(), total: 0 })
    }

    /// The first room up to a time, and all the nodes that have some then.
    fn run(mut self, until: Time) -> Option<(Booking, Vec<NodeId>)> {
        loop {
            let &Reverse((start, _)) = self.gains.peek().filter(|it| it.0.0 <= until)?;
            let earlier = self.open.len();
            while let Some(&Reverse((_, at))) = self.gains.peek().filter(|it| it.0.0 == start) {
                self.gains.pop();
                if self.seen[at].1 == start {
                    if self.seen[at].0 == 0 {
                        self.open.push(at);
                    }
                    self.note(at, self.useful_room(at, start), start);
                }
            }
            if !self.looks_enough() {
                continue;
            }
            for nth in 0..earlier {
                let at = self.open[nth];
                let room = self.useful_room(at, start);
                if room != self.seen[at].0 {
                    self.note(at, room, start);
                }
            }
            // Nodes that come free just then go first, which leaves the idle ones to backfill.
            let (before, just_then) = self.open.split_at(earlier);
            let nodes = just_then.iter().chain(before.iter().rev()).map(|&at| self.nodes[at]);
            if self.looks_enough()
                && let Some(shares) = self.fit.place(nodes.clone(), start)
            {
                return Some((Booking { start, shares }, nodes.collect()));
            }
            self.open.retain(|&at| self.seen[at].0 > 0);
        }
    }

    fn looks_enough(&self) -> bool {
        let offer = |&at: &usize| Offer { node: self.nodes[at], room: self.seen[at].0 };
        self.total >= self.gang.tasks.into()
            && (self.open.len() <= self.gang.max_nodes
                || self.gang.fits(&self.open.iter().map(offer).collect::<Vec<_>>()))
    }

    /// A node's room, less what the gang could not use.
    fn useful_room(&self, at: usize, start: Time) -> u32 {
        let room = self.fit.room(self.nodes[at], start, self.fit.shape.most_per_node());
        if room < self.least { 0 } else { self.gang.worth(room) }
    }

    fn note(&mut self, at: usize, room: u32, now: Time) {
        let most = self.fit.shape.most_per_node();
        let more = match self.fit.shape.tasks_per_node {
            _ if room == 0 => self.least,
            Some(_) => most,
            None => room + 1,
        };
        let gain = (room < most).then(|| self.fit.opening(self.nodes[at], more, now)).flatten();
        self.gains.extend(gain.map(|time| Reverse((time, at))));
        let (before, _) =
            std::mem::replace(&mut self.seen[at], (room, gain.unwrap_or(Time::NEVER)));
        self.total = self.total + u64::from(room) - u64::from(before);
    }
}
