//! Choosing nodes for a gang.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, VecDeque},
};

use smallvec::SmallVec;

use crate::{NodeId, Shape, Share};

/// Spreads a gang over the fewest nodes, and then the tightest, which keeps roomy nodes whole.
///
/// `room` gives each node with the number of tasks that fit on it. Ties go to the earlier.
pub fn pack(shape: &Shape, room: impl Iterator<Item = (NodeId, u32)>) -> Option<Vec<Share>> {
    let most = shape.tasks_per_node.map_or(shape.max_per_node, |_| u32::MAX);
    let room: SmallVec<[_; 8]> = room.filter(|&(_, tasks)| tasks > 0).collect();
    if room.iter().map(|&(_, tasks)| u64::from(tasks.min(most))).sum::<u64>() < shape.tasks.into() {
        return None;
    }
    let mut by_room: BTreeMap<u32, VecDeque<NodeId>> = BTreeMap::new();
    for (node, tasks) in room {
        by_room.entry(tasks.min(most)).or_default().push_back(node);
    }

    let mut shares = Vec::new();
    let mut left = shape.tasks;
    while left > 0 {
        let wanted = left.min(shape.tasks_per_node.unwrap_or(left));
        let room = match by_room.range(wanted..).next() {
            Some((&tightest, _)) => tightest,
            None if shape.tasks_per_node.is_some() => return None,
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
    shares.sort_unstable_by_key(|share| (Reverse(share.tasks), share.node));
    Some(shares)
}
