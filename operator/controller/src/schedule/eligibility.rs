//! Numbers the nodes, and remembers which of them suit each waiting job.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_crds::{
    HostList,
    hostlist::{abridge, natural_order},
    hpc_job::NodeShare,
};
use berth_scheduler::{NodeId, NodeSet, Share};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Candidate;
use crate::{
    index::Index,
    model::{node::Node, profile::Profile, rules::Rule},
};

pub struct NodeTable {
    /// Only names, labels and taints are read from these. The rest may be out of date.
    nodes: IndexMap<String, Arc<Node>>,
    eligibility: HashMap<Arc<str>, Eligibility>,
}

pub struct Eligibility {
    pub suitable: NodeSet,
    /// How many nodes each rule was the first to rule out.
    pub ruled_out: BTreeMap<Rule, usize>,
    pub missing_classes: Vec<String>,
    /// A host list of the names in its own lists that match no node.
    pub missing_nodes: Option<String>,
}

impl NodeTable {
    pub fn new(index: &Index) -> Self {
        let sorted = index.nodes.values().sorted_by_key(|node| natural_order(&node.name));
        Self {
            nodes: sorted.map(|node| (node.name.clone(), node.clone())).collect(),
            eligibility: HashMap::new(),
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.nodes.keys()
    }

    pub fn id(&self, name: &str) -> Option<NodeId> {
        self.nodes.get_index_of(name).map(NodeId)
    }

    pub fn name(&self, id: NodeId) -> &str {
        &self.nodes[id.0].name
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id.0]
    }

    pub fn names_of(&self, nodes: &NodeSet) -> impl Iterator<Item = &str> {
        nodes.ones().map(|node| self.name(NodeId(node)))
    }

    pub fn allocation(&self, shares: &[Share]) -> Vec<NodeShare> {
        shares
            .iter()
            .map(|it| NodeShare { node: self.name(it.node).into(), tasks: it.tasks })
            .collect()
    }

    pub fn select(&self, wanted: impl Fn(&Node) -> bool) -> NodeSet {
        self.nodes.values().positions(|node| wanted(node)).collect()
    }

    /// The nodes of a host list, and its names that match none.
    pub fn named(&self, list: &HostList) -> (NodeSet, Vec<String>) {
        list.names().map(|name| self.nodes.get_index_of(&name).ok_or(name)).partition_result()
    }

    pub(super) fn eligibility(&self, candidate: &Candidate) -> &Eligibility {
        &self.eligibility[&candidate.profile.rules_key]
    }

    /// Works out what is not yet known for these jobs, and forgets all others.
    pub(super) fn check_eligibility(&mut self, index: &Index, candidates: &[Candidate]) {
        let mut known = std::mem::take(&mut self.eligibility);
        for candidate in candidates.iter().unique_by(|it| &it.profile.rules_key) {
            let key = &candidate.profile.rules_key;
            let eligibility =
                known.remove(key).unwrap_or_else(|| self.check(index, &candidate.profile));
            self.eligibility.insert(key.clone(), eligibility);
        }
    }

    fn check(&self, index: &Index, profile: &Profile) -> Eligibility {
        let Profile { queue, placement, .. } = profile;
        let of_queue = index.classes_of_queue(queue);
        let of_job = &placement.node_classes;
        let [included, excluded] = [&placement.include, &placement.exclude]
            .map(|list| list.as_ref().map(|list| self.named(list)));
        let mut suitable = NodeSet::with_capacity(self.nodes.len());
        let mut ruled_out = BTreeMap::new();
        for (id, node) in self.nodes.values().enumerate() {
            let broken = if !index.in_any_class(node, of_queue) {
                Some(Rule::QueueClasses)
            } else if !index.in_any_class(node, of_job) {
                Some(Rule::JobClasses)
            } else if included.as_ref().is_some_and(|(nodes, _)| !nodes.contains(id)) {
                Some(Rule::Include)
            } else if excluded.as_ref().is_some_and(|(nodes, _)| nodes.contains(id)) {
                Some(Rule::Exclude)
            } else {
                profile.rules.broken_by(node, &index.granted_tolerations(queue, of_job, node))
            };
            match broken {
                Some(rule) => *ruled_out.entry(rule).or_default() += 1,
                None => suitable.insert(id),
            }
        }
        let missing =
            of_queue.iter().chain(of_job).filter(|name| index.classes.named(name).is_none());
        let unknown = included.into_iter().chain(excluded).flat_map(|(_, unknown)| unknown);
        let missing_nodes = Some(unknown.unique().collect_vec())
            .filter(|it| !it.is_empty())
            .map(|names| abridge(names.iter().map(String::as_str)));
        Eligibility {
            suitable,
            ruled_out,
            missing_classes: missing.unique().cloned().collect(),
            missing_nodes,
        }
    }
}
