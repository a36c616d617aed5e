//! Numbers the nodes, and remembers which of them suit each waiting job.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_scheduler::{NodeId, NodeSet};
use indexmap::IndexMap;
use itertools::Itertools;

use super::Candidate;
use crate::{
    hostlist::natural_order,
    index::Index,
    model::{node::Node, rules::Rule},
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

    pub(super) fn eligibility(&self, candidate: &Candidate) -> &Eligibility {
        &self.eligibility[&candidate.profile.rules_key]
    }

    /// Works out what is not yet known for these jobs, and forgets all others.
    pub(super) fn check_eligibility(&mut self, index: &Index, candidates: &[Candidate]) {
        let mut known = std::mem::take(&mut self.eligibility);
        for candidate in candidates.iter().unique_by(|it| &it.profile.rules_key) {
            let key = &candidate.profile.rules_key;
            let eligibility = known.remove(key).unwrap_or_else(|| self.check(index, candidate));
            self.eligibility.insert(key.clone(), eligibility);
        }
    }

    fn check(&self, index: &Index, Candidate { job, profile, .. }: &Candidate) -> Eligibility {
        let of_queue = index.classes_of_queue(&job.spec.queue);
        let of_job = job.spec.node_classes();
        let mut suitable = NodeSet::with_capacity(self.nodes.len());
        let mut ruled_out = BTreeMap::new();
        for (id, node) in self.nodes.values().enumerate() {
            let broken = if !index.in_any_class(node, of_queue) {
                Some(Rule::QueueClasses)
            } else if !index.in_any_class(node, of_job) {
                Some(Rule::JobClasses)
            } else {
                profile.rules.broken_by(node, &index.granted_tolerations(job.spec, node))
            };
            match broken {
                Some(rule) => *ruled_out.entry(rule).or_default() += 1,
                None => suitable.insert(id),
            }
        }
        let missing =
            of_queue.iter().chain(of_job).filter(|name| index.classes.named(name).is_none());
        Eligibility { suitable, ruled_out, missing_classes: missing.unique().cloned().collect() }
    }
}
