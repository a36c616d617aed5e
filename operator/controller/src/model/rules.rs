//! Which nodes a pod may run on. The kubelet checks only some of this, so Berth checks it all.

use std::collections::BTreeMap;

use itertools::Itertools;
use k8s_openapi::{
    api::core::v1::{
        NodeSelector, NodeSelectorRequirement, NodeSelectorTerm, PodSpec, Taint, Toleration,
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};

use super::node::Node;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    QueueClasses,
    JobClasses,
    Features,
    Topology,
    Include,
    Exclude,
    NodeSelector,
    NodeAffinity,
    Volume,
    Taint,
}

#[derive(Debug)]
pub struct PodRules {
    labels: BTreeMap<String, String>,
    affinity: Option<NodeSelector>,
    volumes: Vec<NodeSelector>,
    tolerations: Vec<Toleration>,
}

impl PodRules {
    /// `volumes` holds the node affinity of each volume that the pod claims.
    pub fn new(spec: &PodSpec, volumes: Vec<NodeSelector>) -> Self {
        let mut labels = spec.node_selector.clone().unwrap_or_default();
        labels.extend(spec.os.iter().map(|os| ("kubernetes.io/os".into(), os.name.clone())));
        let affinity = spec.affinity.as_ref().and_then(|it| it.node_affinity.as_ref());
        Self {
            labels,
            affinity: affinity
                .and_then(|it| it.required_during_scheduling_ignored_during_execution.clone()),
            volumes,
            tolerations: spec.tolerations.clone().unwrap_or_default(),
        }
    }

    /// A pod with no containers that the same nodes suit. `None` if its affinity would be huge.
    pub fn outline(&self) -> Option<PodSpec> {
        const MAX_TERMS: usize = 64;
        let selectors = self.affinity.iter().chain(&self.volumes).dedup();
        let terms = selectors.clone().map(|it| it.node_selector_terms.len());
        if terms.fold(1, usize::saturating_mul) > MAX_TERMS {
            return None;
        }
        let mut spec = PodSpec {
            node_selector: Some(self.labels.clone()),
            tolerations: Some(self.tolerations.clone()),
            ..PodSpec::default()
        };
        selectors.for_each(|it| narrow(&mut spec, &it.node_selector_terms));
        Some(spec)
    }

    /// The first rule that keeps the pod off the node, given its class's tolerations too.
    pub fn broken_by(&self, node: &Node, granted: &[&Toleration]) -> Option<Rule> {
        let tolerated = |taint| {
            self.tolerations.iter().chain(granted.iter().copied()).any(|it| tolerates(it, taint))
        };
        if !self.labels.iter().all(|(key, value)| node.labels.get(key) == Some(value)) {
            Some(Rule::NodeSelector)
        } else if !self.affinity.iter().all(|selector| selects(selector, node)) {
            Some(Rule::NodeAffinity)
        } else if !self.volumes.iter().all(|selector| selects(selector, node)) {
            Some(Rule::Volume)
        } else {
            (!node.taints.iter().all(tolerated)).then_some(Rule::Taint)
        }
    }
}

fn tolerates(toleration: &Toleration, taint: &Taint) -> bool {
    fn text(field: &Option<String>) -> &str {
        field.as_deref().unwrap_or("")
    }
    let open_or = |field, wanted: &str| ["", wanted].contains(&text(field));
    open_or(&toleration.key, &taint.key)
        && open_or(&toleration.effect, &taint.effect)
        && (text(&toleration.operator) == "Exists" || text(&toleration.value) == text(&taint.value))
}

/// Keeps a pod to the nodes that one of some terms selects, on top of its own affinity.
pub fn narrow(spec: &mut PodSpec, terms: &[NodeSelectorTerm]) {
    let affinity = spec.affinity.get_or_insert_default().node_affinity.get_or_insert_default();
    let required = &mut affinity.required_during_scheduling_ignored_during_execution;
    let both = |(a, b): (&NodeSelectorTerm, &NodeSelectorTerm)| {
        let join = |lists: [&Option<Vec<_>>; 2]| {
            Some(lists.into_iter().flatten().flatten().cloned().collect())
        };
        NodeSelectorTerm {
            match_expressions: join([&a.match_expressions, &b.match_expressions]),
            match_fields: join([&a.match_fields, &b.match_fields]),
        }
    };
    let node_selector_terms = match required {
        Some(own) => own.node_selector_terms.iter().cartesian_product(terms).map(both).collect(),
        None => terms.to_vec(),
    };
    *required = Some(NodeSelector { node_selector_terms });
}

pub fn only_node(name: String) -> NodeSelectorTerm {
    NodeSelectorTerm {
        match_fields: Some(vec![one_of("metadata.name", vec![name])]),
        match_expressions: None,
    }
}

/// The nodes with one of some values, for a label or for the field of their name.
pub fn one_of(key: &str, values: Vec<String>) -> NodeSelectorRequirement {
    NodeSelectorRequirement { key: key.into(), operator: "In".into(), values: Some(values) }
}

/// A label selector in the form that nodes and pods are both matched by.
pub fn requirements(selector: &LabelSelector) -> Vec<NodeSelectorRequirement> {
    let equal = selector.match_labels.iter().flatten();
    let others = selector.match_expressions.iter().flatten().cloned().map(|it| {
        NodeSelectorRequirement { key: it.key, operator: it.operator, values: it.values }
    });
    equal.map(|(key, value)| one_of(key, vec![value.clone()])).chain(others).collect()
}

/// Terms are alternatives, and an empty one matches nothing.
fn selects(selector: &NodeSelector, node: &Node) -> bool {
    selector.node_selector_terms.iter().any(
        |NodeSelectorTerm { match_expressions, match_fields }| {
            let on_labels =
                match_expressions.iter().flatten().map(|it| meets(it, node.label(&it.key)));
            // The only field that the API allows is the node's name.
            let on_fields = match_fields.iter().flatten().map(|it| meets(it, Some(&node.name)));
            on_labels.chain(on_fields).reduce(|a, b| a && b).unwrap_or(false)
        },
    )
}

pub(super) fn meets(requirement: &NodeSelectorRequirement, value: Option<&str>) -> bool {
    let values = requirement.values.as_deref().unwrap_or_default();
    let listed = value.is_some_and(|value| values.iter().any(|it| it == value));
    let number = |text: Option<&str>| text?.parse::<i64>().ok();
    let numbers = || number(value).zip(number(values.first().map(String::as_str)));
    match requirement.operator.as_str() {
        "In" => listed,
        "NotIn" => !listed,
        "Exists" => value.is_some(),
        "DoesNotExist" => value.is_none(),
        "Gt" => numbers().is_some_and(|(value, bound)| value > bound),
        "Lt" => numbers().is_some_and(|(value, bound)| value < bound),
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::{View, from_json};

    fn broken(pod: Value, taints: Value) -> Option<Rule> {
        let metadata = json!({"name": "n1", "labels": {"cores": "64"}});
        let node = Node::of(from_json(json!({"metadata": metadata, "spec": {"taints": taints}})));
        PodRules::new(&from_json(pod), vec![]).broken_by(&node.unwrap(), &[])
    }

    fn matches(terms: Value) -> bool {
        let required =
            json!({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}});
        broken(json!({"affinity": {"nodeAffinity": required}}), Value::Null).is_none()
    }

    fn label(key: &str, operator: &str, values: &[&str]) -> Value {
        json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]})
    }

    #[test]
    fn each_operator_means_what_kubernetes_means() {
        for (term, expected) in [
            (label("cores", "In", &["32", "64"]), true),
            (label("cores", "NotIn", &["64"]), false),
            (label("rack", "NotIn", &["a"]), true),
            (label("rack", "Exists", &[]), false),
            (label("rack", "DoesNotExist", &[]), true),
            (label("cores", "Gt", &["8"]), true),
            (label("cores", "Lt", &["64"]), false),
            (label("rack", "Lt", &["64"]), false),
        ] {
            assert_eq!(matches(json!([term])), expected, "{term}");
        }
    }

    #[test]
    fn one_term_must_match_whole_and_an_empty_one_never_does() {
        let by_name = json!([{"key": "metadata.name", "operator": "In", "values": ["n1"]}]);
        let mut both = label("rack", "Exists", &[]);
        both["matchFields"] = by_name.clone();
        assert!(!matches(json!([{}, both])));
        assert!(matches(json!([both, {"matchFields": by_name}])));
    }

    #[test]
    fn a_toleration_must_match_key_value_and_effect() {
        let taint = json!([{"key": "gpu", "value": "a100", "effect": "NoSchedule"}]);
        for (toleration, expected) in [
            (json!({"operator": "Exists"}), None),
            (json!({"key": "gpu", "value": "a100"}), None),
            (json!({"key": "gpu"}), Some(Rule::Taint)),
            (json!({"key": "gpu", "operator": "Exists", "effect": "NoExecute"}), Some(Rule::Taint)),
        ] {
            assert_eq!(broken(json!({"tolerations": [toleration]}), taint.clone()), expected);
        }
        assert_eq!(broken(json!({}), json!([{"key": "x", "effect": "PreferNoSchedule"}])), None);
    }
}
