//! The Queue kind.

mod limits;
mod site_names;
mod status;

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::{api::resource::Quantity, apis::meta::v1::LabelSelector};
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::{
    limits::{Caps, PerJob},
    site_names::{Meaning, MeaningKind, ParallelEnvironment, SiteNames},
    status::QueueStatus,
};
use crate::{
    Delay, Walltime,
    hpc_job::Template,
    quantity::{self, ResourceList},
    schema,
};

/// The queue of a job that names none.
pub const DEFAULT: &str = "default";

/// Where a queue's jobs may run, for how long and how soon.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "Queue",
    status = "QueueStatus",
    category = "berth",
    doc = "A Queue says where its HpcJobs may run, and within what limits.",
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingJobs"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.runningJobs"),
    printcolumn(name = "Cores", type_ = "string", json_path = ".status.used.cpu"),
    printcolumn(name = "Longest Wait", type_ = "date", json_path = ".status.waitingSince"),
    printcolumn(name = "Max Walltime", type_ = "string", json_path = ".spec.perJob.maxWalltime"),
    printcolumn(name = "Priority", type_ = "integer", json_path = ".spec.priority"),
    printcolumn(name = "State", type_ = "string", json_path = ".status.state"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(
        name = "Node Classes",
        type_ = "string",
        json_path = ".spec.nodeClasses",
        priority = "1"
    ),
    printcolumn(name = "Routes To", type_ = "string", json_path = ".spec.routeTo", priority = "1"),
    printcolumn(
        name = "Problems",
        type_ = "string",
        json_path = ".status.problems",
        priority = "1"
    )
)]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// The NodeClasses whose nodes this queue uses. Left out: every node.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::object_names")]
    pub node_classes: Vec<String>,

    /// Makes this a routing queue. A job stays eligible for each of these Queues that admits it,
    /// and runs in the one where it can start first. This queue's own limits span them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "schema::object_names")]
    pub route_to: Vec<String>,

    /// Selects the namespaces whose jobs it admits, by their labels. Left out: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::selector")]
    pub namespace_selector: Option<LabelSelector>,

    /// Admits only jobs with a `user` that the chart's admission policy has checked.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub require_user: bool,

    /// With false, jobs that are submitted from then on are refused. Left out: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub accepting: Option<bool>,

    /// With false, its waiting jobs are held. Left out: true.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub starting: Option<bool>,

    /// The jobs of a queue with a higher priority go first.
    #[serde(default)]
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub priority: i32,

    /// The highest `priority` that a job may have.
    #[serde(default)]
    #[schemars(range(max = 1_000_000))]
    pub max_priority: u32,

    /// A job that has waited this long is promised a start. With 0s, every waiting job is.
    /// Left out: 72h, unless the queue is preemptible or fair share has others go first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reserve_after: Option<Delay>,

    /// Lets the jobs of queues with a higher priority stop this queue's, which are then requeued.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptible: Option<Preemptible>,

    /// What a job gets when it does not say.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub defaults: Option<Defaults>,

    /// What the site's own names mean in the job scripts that `berth submit` sends here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_names: Option<SiteNames>,

    /// What memory and devices cost. A job is charged on each node for the largest of its cores,
    /// its memory in cores and its devices in cores.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Tariff>,

    /// Limits on each job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_job: Option<PerJob>,

    /// What each user's running jobs may hold together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_user: Option<Caps>,

    /// What all its running jobs may hold together.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantity::list_schema")]
    pub quota: ResourceList,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Defaults {
    /// The walltime of a job that sets none. `perJob.maxWalltime` caps it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<Walltime>,

    /// The memory for each core of a job that asks for none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity::memory_schema")]
    pub memory_per_cpu: Option<Quantity>,

    /// The image of a job that names none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub image: Option<String>,

    /// Shell commands to run before each job's `script`, and in its shell, such as those that
    /// define `module`. To stop the job, exit with an error.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16_384))]
    pub prologue: Option<String>,

    /// A pod template, as in an HpcJob. The job's own is merged over it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Tariff {
    /// The memory that costs as much as a core. Left out, memory is free.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity::memory_schema")]
    pub memory_per_cpu: Option<Quantity>,

    /// The cores that one device costs as much as, such as nvidia.com/gpu: 8. Others are free.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "weights_schema")]
    pub weights: BTreeMap<String, f64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Preemptible {
    /// The most time that a job gets between its `signal` and SIGTERM. Left out: 5m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_notice: Option<Delay>,
}

impl Preemptible {
    pub fn max_notice(self) -> Delay {
        self.max_notice.unwrap_or(Delay::from_seconds(5 * 60))
    }
}

fn weights_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({
        "type": "object",
        "maxProperties": 32,
        "additionalProperties": {"type": "number", "minimum": 0, "maximum": 1_000_000},
        "x-kubernetes-validations": [schema::rule(
            "self.all(name, name.contains('/'))",
            "a device is an extended resource with its domain, such as nvidia.com/gpu",
        )],
    })
}
