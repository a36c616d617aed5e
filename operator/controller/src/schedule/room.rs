//! What is taken of each node and quota: by pods, and by gangs whose pods do not exist yet.

use std::sync::Arc;

use berth_crds::{HpcJobStatus, Phase};
use berth_scheduler::{self as planner, Hold, Quota, QuotaId, Resources, Time};
use indexmap::IndexMap;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::{Candidate, Inputs, NodeTable};
use crate::{
    gang::{self, Blueprint, Member},
    lifecycle::{Attempt, STOP_MARGIN},
    model::{
        Key,
        job::{Job, LiveJob},
        pod::Pod,
        policy::ResourceQuota,
        profile::{Profile, Volumes},
        resource,
    },
};

pub struct Room<'a> {
    table: &'a NodeTable,
    inputs: Inputs<'a>,
    pub nodes: Vec<planner::Node>,
    /// The quotas of the waiting jobs' namespaces, in the order of their ids.
    pub quotas: IndexMap<&'a Key, (&'a ResourceQuota, Quota)>,
    /// When a pod that should have ended is next given up on.
    pub next_overdue: Option<Timestamp>,
}

impl<'a> Room<'a> {
    pub(super) fn new(
        table: &'a NodeTable,
        candidates: &[Candidate<'a>],
        inputs: Inputs<'a>,
    ) -> Self {
        let index = inputs.index;
        let profiles = candidates.iter().unique_by(|it| it.admission).map(|it| &it.profile);
        let wanted = profiles
            .flat_map(|profile| profile.demand.of(1).iter().collect_vec())
            .map(|(id, _)| id);
        let ports: Resources =
            wanted.unique().filter(|&id| resource::is_port(id)).map(|id| (id, 1)).collect();
        let nodes = table.names().filter_map(|name| index.nodes.named(name)).map(|node| {
            let mut capacity = node.allocatable.clone();
            capacity += &ports;
            planner::Node { capacity, up: node.up, holds: Vec::new() }
        });
        let namespaces = candidates.iter().map(|it| &it.job.job.key.namespace).unique();
        let quotas = namespaces.flat_map(|namespace| index.quotas.in_namespace(namespace));
        let quotas = quotas.map(|(key, quota)| (key, (&**quota, quota.amounts.clone()))).collect();

        let mut room = Self { table, inputs, nodes: nodes.collect(), quotas, next_overdue: None };
        index.pods.values().for_each(|pod| room.hold_for_pod(pod));
        // A job can be deleted while its pods are on their way.
        let is_live = |job: &Arc<Job>| index.jobs.get(&job.key).and_then(Job::live).is_some();
        let deleted = inputs.launching.iter().copied().filter(|job| !is_live(job));
        index
            .jobs
            .values()
            .chain(deleted)
            .filter_map(Job::live)
            .for_each(|job| room.hold_for_missing_pods(job));
        room
    }

    pub fn quotas_over(&self, namespace: &str, profile: &Profile) -> Vec<QuotaId> {
        let covering = self
            .inputs
            .index
            .quotas
            .in_namespace(namespace)
            .filter(|(_, it)| it.covers(&profile.scope));
        covering.filter_map(|(key, _)| self.quotas.get_index_of(key)).map(QuotaId).collect()
    }

    fn hold_for_pod(&mut self, pod: &Pod) {
        let Some((node, requests)) = pod.holding() else { return };
        let job = pod.membership.as_ref().and_then(|it| self.inputs.index.jobs.get(&it.job));
        let status =
            job.and_then(|job| job.status.as_ref()).filter(|status| status.phase.is_active());
        let until = match (pod.deleted_by, status) {
            (Some(end), _) => self.ending_at(end),
            (None, Some(status)) => {
                end_of_work(status).map_or(Time::EVENTUALLY, |end| self.ending_at(end + pod.grace))
            }
            (None, None) => pod.expired_by.map_or(Time::NEVER, |end| self.ending_at(end)),
        };
        self.hold(node, requests.clone(), until);
    }

    /// A pod that is long overdue is stuck, and nothing should idle in wait for it.
    fn ending_at(&mut self, end: Timestamp) -> Time {
        let overdue = end.checked_add(STOP_MARGIN).unwrap_or(end);
        if overdue <= self.inputs.now {
            return Time::NEVER;
        }
        self.next_overdue = Some(self.next_overdue.map_or(overdue, |next| next.min(overdue)));
        Time(end.as_second())
    }

    fn hold_for_missing_pods(&mut self, job: LiveJob) {
        let Inputs { index, now, .. } = self.inputs;
        let (members, profile, deadline): (Vec<Member>, _, _) = match job.status.phase {
            Phase::Pending => {
                let Some(claim) = self.inputs.claim(&job.job.key) else { return };
                let deadline = claim.walltime.map(|walltime| now + walltime.duration());
                (gang::members(job.spec, &claim.allocation), claim.profile.clone(), deadline)
            }
            Phase::Starting if job.status.stopping_since.is_none() => {
                let missing = Attempt::new(job, index).missing().copied().collect_vec();
                if missing.is_empty() {
                    return;
                }
                (missing, self.profile(job), end_of_work(job.status))
            }
            _ => return,
        };
        let until = deadline
            .map_or(Time::EVENTUALLY, |at| Time(at.as_second()).plus(profile.grace_seconds));
        let quotas = self.quotas_over(&job.job.key.namespace, &profile);
        for member in &members {
            self.hold(member.node, profile.requests(member), until);
            quotas.iter().for_each(|quota| self.quotas[quota.0].1.used += &profile.charge(member));
        }
    }

    /// What a starting job was planned with or, if a predecessor planned it, the pod as built.
    fn profile(&self, job: LiveJob) -> Arc<Profile> {
        let Inputs { index, memories, settings, now, .. } = self.inputs;
        memories.get(&job.job.key).and_then(|memory| memory.profile.clone()).unwrap_or_else(|| {
            let limit_cpu = index.needs_cpu_limit(&job.job.key.namespace);
            let sample =
                Blueprint::new(job, limit_cpu, settings).sample(end_of_work(job.status), now);
            Arc::new(Profile::new(
                job.spec,
                limit_cpu,
                sample.spec.unwrap_or_default(),
                Volumes::default(),
            ))
        })
    }

    fn hold(&mut self, node: &str, resources: Resources, until: Time) {
        if let Some(id) = self.table.id(node) {
            self.nodes[id.0].holds.push(Hold { resources, until });
        }
    }
}

/// When an attempt's pods get, or got, SIGTERM.
fn end_of_work(status: &HpcJobStatus) -> Option<Timestamp> {
    status.stopping_since.as_ref().or(status.deadline.as_ref()).map(|time| time.0)
}
