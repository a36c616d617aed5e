//! The arithmetic of a gang: what a node's room is worth to it, and the fewest nodes that hold it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use smallvec::SmallVec;

use crate::{NodeId, Shape, Share};

/// A node, and how many tasks fit on it.
#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub node: NodeId,
    pub room: u32,
}

pub fn room(offers: &[Offer]) -> u64 {
    offers.iter().map(|offer| u64::from(offer.room)).sum()
}

#[derive(Clone, Copy)]
pub struct Gang {
    pub tasks: u32,
    /// The tasks of every node but the last.
    exactly: Option<u32>,
    max_per_node: u32,
    pub max_nodes: usize,
}

impl Gang {
    pub fn of(shape: &Shape) -> Self {
        Self {
            tasks: shape.tasks,
            exactly: shape.tasks_per_node.map(|each| each.min(shape.tasks)),
            max_per_node: shape.tasks_per_node.map_or(shape.max_per_node, |_| u32::MAX),
            max_nodes: shape.terms.max_nodes.map_or(usize::MAX, |most| most as usize),
        }
    }

    pub fn on_any_number(self) -> Self {
        Self { max_nodes: usize::MAX, ..self }
    }

    /// What is left to place.
    pub fn without(self, taken: &[Share]) -> Self {
        let tasks = self.tasks - taken.iter().map(|share| share.tasks).sum::<u32>();
        let exactly = self.exactly.map(|each| each.min(tasks));
        Self { tasks, exactly, max_nodes: self.max_nodes - taken.len(), ..self }
    }

    pub fn is_short(self, tasks: u32) -> bool {
        self.exactly.is_some_and(|each| tasks < each)
    }

    /// The tasks that it could put into a node's room.
    pub fn worth(self, room: u32) -> u32 {
        match self.exactly {
            None => room.min(self.max_per_node).min(self.tasks),
            Some(each) if room >= each => each,
            Some(each) => Some(self.tasks % each).filter(|&rest| room >= rest).unwrap_or(0),
        }
    }

    /// The worth of two sets of nodes together. Only one node can take the odd tasks.
    pub fn join(self, a: u32, b: u32) -> u32 {
        let twice = self.exactly.map_or(0, |each| (a % each).min(b % each));
        (a.saturating_add(b) - twice).min(self.tasks)
    }

    /// The worths of some nodes, largest first.
    pub fn worths(self, offers: &[Offer]) -> SmallVec<u32, 16> {
        let mut worths: SmallVec<_, _> = offers.iter().map(|it| self.worth(it.room)).collect();
        worths.sort_unstable_by_key(|&worth: &u32| Reverse(worth));
        worths
    }

    /// How many of some worths, from the first, it takes to hold the gang.
    pub fn needs(self, worths: impl IntoIterator<Item = u32>) -> Option<usize> {
        let mut total = 0;
        let last = worths.into_iter().position(|worth| {
            total = self.join(total, worth);
            total == self.tasks
        });
        last.map(|last| last + 1)
    }

    pub fn fits(self, offers: &[Offer]) -> bool {
        let is_few = |nodes| nodes <= self.max_nodes;
        self.needs(offers.iter().map(|offer| self.worth(offer.room))).is_some_and(|nodes| {
            is_few(nodes) || self.needs(self.worths(offers)).is_some_and(is_few)
        })
    }

    /// How many of some nodes, roomiest first, it can fill and still take one more.
    pub fn most_beside_another(self, offers: &[Offer]) -> usize {
        let short = offers.iter().position(|offer| self.is_short(self.worth(offer.room)));
        short.map_or(offers.len(), |at| at + 1).min(self.max_nodes - 1)
    }

    pub fn fill(self, offers: &[Offer]) -> Vec<Share> {
        offers.iter().map(|it| Share { node: it.node, tasks: self.worth(it.room) }).collect()
    }

    /// The fewest nodes, and then the tightest, which keeps roomy nodes whole.
    pub fn pack(self, offers: &[Offer]) -> Option<Vec<Share>> {
        let mut by_room: BTreeMap<u32, VecDeque<NodeId>> = BTreeMap::new();
        for offer in offers.iter().filter(|offer| offer.room > 0) {
            by_room.entry(offer.room.min(self.max_per_node)).or_default().push_back(offer.node);
        }

        let mut shares = Vec::new();
        let mut left = self.tasks;
        while left > 0 {
            let wanted = left.min(self.exactly.unwrap_or(left));
            let room = match by_room.range(wanted..).next() {
                Some((&tightest, _)) => tightest,
                None if self.exactly.is_some() => return None,
                None => *by_room.last_key_value()?.0,
            };
            let nodes = by_room.get_mut(&room)?;
            let share = Share { node: nodes.pop_front()?, tasks: wanted.min(room) };
            if nodes.is_empty() {
                by_room.remove(&room);
            }
            left -= share.tasks;
            shares.push(share);
        }
        (shares.len() <= self.max_nodes).then_some(shares)
    }
}
