//! ProvisioningRequests and their PodTemplates.

use berth_crds::labels;
use k8s_openapi::{
    api::core::v1::{ObjectReference, PodTemplate, PodTemplateSpec},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};
use kube::{
    Resource,
    api::{DeleteParams, ObjectMeta, PostParams},
};

use super::{Error, Executor, Lane, unless_gone};
use crate::model::{
    Key,
    order::{JOB_ANNOTATION, Order, PodSet, ProvisioningRequest, Request, RequestSpec},
};

impl Executor {
    /// Each gets a new name, as the templates of the last may be waiting to be collected.
    pub async fn place_order(&self, order: &Order) -> Result<ProvisioningRequest, Error> {
        let (namespace, name) = (&order.key.namespace, format!("berth-{:016x}", fastrand::u64(..)));
        let pod_set = |(at, &(_, count))| PodSet {
            pod_template_ref: ObjectReference {
                name: Some(template_name(&name, at)),
                ..Default::default()
            },
            count,
        };
        let spec = RequestSpec {
            provisioning_class_name: order.autoscaling.provisioning_class().into(),
            pod_sets: order.pod_sets.iter().enumerate().map(pod_set).collect(),
            parameters: order.autoscaling.parameters.clone(),
        };
        let ObjectReference { api_version, kind, name: owner, uid, .. } = order.owner.clone();
        let [api_version, kind, owner, uid] =
            [api_version, kind, owner, uid].map(Option::unwrap_or_default);
        let owner = OwnerReference { api_version, kind, name: owner, uid, ..Default::default() };
        let metadata = ObjectMeta {
            annotations: Some([(JOB_ANNOTATION.into(), order.job.clone())].into()),
            ..owned(name, owner, order)
        };
        let request = ProvisioningRequest { metadata, spec, status: None };
        self.gate
            .send(
                namespace,
                Lane::Reports,
                self.api(namespace).create(&PostParams::default(), &request),
            )
            .await
    }

    /// The request owns its templates, so that they go with it.
    pub async fn furnish(&self, request: &Request, order: &Order) -> Result<(), Error> {
        let Key { namespace, id: name } = &request.key;
        let owner = OwnerReference {
            api_version: ProvisioningRequest::api_version(&()).into(),
            kind: ProvisioningRequest::kind(&()).into(),
            name: name.clone(),
            uid: request.uid.clone(),
            ..Default::default()
        };
        let (api, params) = (self.api::<PodTemplate>(namespace), PostParams::default());
        for (at, (spec, _)) in order.pod_sets.iter().enumerate() {
            let metadata = owned(template_name(name, at), owner.clone(), order);
            let of_pods = ObjectMeta { labels: metadata.labels.clone(), ..Default::default() };
            let template =
                Some(PodTemplateSpec { metadata: Some(of_pods), spec: Some(spec.clone()) });
            match self
                .gate
                .send(
                    namespace,
                    Lane::Reports,
                    api.create(&params, &PodTemplate { metadata, template }),
                )
                .await
            {
                Err(Error::Refused(status)) if status.is_already_exists() => {}
                created => drop(created?),
            }
        }
        Ok(())
    }

    pub async fn withdraw(&self, request: &Request) -> Result<(), Error> {
        let Key { namespace, id: name } = &request.key;
        let (api, params) =
            (self.api::<ProvisioningRequest>(namespace), DeleteParams::background());
        unless_gone(self.gate.send(namespace, Lane::Reports, api.delete(name, &params)).await)
            .map(drop)
    }
}

fn template_name(request: &str, at: usize) -> String {
    format!("{request}-{at}")
}

fn owned(name: String, owner: OwnerReference, order: &Order) -> ObjectMeta {
    ObjectMeta {
        name: Some(name),
        labels: Some([(labels::ORDER.into(), order.key.id.clone())].into()),
        owner_references: Some(vec![owner]),
        ..Default::default()
    }
}
