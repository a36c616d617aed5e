//! Pods that need what only kube-scheduler does. Berth pins each to its node, and leaves it unbound.

use k8s_openapi::api::core::v1::PodSpec;

use crate::model::{
    neighbours::Neighbours,
    rules::{narrow, only_node},
};

/// Whatever state its claims are in.
pub fn is_certain(spec: &PodSpec) -> bool {
    has_claims_of_its_own(spec) || Neighbours::are_demanded_by(spec)
}

/// Devices or ephemeral volumes, which only kube-scheduler can give it.
pub fn has_claims_of_its_own(spec: &PodSpec) -> bool {
    spec.resource_claims.iter().flatten().next().is_some()
        || spec.volumes.iter().flatten().any(|it| it.ephemeral.is_some())
}

/// For when nothing is known of its claims.
pub fn is_possible(spec: &PodSpec) -> bool {
    is_certain(spec) || spec.volumes.iter().flatten().any(|it| it.persistent_volume_claim.is_some())
}

pub fn pin(spec: &mut PodSpec) {
    let Some(node) = spec.node_name.take() else { return };
    narrow(spec, &[only_node(node)]);
    // kube-scheduler now sees one domain, and would wait for more. Berth has counted them.
    for spread in spec.topology_spread_constraints.iter_mut().flatten() {
        spread.min_domains.take_if(|_| spread.node_affinity_policy.as_deref() != Some("Ignore"));
    }
}

pub fn pinned_node(spec: &PodSpec) -> Option<&String> {
    let affinity = spec.affinity.as_ref()?.node_affinity.as_ref()?;
    let required = affinity.required_during_scheduling_ignored_during_execution.as_ref()?;
    required.node_selector_terms.first()?.match_fields.as_ref()?.last()?.values.as_ref()?.first()
}
