//! What Berth reports about a NodeClass. Anyone may read it, so it names no job or namespace.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The class's nodes, and how they are used.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct NodeClassStatus {
    /// How many nodes the selector matches.
    pub nodes: u32,

    /// How many of them take new work.
    pub ready_nodes: u32,

    /// The nodes as a host list. A very long list is cut short.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node_names: String,

    /// What the nodes offer to pods, in all.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub capacity: BTreeMap<String, String>,

    /// What pods have requested of that, whoever placed them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub used: BTreeMap<String, String>,

    /// Free cores whose part of their node's memory is taken by other work.
    pub stranded_cores: u32,

    /// The other classes that some of these nodes are in.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub overlaps: Vec<Overlap>,

    /// The nodes that lack a label of `spec.topology`, as a host list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unlabelled_nodes: Option<String>,

    /// The nodes that some or all jobs avoid as slow, as a host list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspect_nodes: Option<String>,

    /// The evidence against those nodes, and against those on probation.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub suspects: Vec<Suspect>,

    /// The generation of the spec that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Overlap {
    pub node_class: String,

    /// How many nodes are in both.
    pub nodes: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Suspect {
    pub node: String,

    /// AvoidedByAll, AvoidedByWitnesses (the users whose jobs were slow there) or Probation.
    pub state: SuspectState,

    /// How many users' jobs were slow there.
    pub users: u32,

    /// How many of their runs in a row.
    pub slow_runs: u32,

    /// When this state ends, unless there is new evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,

    /// The evidence, in a sentence.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SuspectState {
    AvoidedByAll,
    AvoidedByWitnesses,
    Probation,
}
