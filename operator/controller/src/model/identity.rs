//! What says who a job's owner is: its namespace, and the policy that checks `spec.user`.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{admissionregistration::v1 as admission, core::v1 as core},
    jiff::Timestamp,
};

use super::View;

/// The name of the chart's policy, and of its binding.
pub const USER_POLICY: &str = "berth-user";

#[derive(Debug, PartialEq)]
pub struct Namespace {
    pub labels: BTreeMap<String, String>,
}

/// When it was created.
#[derive(Debug)]
pub struct Policy(pub Timestamp);

/// When it was created, if it refuses what the policy finds fault with.
#[derive(Debug)]
pub struct PolicyBinding(pub Timestamp);

impl View for Namespace {
    type Object = core::Namespace;

    fn of(namespace: Self::Object) -> Option<Self> {
        Some(Self { labels: namespace.metadata.labels.unwrap_or_default() })
    }
}

impl View for Policy {
    type Object = admission::ValidatingAdmissionPolicy;

    fn of(policy: Self::Object) -> Option<Self> {
        Some(Self(policy.metadata.creation_timestamp?.0))
    }
}

impl View for PolicyBinding {
    type Object = admission::ValidatingAdmissionPolicyBinding;

    fn of(binding: Self::Object) -> Option<Self> {
        let denies = binding.spec?.validation_actions?.iter().any(|action| action == "Deny");
        Some(Self(binding.metadata.creation_timestamp.filter(|_| denies)?.0))
    }
}
