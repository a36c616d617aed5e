//! What marks an object as belonging to an attempt.

use berth_crds::{HpcJob, labels};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::{Resource, api::ObjectMeta};

use super::names;
use crate::model::job::LiveJob;

/// One attempt of one job.
#[derive(Clone, Debug)]
pub struct Identity {
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) attempt: u32,
}

impl Identity {
    pub fn of(LiveJob { job, status, .. }: LiveJob) -> Self {
        Self { name: job.name.clone(), uid: job.key.id.clone(), attempt: status.attempts }
    }

    /// The metadata of anything that the attempt owns.
    pub fn metadata(&self, name: String) -> ObjectMeta {
        let labels = [
            (labels::JOB, names::label(&self.name)),
            (labels::JOB_UID, self.uid.clone()),
            (labels::ATTEMPT, self.attempt.to_string()),
        ];
        // No blockOwnerDeletion: setting it takes a right to update the job's finalizers.
        let owner = OwnerReference {
            api_version: HpcJob::api_version(&()).into(),
            kind: HpcJob::kind(&()).into(),
            name: self.name.clone(),
            uid: self.uid.clone(),
            controller: Some(true),
            block_owner_deletion: None,
        };
        ObjectMeta {
            name: Some(name),
            labels: Some(labels.map(|(key, value)| (key.into(), value)).into()),
            owner_references: Some(vec![owner]),
            ..Default::default()
        }
    }

    pub fn pod_name(&self, index: u32) -> String {
        names::pod(&self.name, &self.uid, self.attempt, index)
    }
}
