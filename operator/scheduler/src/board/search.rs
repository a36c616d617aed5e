//! The earliest time at which a gang fits.
//!
//! It sweeps forward over only the times at which some node gains room. What a node loses on the
//! way goes unnoticed until the total looks enough, and is then checked.

use std::{cmp::Reverse, collections::BinaryHeap};

use super::Fit;
use crate::{Booking, NodeId, Snapshot, Time};

struct Sweep<'a, 'board> {
    fit: &'a Fit<'board>,
    /// The fewest tasks that are of use on one node.
    least: u32,
    /// When each node next gains room.
    gains: BinaryHeap<Reverse<(Time, NodeId)>>,
    /// Each node's room when it was last looked at, and the entry of `gains` that is current.
    seen: Vec<(u32, Time)>,
    /// The nodes that were seen with room, in the order in which they gained it.
    open: Vec<NodeId>,
    total: u64,
}

impl Fit<'_> {
    pub fn earliest(&self, snapshot: &Snapshot, from: Time) -> Option<Booking> {
        let (shape, most) = (self.shape, self.shape.most_per_node());
        let others = shape.suitable.count_ones(..).saturating_sub(1) as u32;
        let least = match shape.tasks_per_node {
            Some(_) => (shape.tasks - 1) % most + 1,
            None => shape.tasks.saturating_sub(others.saturating_mul(most)).max(1),
        };
        if least > most {
            return None;
        }
        let mut seen = vec![(0, Time::NEVER); snapshot.nodes.len()];
        let gains = snapshot.usable(shape).filter_map(|node| {
            seen[node.0].1 = self.opening(node, least, from)?;
            Some(Reverse((seen[node.0].1, node)))
        });
        let gains = gains.collect();
        Sweep { fit: self, least, gains, seen, open: Vec::new(), total: 0 }.run()
    }
}

impl Sweep<'_, '_> {
    fn run(mut self) -> Option<Booking> {
        let tasks = u64::from(self.fit.shape.tasks);
        loop {
            let &Reverse((start, _)) = self.gains.peek()?;
            let earlier = self.open.len();
            while let Some(&Reverse((_, node))) = self.gains.peek().filter(|it| it.0.0 == start) {
                self.gains.pop();
                if self.seen[node.0].1 == start {
                    if self.seen[node.0].0 == 0 {
                        self.open.push(node);
                    }
                    self.note(node, self.useful_room(node, start), start);
                }
            }
            if self.total < tasks {
                continue;
            }
            for at in 0..earlier {
                let node = self.open[at];
                let room = self.useful_room(node, start);
                if room != self.seen[node.0].0 {
                    self.note(node, room, start);
                }
            }
            // Nodes that come free just then go first, which leaves the idle ones to backfill.
            let (before, just_then) = self.open.split_at(earlier);
            let nodes = just_then.iter().chain(before.iter().rev()).copied();
            if self.total >= tasks
                && let Some(shares) = self.fit.place(nodes, start)
            {
                return Some(Booking { start, shares });
            }
            self.open.retain(|node| self.seen[node.0].0 > 0);
        }
    }

    /// A node's room, less what the gang could not use.
    fn useful_room(&self, node: NodeId, start: Time) -> u32 {
        let shape = self.fit.shape;
        let room = self.fit.room(node, start, shape.most_per_node());
        match shape.tasks_per_node {
            _ if room < self.least => 0,
            Some(_) if room < shape.most_per_node() => self.least,
            _ => room,
        }
    }

    fn note(&mut self, node: NodeId, room: u32, now: Time) {
        let most = self.fit.shape.most_per_node();
        let more = match self.fit.shape.tasks_per_node {
            _ if room == 0 => self.least,
            Some(_) => most,
            None => room + 1,
        };
        let gain = (room < most).then(|| self.fit.opening(node, more, now)).flatten();
        self.gains.extend(gain.map(|time| Reverse((time, node))));
        let (before, _) =
            std::mem::replace(&mut self.seen[node.0], (room, gain.unwrap_or(Time::NEVER)));
        self.total = self.total + u64::from(room) - u64::from(before);
    }
}
