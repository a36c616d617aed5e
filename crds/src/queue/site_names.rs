//! The names that a site gave to things in the batch system that it had before.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SiteNames {
    /// Grid Engine's parallel environments, by name. With `{}`, the slots may be on any nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub parallel_environments: BTreeMap<String, ParallelEnvironment>,

    /// Custom resources by name, as in the `-l` of PBS and Grid Engine and in Slurm's `--gres`.
    /// Unless it is listed here, `gpu` means nvidia.com/gpu.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 256))]
    pub resources: BTreeMap<String, Meaning>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = [crate::schema::rule(
    "!(self.?oneNode.orValue(false) && has(self.slotsPerNode))",
    "set either oneNode or slotsPerNode",
)]))]
pub struct ParallelEnvironment {
    /// All slots are on one node.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub one_node: bool,

    /// Each node has this many slots.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub slots_per_node: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Meaning {
    /// A Feature of a NodeClass, a Resource of a pod, a License, or Nothing, which draws a warning.
    pub means: MeaningKind,

    /// Berth's name for it, such as amd.com/gpu or memory. Left out: the same name. A Feature with
    /// a value, as in model=rome, is named by that value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253))]
    pub name: Option<String>,

    /// The amount is for each task or slot. Otherwise a Resource is for each node or chunk, and a
    /// License for the job.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub per_task: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum MeaningKind {
    Feature,
    Resource,
    License,
    Nothing,
}
