//! The Reservation kind.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    HostList, Walltime,
    schema::{self, field_rule},
};

/// As a Reservation's `nodes`: every node of the cluster. No node can have this name.
const ALL_NODES: &str = "ALL";

/// Which nodes are set aside, when, and for whom.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "Reservation",
    status = "ReservationStatus",
    category = "berth",
    doc = "A Reservation sets nodes aside for a time, for some namespaces or for maintenance.",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Start", type_ = "string", json_path = ".status.start"),
    printcolumn(name = "End", type_ = "string", json_path = ".status.end"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"),
    printcolumn(name = "Conflict", type_ = "string", json_path = ".status.conflicts[0].reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules()))]
pub struct ReservationSpec {
    /// The nodes by name, as a host list such as n[1-16], or ALL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<HostList>,

    /// Instead of `nodes`: the nodes of this NodeClass, or `count` of them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object_name")]
    pub node_class: Option<String>,

    /// How many nodes Berth chooses, from `nodeClass` or else from all.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 100_000))]
    pub count: Option<u32>,

    /// When the first window opens, such as 2027-03-01T08:00:00+01:00.
    pub start: Time,

    /// When the first window closes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,

    /// Instead of `end`: how long a window lasts, such as 4h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<Walltime>,

    /// Makes the window recur.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repeat: Option<Repeat>,

    /// The namespaces whose jobs may run in it, by naming it in `placement.reservation`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::object_names")]
    pub namespaces: Vec<String>,

    /// Instead of `namespaces`: no job may run in it. It prevails over any other Reservation.
    #[serde(default)]
    pub maintenance: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Repeat {
    /// From the start of one window to that of the next, such as 1d or 7d.
    pub every: Walltime,

    /// No window opens after this time. Left out: for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,

    /// A period of whole days keeps to the clock of this zone, such as Europe/Berlin, through
    /// daylight saving time. Left out: UTC.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub time_zone: Option<String>,
}

/// The nodes that are set aside, and what stands in the way.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ReservationStatus {
    /// Scheduled before a window, Active within one, and Ended after the last. One that is
    /// Invalid reserves nothing.
    pub phase: ReservationPhase,

    /// When the current or next window opens.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start: Option<Time>,

    /// When it closes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub end: Option<Time>,

    /// The nodes that it has, as a host list.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub nodes: String,

    /// What keeps it from having all that it asks for. Berth stops no job for a Reservation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<Conflict>,

    /// The generation of the spec that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ReservationPhase {
    Scheduled,
    Active,
    Ended,
    Invalid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Conflict {
    pub reason: ConflictReason,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ConflictReason {
    Invalid,
    NodesMissing,
    NodesUnavailable,
    RunningJobs,
    Overlap,
}

impl ReservationSpec {
    /// Its host list, unless that stands for every node.
    pub fn named_nodes(&self) -> Option<&HostList> {
        self.nodes.as_ref().filter(|list| list.as_str().trim() != ALL_NODES)
    }
}

fn rules() -> Vec<Value> {
    vec![
        field_rule(
            "nodes",
            "has(self.nodes) != (has(self.nodeClass) || has(self.count))",
            "either name the nodes (or ALL), or give a nodeClass, a count or both",
        ),
        field_rule("end", "has(self.end) != has(self.duration)", "set either end or duration"),
        field_rule("end", "!has(self.end) || self.end > self.start", "must be later than start"),
        field_rule(
            "repeat",
            "!has(self.repeat) || !has(self.repeat.until) || self.repeat.until >= self.start",
            "until must not be earlier than start",
        ),
        field_rule(
            "namespaces",
            "self.maintenance != (has(self.namespaces) && size(self.namespaces) > 0)",
            "either list the namespaces that may use it, or set maintenance: true",
        ),
    ]
}
