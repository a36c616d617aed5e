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

/// How long the autoscaler may say that it cannot provide the nodes.
const PATIENCE: Duration = Duration::from_mins(10);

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
    /// It did provide the nodes, though others may have taken them.
    pub was_met: bool,
}

impl View for Request {
    type Object = ProvisioningRequest;
    const IS_OPTIONAL: bool = true;

    fn of(request: ProvisioningRequest) -> Option<Self> {
        let key = Key::by_name(&request.metadata);
        let since = |kind: &str, status: &str| {
            let mut conditions = request.status.iter().flat_map(|it| &it.conditions);
            Some(
                conditions
                    .find(|it| it.type_ == kind && it.status == status)?
                    .last_transition_time
                    .0,
            )
        };
        let ends = [
            ("Failed", "True", RENEWAL),
            ("BookingExpired", "True", RENEWAL),
            ("Provisioned", "False", PATIENCE),
        ];
        let ends = ends
            .into_iter()
            .filter_map(|(kind, status, wait)| since(kind, status)?.checked_add(wait).ok());
        Some(Self {
            uid: request.uid()?,
            order: Key::new(&key.namespace, request.labels().get(labels::ORDER)?),
            job: Key::new(&key.namespace, request.annotations().get(JOB_ANNOTATION)?),
            renew_at: ends.min(),
            was_met: since("Provisioned", "True").is_some(),
            key,
        })
    }
}
