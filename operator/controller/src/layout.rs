//! The operator's view of nodes, for a cluster that exists only as manifests.

use berth_crds::{HostList, NodeClass, Queue, hpc_job::Placement};
use berth_scheduler::{self as planner, Demand, Hardware, NodeId, NodeSet, Peers, Wishes};
use k8s_openapi::api::core::v1::{Node, PodSpec};
use kube::{ResourceExt, core::DeserializeGuard};

use crate::{
    index::{Change, Index},
    model::{resource, rules::PodRules},
    schedule::NodeTable,
};

/// Nodes are numbered as the planner numbers them.
pub struct Layout {
    index: Index,
    table: NodeTable,
    queue: String,
}

impl Layout {
    pub fn new(nodes: Vec<Node>, classes: Vec<NodeClass>, queue: Queue) -> Self {
        let (mut index, name) = (Index::default(), queue.name_any());
        for node in nodes {
            index.nodes.apply(Change::put(node));
        }
        for class in classes {
            index.classes.apply(Change::put(DeserializeGuard(Ok(class))));
        }
        index.queues.apply(Change::put(DeserializeGuard(Ok(queue))));
        Self { table: NodeTable::new(&index), index, queue: name }
    }

    /// All nodes, empty.
    pub fn nodes(&self) -> Vec<planner::Node> {
        let empty = |node| {
            let node = self.table.node(NodeId(node));
            let mut capacity = node.allocatable.clone();
            capacity.extend([resource::seats(true)]);
            planner::Node { capacity, up: node.up, holds: Vec::new() }
        };
        (0..self.table.names().count()).map(empty).collect()
    }

    pub fn hardware(&self) -> &Hardware {
        &self.table.fleet.hardware
    }

    /// The names of the topology's levels, widest first.
    pub fn levels(&self) -> &[String] {
        &self.table.fleet.levels
    }

    pub fn host_list(&self, nodes: &NodeSet) -> String {
        self.table.host_list(nodes.ones().map(NodeId))
    }

    /// The nodes of a host list, and its names that match none.
    pub fn named(&self, list: &HostList) -> (NodeSet, Vec<String>) {
        self.table.named(list)
    }

    /// The nodes that a plain job of the queue may use, and a sentence for each name in the
    /// placement that leads nowhere.
    pub fn suitable(&self, placement: &Placement) -> (NodeSet, Vec<String>) {
        let rules = PodRules::new(&PodSpec::default(), Vec::new());
        let eligibility = self.table.check(&self.index, &self.queue, placement, &rules);
        (eligibility.suitable, eligibility.misses)
    }

    /// What an MPI job asks of those nodes.
    pub fn wishes(&self, placement: &Placement, suitable: &NodeSet) -> Wishes {
        self.table.fleet.wishes(placement, true, self.index.classes_of_queue(&self.queue), suitable)
    }

    /// The nodes with which a node's speed is compared, and the seconds for which a suspect rests.
    pub fn peers(&self, node: NodeId) -> Option<(Peers, u32)> {
        self.table.fleet.peers(node).map(|(peers, it)| (peers, it.probation_after().seconds()))
    }

    /// Of tasks of one core. Seats matter only where some job is exclusive.
    pub fn demand(bytes_a_task: u64, is_exclusive: Option<bool>) -> Demand {
        Demand {
            per_task: [(resource::cpu(), 1000), (resource::memory(), bytes_a_task)]
                .into_iter()
                .collect(),
            per_node: is_exclusive.map(resource::seats).into_iter().collect(),
            ..Demand::default()
        }
    }
}
