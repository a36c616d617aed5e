//! Guests: the pods of other controllers that name Berth as their scheduler.

use berth_crds::{Reason, hpc_job::Promise, labels};
use k8s_openapi::{
    api::core::v1::{PodSpec, PodStatus, Toleration, Volume},
    jiff::Timestamp,
};
use kube::api::ObjectMeta;
use serde_json::json;

use super::{Key, lap::digest, ticket::Seat};

pub const SCHEDULED_CONDITION: &str = "PodScheduled";

/// On the first pod of a gang, this keeps its promise for a successor.
pub const PROMISE_CONDITION: &str = "berth.dev/Promised";

/// How many tolerations a pod had before Berth added some, which it cannot take back.
pub const OWN_TOLERATIONS: &str = "berth.dev/own-tolerations";

/// What the id of a gang with a name begins with.
pub const NAMED: &str = "name/";

#[derive(Debug)]
pub struct Guest {
    /// By its name, or else by the UID of its Job or its own.
    pub gang: Key,
    pub owner: Option<Owner>,
    pub arrival: (Timestamp, u64),
    pub has_succeeded: bool,
    /// While it is unbound.
    pub wants: Option<Box<Wants>>,
}

#[derive(Debug, PartialEq)]
pub struct Owner {
    pub key: Key,
    pub name: String,
    pub is_job: bool,
}

#[derive(Debug)]
pub struct Wants {
    pub declared: Declared,
    /// All of its spec that decides which nodes suit it.
    pub outline: PodSpec,
    pub outline_digest: u64,
    /// Those that an earlier seat added to the outline's.
    pub more_tolerations: Vec<Toleration>,
    pub is_gated: bool,
    /// It is restarted whenever it ends.
    pub is_service: bool,
    pub has_eviction_policy: bool,
    /// What Berth has written about its wait.
    pub told: Option<(Reason, String)>,
    /// With the id of the job that it was made to.
    pub promise: Option<(String, Promise)>,
}

/// As typed. An annotation outranks a label.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Declared {
    pub size: Option<String>,
    pub queue: Option<String>,
    pub walltime: Option<String>,
    pub account: Option<String>,
    pub deadline_seconds: Option<i64>,
}

impl Guest {
    pub fn of(
        meta: &ObjectMeta,
        spec: &PodSpec,
        status: &PodStatus,
        seat: Option<&Seat>,
    ) -> Option<Self> {
        spec.scheduler_name.as_ref().filter(|name| *name == labels::SCHEDULER)?;
        let (namespace, uid) = (meta.namespace.as_ref()?, meta.uid.as_ref()?);
        let controller =
            meta.owner_references.iter().flatten().find(|it| it.controller == Some(true));
        let owner = controller.map(|it| Owner {
            key: Key::new(namespace, &it.uid),
            name: it.name.clone(),
            is_job: it.kind == "Job" && it.api_version == "batch/v1",
        });
        let gang = (seat.map(|seat| seat.gang.clone()))
            .or_else(|| Some(format!("{NAMED}{}", marked(meta, labels::GANG_NAME)?)))
            .or_else(|| Some(owner.as_ref().filter(|it| it.is_job)?.key.id.clone()));
        Some(Self {
            gang: Key::new(namespace, gang.as_ref().unwrap_or(uid)),
            arrival: (
                meta.creation_timestamp.as_ref()?.0,
                meta.resource_version.as_ref()?.parse().unwrap_or(0),
            ),
            has_succeeded: status.phase.as_deref() == Some("Succeeded"),
            wants: spec.node_name.is_none().then(|| Box::new(Wants::of(meta, spec, status))),
            owner,
        })
    }
}

impl Wants {
    fn of(meta: &ObjectMeta, spec: &PodSpec, status: &PodStatus) -> Self {
        let is_claim =
            |it: &&Volume| it.persistent_volume_claim.is_some() || it.ephemeral.is_some();
        let mut tolerations = spec.tolerations.clone().unwrap_or_default();
        let own =
            marked(meta, OWN_TOLERATIONS).and_then(|it| it.parse().ok()).unwrap_or(usize::MAX);
        let more_tolerations = tolerations.split_off(own.min(tolerations.len()));
        let outline = PodSpec {
            node_selector: spec.node_selector.clone(),
            os: spec.os.clone(),
            affinity: spec.affinity.clone(),
            tolerations: Some(tolerations),
            topology_spread_constraints: spec.topology_spread_constraints.clone(),
            volumes: Some(spec.volumes.iter().flatten().filter(is_claim).cloned().collect()),
            resource_claims: spec.resource_claims.clone(),
            termination_grace_period_seconds: spec.termination_grace_period_seconds,
            ..PodSpec::default()
        };
        let condition = |name| status.conditions.iter().flatten().find(|it| it.type_ == name);
        let told = condition(SCHEDULED_CONDITION).and_then(|it| {
            Some((serde_json::from_value(json!(it.reason)).ok()?, it.message.clone()?))
        });
        Self {
            declared: Declared::of(meta, spec.active_deadline_seconds),
            outline_digest: digest(json!(outline).to_string()),
            outline,
            more_tolerations,
            is_gated: spec.scheduling_gates.iter().flatten().next().is_some(),
            is_service: spec.restart_policy.as_deref() == Some("Always"),
            has_eviction_policy: meta
                .annotations
                .as_ref()
                .is_some_and(|it| it.contains_key(labels::SAFE_TO_EVICT)),
            told,
            promise: condition(PROMISE_CONDITION)
                .and_then(|it| serde_json::from_str(it.message.as_ref()?).ok()),
        }
    }
}

impl Declared {
    pub(super) fn of(meta: &ObjectMeta, deadline_seconds: Option<i64>) -> Self {
        let [size, queue, walltime, account] =
            [labels::GANG_SIZE, labels::QUEUE, labels::WALLTIME, labels::ACCOUNT]
                .map(|key| marked(meta, key).map(String::from));
        Self { size, queue, walltime, account, deadline_seconds }
    }
}

fn marked<'a>(meta: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    let values =
        [&meta.annotations, &meta.labels].into_iter().filter_map(|all| all.as_ref()?.get(key));
    values.map(|value| value.trim()).find(|value| !value.is_empty())
}
