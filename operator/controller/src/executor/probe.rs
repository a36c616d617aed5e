//! Dry runs, and the look-up of a pod's claims that goes with them.

use std::sync::Arc;

use berth_crds::{HpcJobSpec, Reason};
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;

use super::{Error, Executor, Lane, volumes::Sharing};
use crate::{
    admission::{Answer, Probe, Subject},
    gang::handover,
    model::{
        neighbours::Neighbours,
        party::{Party, Role},
        policy::Limits,
        profile::Profile,
    },
};

impl Executor {
    pub async fn probe(&self, Probe { namespace, subject, .. }: Probe) -> Answer {
        match subject {
            Subject::Job { spec, limits, pod } => {
                self.dry_run(&namespace, &spec, limits, *pod).await
            }
            Subject::Guests(party) => match self.look_at_guests(&namespace, &party).await {
                Ok(profile) => Answer::Admitted(Arc::new(profile)),
                Err(answer) => answer,
            },
        }
    }

    async fn look_at_guests(&self, namespace: &str, party: &Party) -> Result<Profile, Answer> {
        let beyond = |reason, what: &str| {
            let message = format!(
                "Berth cannot bind a pod with {what}: use an HpcJob, or another scheduler."
            );
            Err(Answer::Refused(reason, message))
        };
        let (roles, mut all) = (party.roles(), Vec::new());
        for Role { pods, wants, .. } in &roles {
            if handover::has_claims_of_its_own(&wants.outline) {
                return beyond(Reason::Invalid, "resourceClaims or an ephemeral volume");
            } else if roles.len() > 1 && Neighbours::are_demanded_by(&wants.outline) {
                return beyond(
                    Reason::Invalid,
                    "pod affinity or spread constraints in a gang of unlike pods",
                );
            }
            let sharing = Sharing { by_nodes: false, by_pods: pods.len() > 1 };
            let claims = self.volumes(namespace, &wants.outline, sharing).await?;
            if let Some(claim) = claims.first_uses.first() {
                return beyond(Reason::Volume, &format!("the unbound {claim}"));
            }
            all.push(claims);
        }
        Ok(Profile::of_guests(namespace, roles.iter().zip(all)).expect("a party has a pod"))
    }

    async fn dry_run(
        &self,
        namespace: &str,
        spec: &HpcJobSpec,
        limits: Limits,
        pod: Pod,
    ) -> Answer {
        let (pods, dry_run) =
            (self.api(namespace), PostParams { dry_run: true, field_manager: None });
        let (sample, over_quota) =
            match self.gate.send(namespace, Lane::DryRuns, pods.create(&dry_run, &pod)).await {
                Ok(admitted) => (admitted, None),
                Err(error) if error.is_over_quota() => {
                    (pod, Some(format!("Waiting for quota: {error}")))
                }
                Err(error) if error.is_invalid() => return Answer::Invalid(error.to_string()),
                Err(error) => return refusal(&error),
            };
        let sharing = Sharing {
            by_nodes: spec.tasks_per_node.is_some_and(|each| each < spec.tasks),
            by_pods: !spec.is_mpi() && spec.tasks > 1,
        };
        let claims = async {
            let pod = sample.spec.clone().unwrap_or_default();
            let mut claims = self.volumes(namespace, &pod, sharing).await?;
            self.add_devices(namespace, &pod, &mut claims).await.map(|()| claims)
        };
        let profile = match claims.await {
            Ok(claims) => Arc::new(Profile::new(spec, limits, namespace, sample, claims)),
            Err(answer) => return answer,
        };
        match over_quota {
            Some(words) => Answer::OverQuota(profile, words),
            None => Answer::Admitted(profile),
        }
    }

    pub(super) async fn look_up<T>(
        &self,
        namespace: &str,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Answer> {
        self.gate.send(namespace, Lane::DryRuns, request).await.map_err(|it| refusal(&it))
    }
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
