//! Where a job may run.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Delay, HostList, schema};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// Of the queue's nodes, use only those in one of these NodeClasses. An MPI job stays in one
    /// class unless it lists several.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::object_names")]
    pub node_classes: Vec<String>,

    /// Use only nodes whose NodeClasses list all of these features.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::words")]
    pub features: Vec<String>,

    /// Use only nodes from this host list, such as bc[130-145].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub include: Option<HostList>,

    /// Use no node of this host list.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclude: Option<HostList>,

    /// Share no node with another job or pod, apart from DaemonSets and static pods. The job may
    /// then use all of a node's memory.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub exclusive: bool,

    /// The most nodes to spread over.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_nodes: Option<u32>,

    /// Wait for the fewest nodes that could hold the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub compact: bool,

    /// Wait for nodes that are close together. Without this, the job gets the closest that are free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology: Option<Topology>,

    /// Run on the nodes of this Reservation, within one of its windows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object_name")]
    pub reservation: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Topology {
    /// A level of the NodeClass's topology, such as rack. All the job's nodes are in one of its
    /// domains.
    #[schemars(schema_with = "schema::word")]
    pub within: String,

    /// Each time that the job has waited this long, the next wider level will do. Left out: never.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relax_after: Option<Delay>,
}
