//! The tree of domains, such as blocks and racks.

use smallvec::SmallVec;

use crate::{NodeId, NodeSet};

/// A level of the tree. The widest is 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Level(pub usize);

/// Where a node stands at one level.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step<Name> {
    In(Name),
    /// It should be in a domain, and nothing says which. It is taken to be far from all others.
    Unknown,
    /// Its part of the cluster has no such level.
    Skipped,
}

/// Nodes are numbered in topology order, so a domain is a range of them.
#[derive(Debug, Default)]
pub struct Topology {
    /// By level and then by node. A domain's number rises with those of its nodes.
    domains: Vec<Vec<u32>>,
    /// By level: the nodes that are known to be in a domain.
    located: Vec<NodeSet>,
}

impl Topology {
    /// `paths` has a step a level for each node, and is sorted. Racks of one name in two blocks
    /// are two racks.
    pub fn new<Name: PartialEq>(paths: &[Vec<Step<Name>>]) -> Self {
        let mut topology = Self::default();
        for level in 0..paths.first().map_or(0, Vec::len) {
            let mut domains = vec![0];
            for (node, pair) in paths.windows(2).enumerate() {
                let is_apart = pair[0][level] != pair[1][level]
                    || pair[0][level] == Step::Unknown
                    || topology.domains.last().is_some_and(|wider| wider[node] != wider[node + 1]);
                domains.push(domains[node] + u32::from(is_apart));
            }
            topology.domains.push(domains);
            let is_located = |&node: &usize| matches!(paths[node][level], Step::In(_));
            topology.located.push((0..paths.len()).filter(is_located).collect());
        }
        topology
    }

    pub fn depth(&self) -> usize {
        self.domains.len()
    }

    /// Widest first.
    pub fn levels(&self) -> impl DoubleEndedIterator<Item = Level> + use<> {
        (0..self.depth()).map(Level)
    }

    pub fn domain(&self, node: NodeId, level: Level) -> u32 {
        self.domains[level.0][node.0]
    }

    /// The domains of some nodes, in order and each once.
    pub fn domains(&self, level: Level, nodes: impl Iterator<Item = NodeId>) -> SmallVec<u32, 8> {
        let mut domains: SmallVec<_, _> = nodes.map(|node| self.domain(node, level)).collect();
        domains.sort_unstable();
        domains.dedup();
        domains
    }

    pub fn located(&self, level: Level) -> &NodeSet {
        &self.located[level.0]
    }

    /// Brings the nodes of each domain together, and otherwise keeps their order.
    pub(crate) fn sort<T>(&self, items: &mut [T], node: impl Fn(&T) -> NodeId) {
        if let Some(narrowest) = self.domains.last() {
            items.sort_by_key(|item| narrowest[node(item).0]);
        }
    }
}
