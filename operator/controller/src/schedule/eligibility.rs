//! Numbers the nodes, and remembers which of them suit each waiting job.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_crds::{
    HostList,
    hostlist::abridge,
    hpc_job::{NodeShare, Placement},
};
use berth_scheduler::{NodeId, NodeSet, Share};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Candidate, Fleet};
use crate::{
    index::Index,
    model::{
        node::Node,
        profile::Profile,
        rules::{PodRules, Rule},
    },
    policy::Route,
};

pub struct NodeTable {
    /// Whether these are up may be out of date.
    nodes: IndexMap<String, Arc<Node>>,
    pub fleet: Fleet,
    eligibility: HashMap<(Arc<str>, u64), Eligibility>,
}

pub struct Eligibility {
    pub suitable: NodeSet,
    /// How many nodes each rule was the first to rule out.
    pub ruled_out: BTreeMap<Rule, usize>,
    /// A sentence for each name in its rules that leads nowhere.
    pub misses: Vec<String>,
}

impl Default for NodeTable {
    fn default() -> Self {
        Self::new(&Index::default())
    }
}

impl NodeTable {
    pub fn new(index: &Index) -> Self {
        let (fleet, nodes) = Fleet::new(index);
        Self {
            nodes: nodes.into_iter().map(|node| (node.name.clone(), node)).collect(),
            fleet,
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

    pub fn host_list(&self, nodes: impl Iterator<Item = NodeId>) -> String {
        abridge(nodes.map(|node| self.name(node)))
    }

    pub fn allocation(&self, shares: &[Share]) -> Vec<NodeShare> {
        shares
            .iter()
            .map(|it| NodeShare { node: self.name(it.node).into(), tasks: it.tasks })
            .collect()
    }

    /// The nodes of a host list, and its names that match none.
    pub fn named(&self, list: &HostList) -> (NodeSet, Vec<String>) {
        list.names().map(|name| self.nodes.get_index_of(&name).ok_or(name)).partition_result()
    }

    pub(super) fn eligibility(&self, candidate: &Candidate) -> &Eligibility {
        &self.eligibility[&(candidate.profile.rules_key.clone(), candidate.route.key)]
    }

    /// Works out what is not yet known for these jobs, and forgets all others.
    pub(super) fn check_eligibility(&mut self, index: &Index, candidates: &[Candidate]) {
        let mut known = std::mem::take(&mut self.eligibility);
        for candidate in candidates.iter().unique_by(|it| (&it.profile.rules_key, it.route.key)) {
            let Profile { rules_key, placement, rules, .. } = &*candidate.profile;
            let key = (rules_key.clone(), candidate.route.key);
            let check = || self.check(index, candidate.route, placement, rules);
            let eligibility = known.remove(&key).unwrap_or_else(check);
            self.eligibility.insert(key, eligibility);
        }
    }

    pub fn check(
        &self,
        index: &Index,
        route: &Route,
        placement: &Placement,
        rules: &PodRules,
    ) -> Eligibility {
        let of_queues = || route.queues.iter().map(|queue| &queue.spec.node_classes);
        let of_job = &placement.node_classes;
        let [included, excluded] = [&placement.include, &placement.exclude]
            .map(|list| list.as_ref().map(|list| self.named(list)));
        let has = |node, feature| {
            self.fleet.classes_of(node).any(|it| it.spec.features.contains(feature))
        };
        let level = placement.topology.as_ref().map(|topology| &topology.within);
        let unknown_level = level.filter(|name| self.fleet.level(name).is_none());
        let mut suitable = NodeSet::with_capacity(self.nodes.len());
        let mut ruled_out = BTreeMap::new();
        for (id, node) in self.nodes.values().enumerate() {
            let broken = if !of_queues().all(|classes| self.fleet.is_in_any(NodeId(id), classes)) {
                Some(Rule::QueueClasses)
            } else if !self.fleet.is_in_any(NodeId(id), of_job) {
                Some(Rule::JobClasses)
            } else if !placement.features.iter().all(|feature| has(NodeId(id), feature)) {
                Some(Rule::Features)
            } else if unknown_level.is_some() {
                Some(Rule::Topology)
            } else if included.as_ref().is_some_and(|(nodes, _)| !nodes.contains(id)) {
                Some(Rule::Include)
            } else if excluded.as_ref().is_some_and(|(nodes, _)| nodes.contains(id)) {
                Some(Rule::Exclude)
            } else {
                rules
                    .broken_by(node, &index.granted_tolerations(route.node_classes(), of_job, node))
            };
            match broken {
                Some(rule) => *ruled_out.entry(rule).or_default() += 1,
                None => suitable.insert(id),
            }
        }

        let classes =
            of_queues().flatten().chain(of_job).filter(|it| index.classes.named(it).is_none());
        let mut misses =
            classes.unique().map(|it| format!("There is no NodeClass named {it}.")).collect_vec();
        let is_listed =
            |it: &&String| self.fleet.classes.iter().any(|class| class.spec.features.contains(it));
        let features = placement.features.iter().filter(|it| !is_listed(it));
        misses.extend(features.map(|it| format!("No NodeClass has the feature {it}.")));
        misses.extend(
            unknown_level.map(|it| format!("No NodeClass has a topology level named {it}.")),
        );
        let names =
            included.into_iter().chain(excluded).flat_map(|(_, it)| it).unique().collect_vec();
        if !names.is_empty() {
            misses.push(format!("No node is named {}.", abridge(names.iter().map(String::as_str))));
        }
        Eligibility { suitable, ruled_out, misses }
    }
}
