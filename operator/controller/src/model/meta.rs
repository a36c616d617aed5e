//! Reads an object's metadata without `managedFields`, which is up to half of a pod.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference, Time};
use serde::{Deserialize, Deserializer};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Lean {
    name: Option<String>,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    generation: Option<i64>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    owner_references: Option<Vec<OwnerReference>>,
    finalizers: Option<Vec<String>>,
}

pub fn lean<'de, D: Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    let it = Lean::deserialize(from)?;
    Ok(ObjectMeta {
        name: it.name,
        namespace: it.namespace,
        uid: it.uid,
        resource_version: it.resource_version,
        generation: it.generation,
        creation_timestamp: it.creation_timestamp,
        deletion_timestamp: it.deletion_timestamp,
        deletion_grace_period_seconds: it.deletion_grace_period_seconds,
        labels: it.labels,
        annotations: it.annotations,
        owner_references: it.owner_references,
        finalizers: it.finalizers,
        ..ObjectMeta::default()
    })
}
