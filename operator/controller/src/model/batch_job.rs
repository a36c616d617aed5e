//! The Jobs whose pods are guests.

use berth_crds::labels;
use k8s_openapi::api::batch::v1 as batch;
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

use super::{Key, View, guest::Declared};

/// A `batch/v1` Job whose pods are guests.
#[derive(Debug, PartialEq)]
pub struct BatchJob {
    pub declared: Declared,
    /// How many pods it runs at once.
    pub width: u32,
    /// Some of its work is done, so no full set of pods need ever come again.
    pub has_progressed: bool,
}

/// Only what Berth reads. Anyone can store a Job with a time that cannot be parsed, and one such
/// object would fail every list.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = batch::Job)]
pub struct RawBatchJob {
    #[serde(deserialize_with = "super::meta::lean")]
    metadata: ObjectMeta,
    spec: BatchSpec,
    #[serde(default)]
    status: BatchStatus,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BatchSpec {
    parallelism: Option<i32>,
    completions: Option<i32>,
    active_deadline_seconds: Option<i64>,
    template: BatchTemplate,
}

#[derive(Clone, Debug, Deserialize)]
struct BatchTemplate {
    spec: SchedulerChoice,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SchedulerChoice {
    scheduler_name: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BatchStatus {
    succeeded: Option<i32>,
    failed_indexes: Option<String>,
}

impl View for BatchJob {
    type Object = RawBatchJob;

    fn key(meta: &ObjectMeta) -> Key {
        super::job::Job::key(meta)
    }

    fn of(RawBatchJob { metadata, spec, status }: RawBatchJob) -> Option<Self> {
        spec.template.spec.scheduler_name.filter(|name| name == labels::SCHEDULER)?;
        let width = spec.parallelism.unwrap_or(1).min(spec.completions.unwrap_or(i32::MAX));
        Some(Self {
            declared: Declared::of(&metadata, spec.active_deadline_seconds),
            width: width.unsigned_abs().max(1),
            has_progressed: status.succeeded > Some(0)
                || status.failed_indexes.is_some_and(|it| !it.is_empty()),
        })
    }
}
