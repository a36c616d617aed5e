//! Dry runs, and the look-up of a pod's volumes that goes with them.

use std::sync::Arc;

use berth_crds::Reason;
use k8s_openapi::api::core::v1::{NodeSelector, PersistentVolume, PersistentVolumeClaim, PodSpec};
use kube::{Api, api::PostParams};

use super::{Error, Executor};
use crate::{
    admission::{Answer, Probe},
    model::profile::Profile,
};

impl Executor {
    pub async fn probe(&self, probe: Probe) -> Answer {
        let Probe { namespace, spec, limit_cpu, pod, .. } = probe;
        let (pods, dry_run) =
            (self.api(&namespace), PostParams { dry_run: true, field_manager: None });
        let (sample, over_quota) =
            match self.gate.send(&namespace, pods.create(&dry_run, &pod)).await {
                Ok(admitted) => (admitted, None),
                Err(error) if error.is_over_quota() => {
                    (pod, Some(format!("Waiting for quota: {error}")))
                }
                Err(error) if error.is_invalid() => return Answer::Invalid(error.to_string()),
                Err(error) => return refusal(&error),
            };
        let sample = sample.spec.unwrap_or_default();
        let profile = match self.volume_affinities(&namespace, &sample).await {
            Ok(volumes) => Arc::new(Profile::new(&spec, limit_cpu, &sample, volumes)),
            Err(answer) => return answer,
        };
        match over_quota {
            Some(words) => Answer::OverQuota(profile, words),
            None => Answer::Admitted(profile),
        }
    }

    async fn volume_affinities(
        &self,
        namespace: &str,
        pod: &PodSpec,
    ) -> Result<Vec<NodeSelector>, Answer> {
        let claims = self.api::<PersistentVolumeClaim>(namespace);
        let volumes = Api::<PersistentVolume>::all(self.client.clone());
        let mut affinities = Vec::new();
        for source in
            pod.volumes.iter().flatten().filter_map(|it| it.persistent_volume_claim.as_ref())
        {
            let name = &source.claim_name;
            let unusable = |why| {
                Answer::Refused(
                    Reason::VolumeNotBound,
                    format!("PersistentVolumeClaim {name} {why}."),
                )
            };
            let claim =
                self.gate.send(namespace, claims.get_opt(name)).await.map_err(|it| refusal(&it))?;
            let claim = claim.ok_or_else(|| unusable("does not exist: create it"))?;
            let is_bound = claim.status.and_then(|status| status.phase).as_deref() == Some("Bound");
            let volume = claim.spec.and_then(|spec| spec.volume_name).filter(|_| is_bound).ok_or_else(|| {
                unusable("is not bound. Berth cannot bind a WaitForFirstConsumer claim yet: let another pod use it first")
            })?;
            let volume =
                self.gate.send(namespace, volumes.get(&volume)).await.map_err(|it| refusal(&it))?;
            affinities.extend(volume.spec.and_then(|spec| spec.node_affinity?.required));
        }
        Ok(affinities)
    }
}

fn refusal(error: &Error) -> Answer {
    match error {
        Error::Refused(_) => {
            Answer::Refused(Reason::AdmissionDenied, format!("Its pods would be refused: {error}"))
        }
        _ => Answer::Refused(
            Reason::AdmissionPending,
            format!("The API server cannot check its pods: {error}"),
        ),
    }
}
