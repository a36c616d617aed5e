//! The operator's view of nodes, for a cluster that exists only as manifests.

use berth_crds::{NodeClass, Queue, hostlist::natural_order};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Node, PodSpec};
use kube::{ResourceExt, core::DeserializeGuard};

use crate::{
    index::{Change, Index},
    model::{resource, rules::PodRules},
};

pub struct Layout {
    index: Index,
    queue: String,
}

impl Layout {
    pub fn new(nodes: Vec<Node>, classes: Vec<NodeClass>, queue: Queue) -> Self {
        let mut layout = Self { index: Index::default(), queue: queue.name_any() };
        let index = &mut layout.index;
        for node in nodes {
            index.nodes.apply(Change::put(node));
        }
        for class in classes {
            index.classes.apply(Change::put(DeserializeGuard(Ok(class))));
        }
        index.queues.apply(Change::put(DeserializeGuard(Ok(queue))));
        layout
    }

    /// The nodes that a plain job of the queue could start on, in the planner's order. Each is a
    /// function from a resource's name to the amount that it has.
    pub fn usable_nodes(&self) -> impl Iterator<Item = impl Fn(&str) -> u64> {
        let Self { index, queue } = self;
        let rules = PodRules::new(&PodSpec::default(), Vec::new());
        let usable = index.nodes.values().filter(move |node| {
            node.up
                && index.in_any_class(node, index.classes_of_queue(queue))
                && rules.broken_by(node, &index.granted_tolerations(queue, &[], node)).is_none()
        });
        let in_order = usable.sorted_by_key(|node| natural_order(&node.name));
        in_order.map(|node| |name: &str| node.allocatable.get(resource::id(name)))
    }
}
