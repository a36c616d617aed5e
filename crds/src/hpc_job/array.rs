//! One object that stands for many like gangs.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::HpcJobStatus;
use crate::{IndexList, Indices, schema};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Array {
    /// Indices from 0 to 1000000, such as 0-999 or 1-100:2,200. Each gang finds its own in
    /// BERTH_ARRAY_INDEX, and has its own walltime and retries.
    pub indices: IndexList,

    /// The most indices under way at once. It can be changed at any time. Left out: as many as fit.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub parallelism: Option<u32>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct ArrayStatus {
    /// The indices that have ended, over all, such as 40/1000.
    pub progress: String,

    pub waiting: u32,
    pub running: u32,
    pub succeeded: u32,
    pub failed: u32,

    /// The indices that have failed for good. A very long list is cut short.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failed_indices: String,

    /// How the last attempt to go wrong did so.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_failure: Option<String>,

    /// All indices that have succeeded: a list or, if that would be long, a Roaring bitmap.
    #[serde(skip_serializing_if = "Indices::is_empty")]
    pub succeeded_set: Indices,

    /// All that have failed, in the same way.
    #[serde(skip_serializing_if = "Indices::is_empty")]
    pub failed_set: Indices,

    /// The indices that have started and not ended, grouped by their state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub active: Vec<Cohort>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Cohort {
    /// What they have in common, as in the status of a job.
    #[schemars(schema_with = "schema::nested")]
    pub state: HpcJobStatus,

    /// The seconds from each one's start to its `maxDeadline`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_walltime: Option<u32>,

    /// For each: INDEX@TIMES=NODE*TASKS,NODE*TASKS. The times are startedAt, resumedAt, notBefore,
    /// stoppingSince, preemptedAt and the end of that notice, in seconds since 1970 and between
    /// commas. A node with 0 tasks is avoided.
    pub members: String,
}
