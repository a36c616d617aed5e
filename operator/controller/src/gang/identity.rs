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
    pub(super) array_index: Option<u32>,
    pub(super) attempt: u32,
    prefix: String,
}

impl Identity {
    pub fn of(LiveJob { job, status, .. }: LiveJob) -> Self {
        Self::new(&job.name, job.key.uid(), job.index, status.attempts)
    }

    pub(super) fn new(name: &str, uid: &str, array_index: Option<u32>, attempt: u32) -> Self {
        let prefix = names::prefix(name, uid, array_index);
        Self { name: name.into(), uid: uid.into(), array_index, attempt, prefix }
    }

    /// A name for the Secret of the attempt after this one.
    pub fn next_key_secret(&self) -> String {
        names::key_secret(&self.prefix, self.attempt + 1)
    }

    /// The metadata of anything that the attempt owns.
    pub fn metadata(&self, name: String) -> ObjectMeta {
        let labels = [
            (labels::JOB, names::label(&self.name)),
            (labels::JOB_UID, self.uid.clone()),
            (labels::ATTEMPT, self.attempt.to_string()),
        ];
        let array_index = self.array_index.map(|index| (labels::ARRAY_INDEX, index.to_string()));
        let labels = labels.into_iter().chain(array_index);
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
            labels: Some(labels.map(|(key, value)| (key.into(), value)).collect()),
            owner_references: Some(vec![owner]),
            ..Default::default()
        }
    }

    pub fn pod_name(&self, index: u32) -> String {
        names::pod(&self.prefix, self.attempt, index)
    }
}
