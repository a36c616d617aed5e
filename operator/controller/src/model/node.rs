//! Nodes, and the classes that group them.

use std::collections::BTreeMap;

use berth_crds::{NodeClassSpec, NodeClassStatus, labels};
use berth_scheduler::{ResourceId, Resources};
use k8s_openapi::{
    api::core::v1::{self as core, ObjectReference, Taint},
    jiff::Timestamp,
};
use kube::{
    Resource,
    core::{DeserializeGuard, Selector},
};

use super::{Version, View, readable, resource};

/// Kubernetes sets these taints while a node is cordoned, unreachable or under pressure.
const CONDITION_TAINTS: &str = "node.kubernetes.io/";

#[derive(Debug, PartialEq)]
pub struct Node {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    /// The taints that keep pods off, apart from those that mean the node is down.
    pub taints: Vec<Taint>,
    pub allocatable: Resources,
    /// Ready, not cordoned and not under pressure.
    pub up: bool,
    pub unready_since: Option<Timestamp>,
    /// An administrator's word that it is not slow, or the text that should have been a time.
    pub cleared: Option<Result<Timestamp, String>>,
}

impl View for Node {
    type Object = core::Node;

    fn of(node: core::Node) -> Option<Self> {
        let (spec, status) = (node.spec.unwrap_or_default(), node.status.unwrap_or_default());
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        let unready_since = match ready {
            Some(ready) if ready.status == "True" => None,
            _ => Some(
                ready
                    .and_then(|it| it.last_transition_time.as_ref())
                    .map_or_else(Timestamp::now, |it| it.0),
            ),
        };
        let binding =
            spec.taints.into_iter().flatten().filter(|it| it.effect != "PreferNoSchedule");
        let (conditions, taints): (Vec<_>, _) =
            binding.partition(|it| it.key.starts_with(CONDITION_TAINTS));
        let cleared = node.metadata.annotations.and_then(|mut all| all.remove(labels::CLEARED));
        Some(Self {
            cleared: cleared.map(|text| text.trim().parse().map_err(|_| text)),
            name: node.metadata.name?,
            labels: node.metadata.labels.unwrap_or_default(),
            taints,
            allocatable: resource::amounts(status.allocatable.as_ref()),
            up: unready_since.is_none()
                && conditions.is_empty()
                && spec.unschedulable != Some(true)
                && node.metadata.deletion_timestamp.is_none(),
            unready_since,
        })
    }

    /// Going from False to Unknown is not a fresh start.
    fn inherit(&mut self, previous: &Self) {
        self.unready_since =
            self.unready_since.map(|since| previous.unready_since.unwrap_or(since));
    }
}

impl Node {
    pub fn label(&self, key: &str) -> Option<&str> {
        self.labels.get(key).map(String::as_str)
    }

    pub fn capacity(&self, id: ResourceId) -> u64 {
        if resource::is_port(id) { 1 } else { self.allocatable.get(id) }
    }

    /// All that is worked out once for many passes.
    pub fn makeup(&self) -> impl PartialEq {
        (&self.labels, &self.taints, &self.allocatable, &self.cleared)
    }

    /// Kubelets give a node's name as its UID, and `kubectl describe` looks for that.
    pub fn reference(&self) -> ObjectReference {
        ObjectReference {
            api_version: Some("v1".into()),
            kind: Some("Node".into()),
            name: Some(self.name.clone()),
            uid: Some(self.name.clone()),
            ..Default::default()
        }
    }
}

#[derive(Debug)]
pub struct NodeClass {
    pub version: Version,
    pub reference: ObjectReference,
    pub selector: Selector,
    pub spec: NodeClassSpec,
    pub status: Option<NodeClassStatus>,
}

impl View for NodeClass {
    type Object = DeserializeGuard<berth_crds::NodeClass>;

    fn of(class: Self::Object) -> Option<Self> {
        let class = readable(class)?;
        Some(Self {
            reference: class.object_ref(&()),
            version: Version::of(class.metadata)?,
            selector: class.spec.node_selector.clone().unwrap_or_default().try_into().ok()?,
            spec: class.spec,
            status: class.status,
        })
    }
}
