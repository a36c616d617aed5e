//! The status of each NodeClass.

use std::sync::Arc;

use berth_crds::{
    NodeClassStatus,
    hostlist::abridge,
    node_class::{Overlap, SuspectState},
};
use berth_scheduler::{NodeId, Resources, Step};
use itertools::Itertools;

use super::{NodeTable, SlowWatch, fleet::Class};
use crate::{
    index::Index,
    model::{node::NodeClass, resource},
};

/// The most suspects whose evidence a status gives.
const DETAILED_SUSPECTS: usize = 100;

pub fn statuses(
    table: &NodeTable,
    slow: &SlowWatch,
    index: &Index,
) -> Vec<(Arc<NodeClass>, NodeClassStatus)> {
    if table.fleet.classes.is_empty() {
        return Vec::new();
    }
    let mut used = vec![Resources::default(); table.names().count()];
    for (node, requests) in index.pods.values().filter_map(|pod| pod.holding()) {
        table.id(node).into_iter().for_each(|node| used[node.0] += requests);
    }
    let of_class = |class: &Class| {
        let object = index.classes.named(&class.name)?;
        let status = NodeClassStatus {
            observed_generation: object.version.generation,
            ..status(class, table, &used, slow, index)
        };
        Some((object.clone(), status))
    };
    table.fleet.classes.iter().filter_map(of_class).collect()
}

fn status(
    class: &Class,
    table: &NodeTable,
    used: &[Resources],
    slow: &SlowWatch,
    index: &Index,
) -> NodeClassStatus {
    let fleet = &table.fleet;
    let nodes = || class.nodes.ones().map(NodeId);
    let is_up = |&node: &NodeId| index.nodes.named(table.name(node)).is_some_and(|it| it.up);
    let capacity: Resources = nodes().flat_map(|it| table.node(it).allocatable.iter()).collect();
    let taken: Resources = nodes().flat_map(|node| used[node.0].iter()).collect();
    let stranded = nodes().map(|node| stranded_cores(&table.node(node).allocatable, &used[node.0]));

    let overlaps =
        fleet.classes.iter().filter(|other| other.name != class.name).map(|other| Overlap {
            node_class: other.name.clone(),
            nodes: other.nodes.intersection_count(&class.nodes) as u32,
        });
    let levels = class.spec.topology.iter().filter_map(|it| fleet.level(&it.name)).collect_vec();
    let is_unlabelled =
        |&node: &NodeId| levels.iter().any(|&it| *fleet.step(node, it) == Step::Unknown);
    let suspects = nodes().filter_map(|node| slow.report(table.name(node))).collect_vec();
    let avoided = suspects.iter().filter(|it| it.state != SuspectState::Probation);
    let unless_empty = |list: String| Some(list).filter(|list| !list.is_empty());
    NodeClassStatus {
        nodes: nodes().count() as u32,
        ready_nodes: nodes().filter(is_up).count() as u32,
        node_names: table.host_list(nodes()),
        used: resource::by_name(capacity.iter().map(|(id, _)| (id, taken.get(id)))),
        capacity: resource::by_name(capacity.iter()),
        stranded_cores: stranded.fold(0, u32::saturating_add),
        overlaps: overlaps.filter(|overlap| overlap.nodes > 0).collect(),
        unlabelled_nodes: unless_empty(table.host_list(nodes().filter(is_unlabelled))),
        suspect_nodes: unless_empty(abridge(avoided.map(|it| it.node.as_str()))),
        suspects: suspects.into_iter().take(DETAILED_SUSPECTS).cloned().collect(),
        observed_generation: None,
    }
}

/// The free cores that the free memory is too little for, at the node's own memory a core.
fn stranded_cores(capacity: &Resources, used: &Resources) -> u32 {
    let (cpu, memory, free) = (resource::cpu(), resource::memory(), capacity.saturating_sub(used));
    let served = (u128::from(free.get(memory)) * u128::from(capacity.get(cpu)))
        .checked_div(capacity.get(memory).into());
    let millicores = u128::from(free.get(cpu)).saturating_sub(served.unwrap_or(u128::MAX));
    (millicores / 1000).try_into().unwrap_or(u32::MAX)
}
