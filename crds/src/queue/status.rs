//! What Berth reports about a Queue. Anyone may read it, so it names no job or namespace.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// The queue's jobs, and what is wrong with it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueStatus {
    /// Open, or else Closed (not accepting), Stopped (not starting) and Faulty (see `problems`).
    pub state: String,

    /// The jobs that were submitted to it and wait. Each index of an array is one.
    pub waiting_jobs: u64,

    /// The jobs that run in it, or that it has routed.
    pub running_jobs: u64,

    /// What they hold.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub used: BTreeMap<String, String>,

    /// When the longest wait began, of the jobs that wait their turn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting_since: Option<Time>,

    /// Cycles, limits that no job can meet, and the names of Queues and NodeClasses that do not exist.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub problems: Vec<String>,

    /// When it stopped accepting jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub closed_at: Option<Time>,

    /// The generation of the spec that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
