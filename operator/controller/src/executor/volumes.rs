//! What a pod's volumes mean for where it can run.

use berth_crds::Reason;
use itertools::Itertools;
use k8s_openapi::api::{
    core::v1::{
        NodeSelector, NodeSelectorTerm, PersistentVolume, PersistentVolumeClaim,
        PersistentVolumeClaimSpec, PodSpec, TopologySelectorTerm,
    },
    storage::v1::StorageClass,
};
use kube::{Api, ResourceExt, api::ListParams};

use super::Executor;
use crate::{
    admission::Answer,
    model::{
        profile::Claims,
        resource,
        rules::{one_of, only_node},
    },
};

const DEFAULT_CLASS: &str = "storageclass.kubernetes.io/is-default-class";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";

/// On a claim, the node that kube-scheduler has asked the provisioner to serve.
const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Whether a claim must serve several nodes, and several pods.
#[derive(Clone, Copy)]
pub struct Sharing {
    pub by_nodes: bool,
    pub by_pods: bool,
}

impl Executor {
    pub(super) async fn volumes(
        &self,
        namespace: &str,
        pod: &PodSpec,
        sharing: Sharing,
    ) -> Result<Claims, Answer> {
        let mut claims = Claims::default();
        for volume in pod.volumes.iter().flatten() {
            if let Some(source) = &volume.persistent_volume_claim {
                self.add_claim(namespace, &source.claim_name, sharing, &mut claims).await?;
            }
            let template =
                volume.ephemeral.as_ref().and_then(|it| it.volume_claim_template.as_ref());
            if let Some(claim) = template.map(|it| &it.spec) {
                let class = self.storage_class(namespace, claim).await?.ok_or_else(|| {
                    let message = format!(
                        "Ephemeral volume {} has no StorageClass: name one that exists.",
                        volume.name
                    );
                    Answer::Refused(Reason::Volume, message)
                })?;
                claims.affinities.extend(self.reach(namespace, &class, claim).await?);
                claims.is_provisional |= class.provisioner == NO_PROVISIONER;
            }
        }
        Ok(claims)
    }

    async fn add_claim(
        &self,
        namespace: &str,
        name: &str,
        sharing: Sharing,
        claims: &mut Claims,
    ) -> Result<(), Answer> {
        let unusable =
            |why| Answer::Refused(Reason::Volume, format!("PersistentVolumeClaim {name} {why}."));
        let api = self.api::<PersistentVolumeClaim>(namespace);
        let claim = self.look_up(namespace, api.get_opt(name)).await?;
        let claim = claim.ok_or_else(|| unusable("does not exist: create it"))?;
        let selected = claim.annotations().get(SELECTED_NODE).cloned();
        let is_bound = claim.status.and_then(|status| status.phase).as_deref() == Some("Bound");
        let spec = claim.spec.unwrap_or_default();

        let modes = if let Some(volume) = spec.volume_name.as_ref().filter(|_| is_bound) {
            let volumes = Api::<PersistentVolume>::all(self.client.clone());
            let volume =
                self.look_up(namespace, volumes.get(volume)).await?.spec.unwrap_or_default();
            claims.affinities.extend(volume.node_affinity.and_then(|it| it.required));
            volume.access_modes
        } else {
            let class = self.storage_class(namespace, &spec).await?.filter(waits_for_a_pod);
            let class = class.ok_or_else(|| unusable("is not bound: see its events"))?;
            claims.affinities.extend(match selected {
                Some(node) => Some(NodeSelector { node_selector_terms: vec![only_node(node)] }),
                None => self.reach(namespace, &class, &spec).await?,
            });
            claims.first_uses.push(format!("PersistentVolumeClaim {name}"));
            claims.is_provisional = true;
            spec.access_modes
        };

        let allows = |mode: &str| modes.iter().flatten().any(|it| it == mode);
        if !allows("ReadWriteMany") && !allows("ReadOnlyMany") {
            if sharing.by_nodes || (sharing.by_pods && allows("ReadWriteOncePod")) {
                return Err(unusable(
                    "cannot be mounted by all of the job's pods: use a ReadWriteMany volume",
                ));
            }
            claims.tied_by.push(format!("PersistentVolumeClaim {name}"));
        }
        Ok(())
    }

    /// The one that a claim names, or else the newest default.
    async fn storage_class(
        &self,
        namespace: &str,
        claim: &PersistentVolumeClaimSpec,
    ) -> Result<Option<StorageClass>, Answer> {
        let (api, all) = (Api::<StorageClass>::all(self.client.clone()), ListParams::default());
        let is_meant = |class: &StorageClass| match &claim.storage_class_name {
            Some(name) => *name == class.name_any(),
            None => class.annotations().get(DEFAULT_CLASS).is_some_and(|it| it == "true"),
        };
        let classes = self.look_up(namespace, api.list(&all)).await?.into_iter();
        Ok(classes.filter(is_meant).max_by_key(ResourceExt::creation_timestamp))
    }

    /// The nodes on which a claim could get a volume. `None` for any.
    async fn reach(
        &self,
        namespace: &str,
        class: &StorageClass,
        claim: &PersistentVolumeClaimSpec,
    ) -> Result<Option<NodeSelector>, Answer> {
        if class.provisioner != NO_PROVISIONER {
            let terms = class.allowed_topologies.iter().flatten().map(node_term).collect_vec();
            return Ok((!terms.is_empty()).then_some(NodeSelector { node_selector_terms: terms }));
        }
        let (api, all) = (Api::<PersistentVolume>::all(self.client.clone()), ListParams::default());
        let (name, wanted) = (class.name_any(), claim.resources.as_ref());
        let wanted = resource::amounts(wanted.and_then(|it| it.requests.as_ref()));
        let volumes = self.look_up(namespace, api.list(&all)).await?.into_iter();
        // One that a pod holds now may be free, or replaced, by the time that this one starts.
        let large_enough = volumes.filter_map(|it| it.spec).filter(|volume| {
            volume.storage_class_name.as_ref() == Some(&name)
                && wanted.fits_in(&resource::amounts(volume.capacity.as_ref()))
        });
        let (mut usable, taken): (Vec<_>, Vec<_>) =
            large_enough.partition(|it| it.claim_ref.is_none());
        if usable.is_empty() {
            usable = taken;
        }
        if usable.is_empty() {
            let message = format!("StorageClass {name} has no volume that is large enough.");
            return Err(Answer::Refused(Reason::Volume, message));
        }
        let terms =
            usable.into_iter().map(|it| Some(it.node_affinity?.required?.node_selector_terms));
        let terms: Option<Vec<_>> = terms.collect();
        Ok(terms.map(|terms| NodeSelector { node_selector_terms: terms.concat() }))
    }
}

fn waits_for_a_pod(class: &StorageClass) -> bool {
    class.volume_binding_mode.as_deref() == Some("WaitForFirstConsumer")
}

fn node_term(term: &TopologySelectorTerm) -> NodeSelectorTerm {
    let labels = term.match_label_expressions.iter().flatten();
    let labels = labels.map(|it| one_of(&it.key, it.values.clone()));
    NodeSelectorTerm { match_expressions: Some(labels.collect()), match_fields: None }
}
