//! The devices that a pod's ResourceClaims ask for.

use berth_crds::Reason;
use k8s_openapi::api::{
    core::v1::PodSpec,
    resource::v1::{DeviceClass, ResourceClaim, ResourceClaimSpec, ResourceClaimTemplate},
};
use kube::Api;

use super::Executor;
use crate::{
    admission::Answer,
    model::{
        device::{Choice, DeviceKind},
        profile::Claims,
    },
};

impl Executor {
    pub(super) async fn add_devices(
        &self,
        namespace: &str,
        pod: &PodSpec,
        claims: &mut Claims,
    ) -> Result<(), Answer> {
        for entry in pod.resource_claims.iter().flatten() {
            if let Some(name) = &entry.resource_claim_template_name {
                let api = self.api::<ResourceClaimTemplate>(namespace);
                let template = self.look_up(namespace, api.get_opt(name)).await?;
                let template = template.ok_or_else(|| missing("ResourceClaimTemplate", name))?;
                claims.own_devices.extend(self.requests(namespace, &template.spec.spec).await?);
            } else if let Some(name) = &entry.resource_claim_name {
                let api = self.api::<ResourceClaim>(namespace);
                let claim = self.look_up(namespace, api.get_opt(name)).await?;
                let claim = claim.ok_or_else(|| missing("ResourceClaim", name))?;
                claims.is_provisional = true;
                if let Some(allocation) = claim.status.and_then(|status| status.allocation) {
                    claims.affinities.extend(allocation.node_selector);
                } else {
                    claims.shared_devices.extend(self.requests(namespace, &claim.spec).await?);
                    claims.first_uses.push(format!("ResourceClaim {name}"));
                    claims.tied_by.push(format!("ResourceClaim {name}"));
                }
            }
        }
        Ok(())
    }

    /// Each request with the fewest devices that satisfy it. One for all devices needs one.
    async fn requests(
        &self,
        namespace: &str,
        claim: &ResourceClaimSpec,
    ) -> Result<Vec<(DeviceKind, u64)>, Answer> {
        let classes = Api::<DeviceClass>::all(self.client.clone());
        let mut requests = Vec::new();
        for request in claim.devices.iter().flat_map(|it| it.requests.iter().flatten()) {
            let exact =
                request.exactly.iter().map(|it| (&it.device_class_name, &it.selectors, it.count));
            let listed = request.first_available.iter().flatten();
            let ways: Vec<_> = exact
                .chain(listed.map(|it| (&it.device_class_name, &it.selectors, it.count)))
                .collect();
            let mut choices = Vec::new();
            for &(class, selectors, _) in &ways {
                let found = self.look_up(namespace, classes.get_opt(class)).await?;
                let of_class = found.ok_or_else(|| missing("DeviceClass", class))?.spec.selectors;
                choices.push(Choice {
                    class,
                    of_class: of_class.unwrap_or_default(),
                    of_request: selectors.as_deref().unwrap_or_default(),
                });
            }
            let fewest = ways.iter().map(|(.., count)| count.unwrap_or(1).unsigned_abs()).min();
            requests.extend(fewest.map(|count| (DeviceKind::new(&choices), count)));
        }
        Ok(requests)
    }
}

fn missing(kind: &str, name: &str) -> Answer {
    Answer::Refused(Reason::Devices, format!("{kind} {name} does not exist: create it."))
}
