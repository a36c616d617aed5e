//! Demand for more nodes, and the ProvisioningRequests that publish it.

use std::{collections::BTreeMap, time::Duration};

use berth_crds::labels;
use k8s_openapi::{
    api::core::v1::{ObjectReference, PodSpec},
    apimachinery::pkg::apis::meta::v1::Condition,
    jiff::Timestamp,
};
use kube::{CustomResource, ResourceExt};
use serde::{Deserialize, Serialize};

use super::{Key, View};

/// On a request, the id of the job that it is for.
pub const JOB_ANNOTATION: &str = "berth.dev/ordered-for";

/// How long a request that has failed or lapsed stands before another replaces it.
const RENEWAL: Duration = Duration::from_mins(1);

/// The whole demand of one gang.
#[derive(Debug)]
pub struct Order {
    /// The namespace, and a digest of all that the demand follows from.
    pub key: Key,
    pub job: String,
    pub owner: ObjectReference,
    pub class: String,
    pub autoscaling: berth_crds::node_class::Autoscaling,
    pub pod_sets: Vec<(PodSpec, u32)>,
}

/// The part of Cluster Autoscaler's API that Berth uses.
#[derive(CustomResource, Clone, Debug, Serialize, Deserialize)]
#[kube(
    group = "autoscaling.x-k8s.io",
    version = "v1",
    kind = "ProvisioningRequest",
    namespaced,
    status = "RequestStatus",
    schema = "disabled"
)]
#[serde(rename_all = "camelCase")]
pub struct RequestSpec {
    pub provisioning_class_name: String,
    pub pod_sets: Vec<PodSet>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PodSet {
    pub pod_template_ref: ObjectReference,
    pub count: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RequestStatus {
    #[serde(default)]
    conditions: Vec<Condition>,
}

/// A ProvisioningRequest of Berth's.
#[derive(Debug)]
pub struct Request {
    pub key: Key,
    pub uid: String,
    pub order: Key,
    pub job: Key,
    /// Set once the autoscaler has done all that it will for it.
    pub renew_at: Option<Timestamp>,
}

impl View for Request {
    type Object = ProvisioningRequest;
    const IS_OPTIONAL: bool = true;

    fn of(request: ProvisioningRequest) -> Option<Self> {
        let key = Key::by_name(&request.metadata);
        let mut conditions = request.status.iter().flat_map(|it| &it.conditions);
        let end = conditions
            .find(|it| it.status == "True" && matches!(&*it.type_, "Failed" | "BookingExpired"));
        Some(Self {
            uid: request.uid()?,
            order: Key::new(&key.namespace, request.labels().get(labels::ORDER)?),
            job: Key::new(&key.namespace, request.annotations().get(JOB_ANNOTATION)?),
            renew_at: end.and_then(|it| it.last_transition_time.0.checked_add(RENEWAL).ok()),
            key,
        })
    }
}
