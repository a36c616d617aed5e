//! The Queue kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Delay, Walltime, schema};

/// The queue of a job that names none.
pub const DEFAULT: &str = "default";

/// Earlier promises idle more nodes, and slow the average job: see docs/performance.md.
const DEFAULT_RESERVE_AFTER: Delay = Delay::from_seconds(72 * 3600);

/// Where a queue's jobs may run, for how long and how soon.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "Queue",
    category = "berth",
    doc = "A Queue says where its HpcJobs may run, and for how long.",
    printcolumn(name = "Node Classes", type_ = "string", json_path = ".spec.nodeClasses"),
    printcolumn(
        name = "Default Walltime",
        type_ = "string",
        json_path = ".spec.defaults.walltime"
    ),
    printcolumn(name = "Max Walltime", type_ = "string", json_path = ".spec.perJob.maxWalltime"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// The NodeClasses whose nodes this queue uses. Left out: every node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::object_names")]
    pub node_classes: Vec<String>,

    /// The jobs of a queue with a higher priority go first.
    #[serde(default)]
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub priority: i32,

    /// The highest `priority` that a job may have.
    #[serde(default)]
    #[schemars(range(max = 1_000_000))]
    pub max_priority: u32,

    /// A job that has waited this long is promised a start. With 0s, every waiting job is.
    /// Left out: 72h.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserve_after: Option<Delay>,

    /// What a job gets when it does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,

    /// Limits on each job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_job: Option<PerJob>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Defaults {
    /// The walltime of a job that sets none. `perJob.maxWalltime` caps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<Walltime>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PerJob {
    /// The longest walltime that a job may ask for, and the default if there is no other.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_walltime: Option<Walltime>,
}

impl QueueSpec {
    pub fn reserve_after(&self) -> Delay {
        self.reserve_after.unwrap_or(DEFAULT_RESERVE_AFTER)
    }

    pub fn max_walltime(&self) -> Option<Walltime> {
        self.per_job.as_ref()?.max_walltime
    }

    /// The walltime of a job that sets none.
    pub fn default_walltime(&self) -> Option<Walltime> {
        let default = self.defaults.as_ref().and_then(|defaults| defaults.walltime);
        default.into_iter().chain(self.max_walltime()).min()
    }
}
