//! Limits on one job, and on several together.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Walltime,
    quantity::{self, ResourceList},
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PerJob {
    /// The least that a job must ask for, over all its tasks.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantity::list_schema")]
    pub min: ResourceList,

    /// The most that a job may ask for, over all its tasks.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantity::list_schema")]
    pub max: ResourceList,

    /// The longest walltime that a job may ask for, and the default if there is no other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_walltime: Option<Walltime>,

    /// The most nodes that a job may span.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub max_nodes: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Caps {
    /// The most jobs that run at once. Each index of an array is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000_000))]
    pub running_jobs: Option<u32>,

    /// The most that their pods request together.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantity::list_schema")]
    pub max: ResourceList,
}
