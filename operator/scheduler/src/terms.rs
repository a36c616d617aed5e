//! What a gang's nodes must have in common, and which it would rather have.

use smallvec::SmallVec;

use crate::{
    Demand, Level, NodeId, NodeSet, QuotaId, ResourceId, Resources, ShapeId, Share, Topology,
};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Terms {
    /// The nodes that it would rather have, best first. Those in no tier come last.
    pub tiers: Vec<NodeSet>,
    /// Its first choice: the best tiers, down to those that it needs on an empty cluster. `None` if
    /// that is all of them.
    pub home: Option<NodeSet>,
    /// The other nodes that are scarcer than those, or have a higher weight. It spills onto these.
    pub scarcer: NodeSet,
    pub stranding: Option<Stranding>,
    /// If there are any, all its nodes are in one of these.
    pub pools: Vec<NodeSet>,
    /// All its nodes are in one domain of this level.
    pub within: Option<Level>,
    pub max_nodes: Option<u32>,
    pub spills: Vec<Spill>,
    /// Once a job has waited this many seconds with this shape, it has that one. They differ only
    /// in `within`, and in the nodes that this rules out.
    pub relaxes: Option<(u32, ShapeId)>,
}

/// The nodes that have less memory a core than a gang takes.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Stranding {
    pub nodes: NodeSet,
    pub memory: ResourceId,
    pub cores: ResourceId,
}

/// Nodes that a gang may use only while a quota has room.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Spill {
    pub nodes: NodeSet,
    pub quota: QuotaId,
    pub charge: Demand,
}

impl Terms {
    pub fn tier(&self, node: NodeId) -> usize {
        self.tiers.iter().position(|tier| tier.contains(node.0)).unwrap_or(self.tiers.len())
    }

    pub(crate) fn is_confined(&self) -> bool {
        self.within.is_some() || !self.pools.is_empty()
    }

    pub(crate) fn is_one_cell(&self, topology: &Topology, shares: &[Share]) -> bool {
        !self.is_confined()
            || self.cells(topology, shares, |share| share.node).any(|it| it.len() == shares.len())
    }

    /// Each set of nodes that the gang could keep to, of some in topology order.
    pub(crate) fn cells<'a, T: Copy>(
        &'a self,
        topology: &'a Topology,
        items: &'a [T],
        node: fn(&T) -> NodeId,
    ) -> impl Iterator<Item = SmallVec<T, 8>> {
        let domain = move |item: &T| self.within.map(|level| topology.domain(node(item), level));
        items.chunk_by(move |a, b| domain(a) == domain(b)).flat_map(move |items| {
            (0..self.pools.len().max(1)).map(move |pool| {
                let pool = self.pools.get(pool);
                let is_in = |item: &&T| pool.is_none_or(|pool| pool.contains(node(item).0));
                items.iter().filter(is_in).copied().collect()
            })
        })
    }
}

impl Spill {
    pub fn charge_for(&self, shares: &[Share]) -> Resources {
        self.charge.of_all(shares.iter().filter(|share| self.nodes.contains(share.node.0)))
    }
}
