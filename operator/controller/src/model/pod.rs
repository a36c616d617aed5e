//! Any pod, as something that holds part of a node.

use std::time::Duration;

use berth_scheduler::Resources;
use k8s_openapi::{
    api::core::v1::{self as core, PodSpec, PodStatus},
    jiff::Timestamp,
};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;

use super::{Key, View, guest::Guest, member::Membership, neighbours::Labels, usage::Counter};
use crate::gang::handover;

#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = core::Pod)]
pub struct RawPod {
    #[serde(deserialize_with = "super::meta::lean")]
    pub metadata: ObjectMeta,
    spec: Option<Box<PodSpec>>,
    status: Option<Box<PodStatus>>,
}

#[derive(Debug)]
pub struct Pod {
    pub key: Key,
    pub uid: String,
    pub resource_version: String,
    pub labels: Labels,
    /// Where it is bound, where Berth means it to be, or where kube-scheduler is making room for it.
    pub node: Option<String>,
    pub is_bound: bool,
    pub requests: Resources,
    /// Succeeded, Failed or deleted while unbound: nothing of it runs, and it holds nothing.
    pub finished: bool,
    /// If it is being deleted, when its grace period ends.
    pub deleted_by: Option<Timestamp>,
    /// If it has a deadline, when the grace period after that ends.
    pub expired_by: Option<Timestamp>,
    pub grace: Duration,
    /// A DaemonSet's or a static pod, which even an exclusive job shares its node with.
    pub is_daemon: bool,
    /// Set if Berth has placed it.
    pub membership: Option<Box<Membership>>,
    pub guest: Option<Box<Guest>>,
}

/// With its UID, a write to a pod cannot reach a stranger that has since taken its name.
#[derive(Debug)]
pub struct PodId {
    pub name: String,
    pub uid: String,
}

impl View for Pod {
    type Object = RawPod;

    fn of(RawPod { metadata, spec, status }: RawPod) -> Option<Self> {
        let (spec, status) = (spec?, status.unwrap_or_default());
        let grace = Duration::from_secs(grace_seconds(&spec).into());
        let started = status.start_time.as_ref().or(metadata.creation_timestamp.as_ref())?.0;
        let lifetime =
            spec.active_deadline_seconds.map(|seconds| Duration::from_secs(seconds.unsigned_abs()));
        let membership = Membership::of(&metadata, &spec, &status).map(Box::new);
        let told = membership.as_ref().and_then(|it| Timestamp::from_second(it.deadline?).ok());
        let deadline =
            lifetime.and_then(|it| started.checked_add(it).ok()).into_iter().chain(told).min();

        let is_bound = spec.node_name.is_some();
        let seat = membership.as_ref().and_then(|it| it.seat());
        let pinned = || membership.as_ref().and(handover::pinned_node(&spec));
        let planned = || seat.map(|it| &it.node).or_else(pinned).cloned();
        let node = spec.node_name.clone().or_else(planned);
        Some(Self {
            labels: Labels::new(metadata.labels.as_ref()),
            is_bound,
            guest: Guest::of(&metadata, &spec, &status, seat).map(Box::new),
            key: Key::by_name(&metadata),
            is_daemon: is_daemon(&metadata),
            membership,
            requests: Counter::Node.pod(&spec, Some(&status)).peak(),
            finished: matches!(status.phase.as_deref(), Some("Succeeded" | "Failed"))
                || (!is_bound && metadata.deletion_timestamp.is_some()),
            deleted_by: metadata.deletion_timestamp.map(|time| time.0),
            expired_by: deadline.and_then(|deadline| deadline.checked_add(grace).ok()),
            grace,
            node: node.or(status.nominated_node_name),
            uid: metadata.uid?,
            resource_version: metadata.resource_version?,
        })
    }

    fn inherit(&mut self, previous: &Self) {
        if self.uid != previous.uid {
            return;
        }
        if let Some((now, before)) = self.guest.as_mut().zip(previous.guest.as_ref()) {
            now.arrival = before.arrival;
        }
        if let Some((now, before)) = self.membership.as_mut().zip(previous.membership.as_ref()) {
            now.inherit(before, self.deleted_by.is_some());
        }
    }
}

impl Pod {
    pub fn id(&self) -> PodId {
        PodId { name: self.key.id.clone(), uid: self.uid.clone() }
    }

    /// The node and what the pod takes of it, while it takes anything.
    pub fn holding(&self) -> Option<(&str, &Resources)> {
        self.node.as_deref().filter(|_| !self.finished).map(|node| (node, &self.requests))
    }
}

pub fn grace_seconds(spec: &PodSpec) -> u32 {
    spec.termination_grace_period_seconds.unwrap_or(30).clamp(0, u32::MAX.into()) as u32
}

pub fn is_daemon(metadata: &ObjectMeta) -> bool {
    metadata.owner_references.iter().flatten().any(|it| matches!(&*it.kind, "DaemonSet" | "Node"))
}
