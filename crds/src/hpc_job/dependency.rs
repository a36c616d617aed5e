//! Jobs that wait for others.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Indices;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    /// The name of an HpcJob. It may be applied later.
    #[schemars(length(max = 253), regex(pattern = "^[a-z0-9]([-.a-z0-9]*[a-z0-9])?$"))]
    pub job: String,

    /// Finished means Succeeded, Failed or Cancelled.
    #[serde(default)]
    pub outcome: Outcome,

    /// Between two arrays: each index waits only for the same index of the other.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub each_index: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Outcome {
    #[default]
    Succeeded,
    Failed,
    Finished,
    Started,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Met {
    pub job: String,
    pub outcome: Outcome,

    /// With `eachIndex`, the indices for which it is met.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub indices: Option<Indices>,
}
