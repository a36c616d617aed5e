//! The License kind.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How many there are.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "License",
    status = "LicenseStatus",
    category = "berth",
    doc = "A License is a cluster-wide count that HpcJobs draw on while they run.",
    printcolumn(name = "Count", type_ = "integer", json_path = ".spec.count"),
    printcolumn(name = "Used", type_ = "integer", json_path = ".status.used"),
    printcolumn(name = "Waiting", type_ = "integer", json_path = ".status.waitingJobs"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct LicenseSpec {
    /// How many all running jobs may hold together. Lowering it stops no job.
    #[schemars(range(max = 1_000_000_000))]
    pub count: u32,
}

/// Who wants them. Anyone may read this, so it names no job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct LicenseStatus {
    /// How many running jobs hold.
    pub used: u64,

    /// The waiting jobs that need some.
    pub waiting_jobs: u64,

    /// The generation of the spec that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}
