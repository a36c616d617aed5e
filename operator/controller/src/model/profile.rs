//! What a job's pods will be like once admission has changed them.

use std::sync::Arc;

use berth_crds::{HpcJobSpec, hpc_job::Placement};
use berth_scheduler::{Demand, Resources};
use k8s_openapi::api::core::v1::{NodeSelector, Pod, PodSpec};

use super::{
    pod::grace_seconds,
    policy::{Limits, Scope},
    rules::PodRules,
    usage::Counter,
};
use crate::gang::{AGENT_CONTAINER, Member, requirements};

#[derive(Debug)]
pub struct Profile {
    pub demand: Demand,
    pub charge: Demand,

    pub placement: Placement,
    pub rules: PodRules,
    /// Equal for jobs that the same nodes of a queue suit.
    pub rules_key: Arc<str>,
    pub on_one_node: bool,
    pub scope: Scope,
    pub grace_seconds: u32,
}

/// What a pod's claims mean for where it can run.
#[derive(Default)]
pub struct Volumes {
    pub affinities: Vec<NodeSelector>,
    pub on_one_node: bool,
}

impl Profile {
    /// Scales up from `sample`, the pod of [`Member::sample`].
    pub fn new(job: &HpcJobSpec, limits: Limits, mut sample: PodSpec, volumes: Volumes) -> Self {
        // The agent's init container is only ever as large as `main`, so it sets no floor.
        sample.init_containers.get_or_insert_default().retain(|init| init.name != AGENT_CONTAINER);
        let sample = &sample;
        let demand = |counter: Counter| {
            let count = |tasks, per_node| {
                counter.requirements(Some(&requirements(job, tasks, per_node, limits)))
            };
            let usage = counter.pod(sample, None);
            if job.is_mpi() {
                let per_task = count(1, false);
                let per_node =
                    usage.running.saturating_sub(&per_task.times(Member::sample(job).tasks));
                Demand { per_task, per_node, floor: usage.starting }
            } else {
                Demand {
                    per_task: usage.peak(),
                    per_node: count(0, true),
                    floor: Resources::default(),
                }
            }
        };
        let charge = demand(Counter::Quota);
        let rules = PodRules::new(sample, volumes.affinities);
        Self {
            demand: demand(Counter::Node),
            scope: Scope::of(sample, &charge.of(1)),
            charge,
            rules_key: format!("{:?} {rules:?}", job.placement()).into(),

            placement: job.placement().clone(),
            rules,
            on_one_node: volumes.on_one_node,
            grace_seconds: grace_seconds(sample),
        }
    }

    /// A stand-in for when admission's answer is not to be had.
    pub fn as_built(job: &HpcJobSpec, limits: Limits, sample: Pod) -> Self {
        Self::new(job, limits, sample.spec.unwrap_or_default(), Volumes::default())
    }

    /// What one pod is expected to take of its node.
    pub fn requests(&self, member: &Member) -> Resources {
        share(&self.demand, member)
    }

    /// What one pod is expected to take of a quota.
    pub fn charge(&self, member: &Member) -> Resources {
        share(&self.charge, member)
    }
}

fn share(demand: &Demand, member: &Member) -> Resources {
    if member.first_on_node { demand.of(member.tasks) } else { demand.per_task.clone() }
}
