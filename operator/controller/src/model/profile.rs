//! What a job's pods will be like once admission has changed them.

use berth_crds::HpcJobSpec;
use berth_scheduler::{Demand, Resources};
use k8s_openapi::api::core::v1::{NodeSelector, PodSpec};

use super::{pod::grace_seconds, policy::Scope, rules::PodRules, usage::Counter};
use crate::gang::{Member, requirements};

#[derive(Debug)]
pub struct Profile {
    pub demand: Demand,
    pub charge: Demand,
    pub rules: PodRules,
    pub scope: Scope,
    pub grace_seconds: u32,
}

impl Profile {
    /// Scales up from `sample`, the pod of [`Member::sample`].
    pub fn new(
        job: &HpcJobSpec,
        limit_cpu: bool,
        sample: &PodSpec,
        volumes: Vec<NodeSelector>,
    ) -> Self {
        let demand = |counter: Counter| {
            let count = |tasks, per_node| {
                counter.requirements(Some(&requirements(job, tasks, per_node, limit_cpu)))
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
        Self {
            demand: demand(Counter::Node),
            scope: Scope::of(sample, &charge.of(1)),
            charge,
            rules: PodRules::new(sample, volumes),
            grace_seconds: grace_seconds(sample),
        }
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
