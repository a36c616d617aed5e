//! Whose jobs avoid which nodes. One user's evidence steers only that user's jobs, as anyone can
//! make their own jobs slow.

use std::{cmp::Reverse, collections::BTreeMap};

use super::Slowness;
use crate::{NodeId, NodeSet, Time};

/// With the evidence of this many users, everyone avoids a node.
pub const WITNESSES: usize = 2;

/// A user avoids one in this many nodes of a class at most. Past that, the job is what is uneven.
const ONE_IN: usize = 3;

/// The nodes with which a node is compared.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Peers {
    /// A hash of its name.
    pub class: u64,
    pub nodes: usize,
    /// The most of them that everyone may avoid, though one always may be.
    pub percent: u32,
}

#[derive(Debug)]
pub struct Suspects<User> {
    pub of_everyone: NodeSet,
    pub by_user: BTreeMap<User, NodeSet>,
    /// When a node next goes on probation.
    pub changes_at: Option<Time>,
}

impl<User> Default for Suspects<User> {
    fn default() -> Self {
        Self { of_everyone: NodeSet::new(), by_user: BTreeMap::new(), changes_at: None }
    }
}

impl<User: Ord> Suspects<User> {
    pub fn of(&self, user: &User) -> NodeSet {
        self.by_user
            .get(user)
            .map_or_else(|| self.of_everyone.clone(), |own| own | &self.of_everyone)
    }
}

impl<User: Clone + Ord, Node> Slowness<User, Node> {
    /// `find` is `None` for a node that is gone, or whose class is not watched.
    pub fn suspects(
        &self,
        now: Time,
        find: impl Fn(&Node) -> Option<(NodeId, Peers)>,
    ) -> Suspects<User> {
        let mut suspects = Suspects::default();
        let mut by_user = BTreeMap::<_, Vec<_>>::new();
        for ((node, user), evidence) in &self.evidence {
            if let Some(until) =
                evidence.rest.as_ref().map(|rest| rest.end).filter(|&until| now < until)
                && let Some((node, peers)) = find(node)
            {
                by_user.entry((user, peers)).or_default().push((Reverse(evidence.slow_runs), node));
                suspects.changes_at = Some(suspects.changes_at.map_or(until, |it| it.min(until)));
            }
        }

        let mut witnesses = BTreeMap::<_, BTreeMap<NodeId, usize>>::new();
        for ((user, peers), nodes) in by_user {
            for node in worst(nodes, peers.nodes / ONE_IN) {
                suspects.by_user.entry(user.clone()).or_default().grow_and_insert(node.0);
                *witnesses.entry(peers).or_default().entry(node).or_default() += 1;
            }
        }
        for (peers, counts) in witnesses {
            let agreed = counts.into_iter().filter(|&(_, users)| users >= WITNESSES);
            let nodes = agreed.map(|(node, users)| (Reverse(users), node)).collect();
            let most = peers.nodes * peers.percent as usize / 100;
            let nodes = worst(nodes, most).filter(|_| peers.percent > 0);
            suspects.of_everyone.extend(nodes.map(|node| node.0));
        }
        suspects
    }
}

fn worst<Rank: Ord>(mut nodes: Vec<(Rank, NodeId)>, most: usize) -> impl Iterator<Item = NodeId> {
    nodes.sort();
    nodes.into_iter().take(most.max(1)).map(|(_, node)| node)
}
