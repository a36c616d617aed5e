//! Dry runs, and the look-up of a pod's volumes that goes with them.

use std::sync::Arc;

use berth_crds::{HpcJobSpec, Reason};
use k8s_openapi::api::core::v1::{
    PersistentVolume, PersistentVolumeClaim, PersistentVolumeSpec, PodSpec,
};
use kube::{Api, api::PostParams};

use super::{Error, Executor, Lane};
use crate::{
    admission::{Answer, Probe},
    model::profile::{Profile, Volumes},
};

impl Executor {
    pub async fn probe(&self, probe: Probe) -> Answer {
        let Probe { namespace, spec, limits, pod, .. } = probe;
        let (pods, dry_run) =
            (self.api(&namespace), PostParams { dry_run: true, field_manager: None });
        let (sample, over_quota) =
            match self.gate.send(&namespace, Lane::DryRuns, pods.create(&dry_run, &pod)).await {
                Ok(admitted) => (admitted, None),
                Err(error) if error.is_over_quota() => {
                    (pod, Some(format!("Waiting for quota: {error}")))
                }
                Err(error) if error.is_invalid() => return Answer::Invalid(error.to_string()),
                Err(error) => return refusal(&error),
            };
        let sample = sample.spec.unwrap_or_default();
        let profile = match self.volumes(&namespace, &spec, &sample).await {
            Ok(volumes) => Arc::new(Profile::new(&spec, limits, sample, volumes)),
            Err(answer) => return answer,
        };
        match over_quota {
            Some(words) => Answer::OverQuota(profile, words),
            None => Answer::Admitted(profile),
        }
    }

    async fn volumes(
        &self,
        namespace: &str,
        job: &HpcJobSpec,
        pod: &PodSpec,
    ) -> Result<Volumes, Answer> {
        let mut volumes = Volumes::default();
        for source in
            pod.volumes.iter().flatten().filter_map(|it| it.persistent_volume_claim.as_ref())
        {
            let volume = self.bound_volume(namespace, &source.claim_name).await?;
            let allows = |mode: &str| volume.access_modes.iter().flatten().any(|it| it == mode);
            if !allows("ReadWriteMany") && !allows("ReadOnlyMany") {
                let is_spread = job.tasks_per_node.is_some_and(|each| each < job.tasks);
                if is_spread || (allows("ReadWriteOncePod") && !job.is_mpi() && job.tasks > 1) {
                    return Err(unusable(
                        &source.claim_name,
                        "cannot be mounted by all of the job's pods: use a ReadWriteMany volume",
                    ));
                }
                volumes.on_one_node = true;
            }
            volumes.affinities.extend(volume.node_affinity.and_then(|it| it.required));
        }
        Ok(volumes)
    }

    async fn bound_volume(
        &self,
        namespace: &str,
        name: &str,
    ) -> Result<PersistentVolumeSpec, Answer> {
        let claims = self.api::<PersistentVolumeClaim>(namespace);
        let claim = self
            .gate
            .send(namespace, Lane::DryRuns, claims.get_opt(name))
            .await
            .map_err(|it| refusal(&it))?;
        let claim = claim.ok_or_else(|| unusable(name, "does not exist: create it"))?;
        let is_bound = claim.status.and_then(|status| status.phase).as_deref() == Some("Bound");
        let Some(volume) = claim.spec.and_then(|spec| spec.volume_name).filter(|_| is_bound) else {
            return Err(unusable(
                name,
                "is not bound. If it waits for a first consumer, let another pod use it first",
            ));
        };
        let volumes = Api::<PersistentVolume>::all(self.client.clone());
        let volume = self
            .gate
            .send(namespace, Lane::DryRuns, volumes.get(&volume))
            .await
            .map_err(|it| refusal(&it))?;
        Ok(volume.spec.unwrap_or_default())
    }
}

fn unusable(claim: &str, why: &str) -> Answer {
    Answer::Refused(Reason::Volume, format!("PersistentVolumeClaim {claim} {why}."))
}

fn refusal(error: &Error) -> Answer {
    match error {
        Error::Refused(status) if status.message.contains("must specify") => Answer::Refused(
            Reason::AdmissionDenied,
            format!("A quota needs more of spec.resources to be set: {error}"),
        ),
        Error::Refused(_) => {
            Answer::Refused(Reason::AdmissionDenied, format!("Its pods would be refused: {error}"))
        }
        _ => Answer::Refused(
            Reason::AdmissionPending,
            format!("The API server cannot check its pods: {error}"),
        ),
    }
}
