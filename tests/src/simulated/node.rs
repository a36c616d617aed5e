//! The description of a simulated node.

use std::collections::BTreeMap;

use anyhow::Result;
use k8s_openapi::api::core::v1::{Node, Taint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

/// A Linux node with 4 cores, 16 GiB and room for 110 pods, until told otherwise.
#[derive(Clone, Debug)]
pub struct SimulatedNode {
    pub(super) name: String,
    pub(super) taints: Vec<Taint>,
    allocatable: BTreeMap<String, String>,
    labels: BTreeMap<String, String>,
}

impl SimulatedNode {
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        let bare = Self {
            name: name.clone(),
            taints: Vec::new(),
            allocatable: BTreeMap::new(),
            labels: BTreeMap::new(),
        };
        bare.label("kubernetes.io/hostname", &name)
            .label("kubernetes.io/os", "linux")
            .allocatable("cpu", 4)
            .allocatable("memory", "16Gi")
            .allocatable("ephemeral-storage", "100Gi")
            .allocatable("pods", 110)
    }

    pub fn allocatable(mut self, resource: &str, quantity: impl ToString) -> Self {
        self.allocatable.insert(resource.to_owned(), quantity.to_string());
        self
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.insert(key.to_owned(), value.to_owned());
        self
    }

    pub fn taint(mut self, key: &str, value: &str, effect: &str) -> Self {
        self.taints.push(Taint {
            key: key.to_owned(),
            value: Some(value.to_owned()),
            effect: effect.to_owned(),
            time_added: None,
        });
        self
    }

    pub(super) fn manifest(&self) -> Result<Node> {
        Ok(serde_json::from_value(json!({
            "metadata": {"name": self.name, "labels": self.labels},
            "spec": {"taints": self.taints},
            "status": {
                "capacity": self.allocatable,
                "allocatable": self.allocatable,
                "conditions": [readiness(true)],
            },
        }))?)
    }
}

pub(super) fn readiness(ready: bool) -> Value {
    let (status, reason) =
        if ready { ("True", "KubeletReady") } else { ("False", "KubeletNotReady") };
    let now = Time(Timestamp::now());
    json!({
        "type": "Ready",
        "status": status,
        "reason": reason,
        "lastHeartbeatTime": now,
        "lastTransitionTime": now,
    })
}
