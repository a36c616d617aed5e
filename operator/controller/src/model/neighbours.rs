//! What a pod demands of the pods around it: affinity, anti-affinity and spread.

use std::collections::BTreeMap;

use berth_crds::labels;
use itertools::Itertools;
use k8s_openapi::api::core::v1::{
    NodeSelectorRequirement, PodAffinityTerm, PodSpec, TopologySpreadConstraint,
};

use super::rules::{meets, one_of, requirements};
use crate::gang::{SAMPLE_NAME, SAMPLE_UID};

/// A pod's labels in one allocation, since those of every pod are kept.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Labels(Box<str>);

impl Labels {
    pub fn new(labels: Option<&BTreeMap<String, String>>) -> Self {
        let pairs = labels.into_iter().flatten();
        Self(
            pairs
                .format_with(",", |(key, it), f| f(&format_args!("{key}={it}")))
                .to_string()
                .into(),
        )
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.0.split(',').find_map(|pair| pair.strip_prefix(key)?.strip_prefix('='))
    }
}

#[derive(Clone, Debug)]
pub struct Neighbours {
    pub affinity: Vec<Term>,
    pub anti_affinity: Vec<Term>,
    pub spreads: Vec<Spread>,
    /// Those of the sample pod, which has a stand-in for its job's name.
    pub labels: Labels,
}

/// Some pods, and the node label by which they are counted.
#[derive(Clone, Debug)]
pub struct Term {
    pub topology_key: String,
    /// `None` selects no pod.
    selector: Option<Vec<NodeSelectorRequirement>>,
    namespaces: Vec<String>,
    namespace_selector: Option<Vec<NodeSelectorRequirement>>,
}

#[derive(Clone, Debug)]
pub struct Spread {
    pub term: Term,
    pub max_skew: u32,
    pub min_domains: usize,
    /// Even the nodes that the pod cannot use make domains.
    pub counts_all_nodes: bool,
}

/// A namespace's name and labels.
pub type Home<'a> = (&'a str, Option<&'a BTreeMap<String, String>>);

impl Neighbours {
    /// `None` if the pod demands nothing. Its preferences do not count.
    pub fn of(namespace: &str, labels: Labels, spec: &PodSpec) -> Option<Self> {
        let [affinity, anti_affinity] = required_terms(spec)
            .map(|terms| terms.iter().map(|it| Term::of(namespace, it)).collect_vec());
        let spreads = binding_spreads(spec).map(|it| Spread::of(namespace, &labels, it)).collect();
        Self::are_demanded_by(spec).then_some(Self { affinity, anti_affinity, spreads, labels })
    }

    pub fn are_demanded_by(spec: &PodSpec) -> bool {
        required_terms(spec).iter().any(|it| !it.is_empty())
            || binding_spreads(spec).next().is_some()
    }

    /// Whether the rules mean different things to jobs of different names.
    pub fn name_a_job(&self) -> bool {
        let spreads = self.spreads.iter().map(|it| &it.term);
        let terms = self.affinity.iter().chain(&self.anti_affinity).chain(spreads);
        terms
            .flat_map(|it| it.selector.iter().flatten())
            .any(|it| [labels::JOB, labels::JOB_UID].contains(&&*it.key))
    }

    /// With a job's own name and UID in place of the sample's.
    #[must_use]
    pub fn of_job(mut self, name: &str, uid: &str) -> Self {
        let own = |key: &str, value: &str| match (key, value) {
            (labels::JOB, SAMPLE_NAME) => name.to_owned(),
            (labels::JOB_UID, SAMPLE_UID) => uid.to_owned(),
            _ => value.to_owned(),
        };
        let spreads = self.spreads.iter_mut().map(|it| &mut it.term);
        let terms = self.affinity.iter_mut().chain(&mut self.anti_affinity).chain(spreads);
        for it in terms.flat_map(|term| term.selector.iter_mut().flatten()) {
            it.values.iter_mut().flatten().for_each(|value| *value = own(&it.key, value));
        }
        let pairs = self.labels.0.split(',').filter_map(|pair| pair.split_once('='));
        let labels = pairs.map(|(key, value)| (key.into(), own(key, value))).collect();
        Self { labels: Labels::new(Some(&labels)), ..self }
    }
}

impl Term {
    /// The API server has merged its `matchLabelKeys` into its selector.
    fn of(own_namespace: &str, term: &PodAffinityTerm) -> Self {
        let mut namespaces = term.namespaces.clone().unwrap_or_default();
        if namespaces.is_empty() && term.namespace_selector.is_none() {
            namespaces.push(own_namespace.into());
        }
        Self {
            topology_key: term.topology_key.clone(),
            selector: term.label_selector.as_ref().map(requirements),
            namespaces,
            namespace_selector: term.namespace_selector.as_ref().map(requirements),
        }
    }

    /// The jobs to whose pods it is confined, if it names any.
    pub fn jobs(&self) -> Option<&[String]> {
        let named =
            self.selector.iter().flatten().find(|it| it.key == labels::JOB && it.operator == "In");
        named?.values.as_deref()
    }

    pub fn selects<'a>(
        &self,
        (name, labels): Home,
        label: impl Fn(&str) -> Option<&'a str>,
    ) -> bool {
        let of_namespace = |key: &str| Some(labels?.get(key)?.as_str());
        let is_in_reach = self.namespaces.iter().any(|it| it == name)
            || all_met(self.namespace_selector.as_deref(), of_namespace);
        is_in_reach && all_met(self.selector.as_deref(), label)
    }
}

impl Spread {
    fn of(namespace: &str, labels: &Labels, it: &TopologySpreadConstraint) -> Self {
        // Before Kubernetes 1.34, the API server leaves these to the scheduler.
        let same = it.match_label_keys.iter().flatten();
        let same = same.filter_map(|key| Some(one_of(key, vec![labels.get(key)?.into()])));
        let selector = it.label_selector.as_ref().map(requirements);
        Self {
            term: Term {
                topology_key: it.topology_key.clone(),
                selector: selector.map(|own| own.into_iter().chain(same).collect()),
                namespaces: vec![namespace.into()],
                namespace_selector: None,
            },
            max_skew: it.max_skew.unsigned_abs(),
            min_domains: it.min_domains.map_or(1, |it| it.unsigned_abs() as usize),
            counts_all_nodes: it.node_affinity_policy.as_deref() == Some("Ignore"),
        }
    }
}

fn all_met<'a>(
    selector: Option<&[NodeSelectorRequirement]>,
    label: impl Fn(&str) -> Option<&'a str>,
) -> bool {
    selector.is_some_and(|all| all.iter().all(|it| meets(it, label(&it.key))))
}

/// Of affinity and of anti-affinity.
fn required_terms(spec: &PodSpec) -> [&[PodAffinityTerm]; 2] {
    let rules = spec.affinity.as_ref();
    let (with, apart) = (
        rules.and_then(|it| it.pod_affinity.as_ref()),
        rules.and_then(|it| it.pod_anti_affinity.as_ref()),
    );
    [
        with.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_deref()),
        apart.and_then(|it| it.required_during_scheduling_ignored_during_execution.as_deref()),
    ]
    .map(Option::unwrap_or_default)
}

fn binding_spreads(spec: &PodSpec) -> impl Iterator<Item = &TopologySpreadConstraint> {
    let all = spec.topology_spread_constraints.iter().flatten();
    all.filter(|it| it.when_unsatisfiable == "DoNotSchedule")
}
