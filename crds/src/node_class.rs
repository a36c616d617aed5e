//! The NodeClass kind.

mod status;

use std::collections::BTreeMap;

use k8s_openapi::{api::core::v1::Toleration, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

pub use self::status::{NodeClassStatus, Overlap, Suspect, SuspectState};
use crate::{
    Delay, Percent, Walltime,
    schema::{self, Borrowed, rule},
};

/// The nodes of a class, what pods need to run on them, and how they are filled.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "NodeClass",
    plural = "nodeclasses",
    status = "NodeClassStatus",
    category = "berth",
    doc = "A NodeClass names a set of nodes, for Queues and HpcJobs to choose from.",
    printcolumn(name = "Nodes", type_ = "integer", json_path = ".status.nodes"),
    printcolumn(name = "Ready", type_ = "integer", json_path = ".status.readyNodes"),
    printcolumn(name = "Cores", type_ = "string", json_path = ".status.capacity.cpu"),
    printcolumn(name = "Used", type_ = "string", json_path = ".status.used.cpu"),
    printcolumn(name = "Stranded", type_ = "integer", json_path = ".status.strandedCores"),
    printcolumn(name = "Suspects", type_ = "string", json_path = ".status.suspectNodes"),
    printcolumn(name = "Weight", type_ = "integer", json_path = ".spec.weight", priority = "1"),
    printcolumn(
        name = "Labels",
        type_ = "string",
        json_path = ".spec.nodeSelector.matchLabels",
        priority = "1"
    ),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct NodeClassSpec {
    /// Selects the nodes by their labels. Left out: every node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::selector")]
    pub node_selector: Option<LabelSelector>,

    /// Given to the pods that Berth places on these nodes, so that the nodes can be tainted
    /// against all others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "tolerations_schema")]
    pub tolerations: Vec<Toleration>,

    /// Nodes of a lower weight fill first. Left out, it is 0. Among equal weights, a job takes the
    /// least scarce nodes that suit it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub weight: Option<i32>,

    /// Limits the jobs that come here only because the nodes of their first choice are full.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spill: Option<Spill>,

    /// What these nodes have, for jobs to ask for in `placement.features`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::words")]
    pub features: Vec<String>,

    /// The node labels that tell the network's domains apart, widest level first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 16),
        extend("x-kubernetes-validations" = [rule(
            "self.all(a, self.exists_one(b, a.name == b.name))",
            "give each level a name of its own",
        )])
    )]
    pub topology: Vec<TopologyLevel>,

    /// What a job's charge on these nodes is multiplied by. Left out: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub charge_rate: Option<f64>,

    /// How nodes on which jobs run several times longer than elsewhere are avoided.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slow_nodes: Option<SlowNodes>,

    /// If set, a gang that lacks capacity asks for more of these nodes with a ProvisioningRequest.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub autoscaling: Option<Autoscaling>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Autoscaling {
    /// How the autoscaler is to provide the nodes. Left out:
    /// best-effort-atomic-scale-up.autoscaling.x-k8s.io.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object_name")]
    pub provisioning_class_name: Option<String>,

    /// Passed to the autoscaler as the request's parameters.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 100, "additionalProperties" = {"type": "string", "maxLength": 255}))]
    pub parameters: BTreeMap<String, String>,
}

impl Autoscaling {
    pub fn provisioning_class(&self) -> &str {
        let named = self.provisioning_class_name.as_deref();
        named.unwrap_or("best-effort-atomic-scale-up.autoscaling.x-k8s.io")
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Spill {
    /// The share of the class's cores that such jobs may hold together, such as 25%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_share: Option<Percent>,

    /// The longest walltime that such a job may have.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_walltime: Option<Walltime>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopologyLevel {
    /// What jobs call this level in `placement.topology.within`, such as rack.
    #[schemars(schema_with = "schema::word")]
    pub name: String,

    /// The node label whose value names a node's domain.
    #[schemars(
        length(max = 317),
        extend("x-kubernetes-validations" = [rule(
            "!format.qualifiedName().validate(self).hasValue()",
            "must be a label's key, such as example.com/rack",
        )])
    )]
    pub label: String,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SlowNodes {
    /// With false, no node of the class becomes suspect. Left out: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detect: Option<bool>,

    /// The share of the class's nodes that may be suspect for everyone, though above 0% one node
    /// always may. Left out: 20%.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_share: Option<Percent>,

    /// For how long a suspect is avoided before it gets work again. Left out: 12h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub probation_after: Option<Walltime>,
}

impl SlowNodes {
    pub fn max_share(self) -> Percent {
        self.max_share.unwrap_or(Percent(20))
    }

    pub fn probation_after(self) -> Delay {
        Delay::from_seconds(self.probation_after.map_or(12 * 3600, Walltime::seconds))
    }
}

/// As strict as a pod's validation, or one bad class would fail every job placed on it.
fn tolerations_schema(generator: &mut SchemaGenerator) -> Schema {
    Borrowed::of::<Vec<Toleration>>(generator)
        .set("", "maxItems", 64)
        .set("[].key", "maxLength", 317)
        .set("[].value", "maxLength", 63)
        .set("[].operator", "enum", ["Equal", "Exists"])
        .set("[].effect", "enum", ["NoSchedule", "PreferNoSchedule", "NoExecute"])
        .require(
            "[].key",
            "!format.qualifiedName().validate(self).hasValue()",
            "must be a taint's key, such as example.com/hpc",
        )
        .require(
            "[].value",
            "!format.labelValue().validate(self).hasValue()",
            "must be a taint's value: use letters, digits, '-', '_' and '.'",
        )
        .require(
            "[]",
            "self.?operator.orValue('Equal') == 'Equal' ? has(self.key) : self.?value.orValue('') == ''",
            "give a key and its value, or operator: Exists and no value",
        )
        .require(
            "[]",
            "!has(self.tolerationSeconds) || self.?effect.orValue('') == 'NoExecute'",
            "tolerationSeconds needs effect: NoExecute",
        )
        .finish()
}
