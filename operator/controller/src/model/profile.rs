//! What a job's pods will be like once admission has changed them.

use std::sync::Arc;

use berth_crds::{HpcJobSpec, hpc_job::Placement};
use berth_scheduler::{Demand, Resources};
use k8s_openapi::api::core::v1::{NodeSelector, Pod, PodSpec};

use super::{
    device::DeviceKind,
    neighbours::{Labels, Neighbours},
    party::Role,
    pod::grace_seconds,
    policy::{Limits, Scope},
    rules::PodRules,
    usage::Counter,
};
use crate::gang::{AGENT_CONTAINER, Member, handover, requirements};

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
    pub needs_scheduler: bool,
    pub neighbours: Option<Neighbours>,
    /// Those of its demand's resources that stand for devices.
    pub devices: Vec<DeviceKind>,
    pub first_uses: Vec<String>,
    pub is_provisional: bool,
    pub tied_by: Vec<String>,
    /// For guests, their other roles. Its own fields are about the largest.
    pub riders: Vec<Self>,
}

/// What a pod's claims mean for where it can run.
#[derive(Default)]
pub struct Claims {
    pub affinities: Vec<NodeSelector>,
    /// The claims that only one node can use at a time.
    pub tied_by: Vec<String>,
    /// The devices of each pod, and those that the pods of a node share.
    pub own_devices: Vec<(DeviceKind, u64)>,
    pub shared_devices: Vec<(DeviceKind, u64)>,
    /// The claims that the first pod to use them ties to its node or zone.
    pub first_uses: Vec<String>,
    /// It may no longer hold once a pod is bound or a claim is freed.
    pub is_provisional: bool,
}

impl Profile {
    /// Scales up from `sample`, the pod of [`Member::sample`].
    pub fn new(
        job: &HpcJobSpec,
        limits: Limits,
        namespace: &str,
        sample: Pod,
        claims: Claims,
    ) -> Self {
        let labels = Labels::new(sample.metadata.labels.as_ref());
        let mut sample = sample.spec.unwrap_or_default();
        // The agent's init container is only ever as large as `main`, so it sets no floor. A
        // container of the job's own with that name counts as any other.
        let own = job.template.iter().flat_map(|it| &it.spec).flat_map(|it| &it.init_containers);
        if own.flatten().all(|init| init.name != AGENT_CONTAINER) {
            sample
                .init_containers
                .get_or_insert_default()
                .retain(|init| init.name != AGENT_CONTAINER);
        }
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
        let (charge, mut demand) = (demand(Counter::Quota), demand(Counter::Node));
        let amount = |(kind, count): &(DeviceKind, u64)| (kind.resource, *count);
        let of_a_pod = if job.is_mpi() { &mut demand.per_node } else { &mut demand.per_task };
        of_a_pod.extend(claims.own_devices.iter().map(amount));
        demand.per_node.extend(claims.shared_devices.iter().map(amount));
        let neighbours = Neighbours::of(namespace, labels, sample);
        Self::with(job.placement().clone(), sample, [demand, charge], neighbours, claims)
    }

    /// Each role with its claims. `None` if there are none.
    pub fn of_guests<'a>(
        namespace: &str,
        roles: impl Iterator<Item = (&'a Role<'a>, Claims)>,
    ) -> Option<Self> {
        let mut profiles = roles.map(|(role, claims)| {
            let demand = Demand { per_task: role.requests.clone(), ..Demand::default() };
            let outline = &role.wants.outline;
            let neighbours = Neighbours::of(namespace, role.pods[0].labels.clone(), outline);
            Self::with(Placement::default(), outline, [demand.clone(), demand], neighbours, claims)
        });
        let (largest, riders): (_, Vec<_>) = (profiles.next()?, profiles.collect());
        let grace_seconds =
            riders.iter().map(|it| it.grace_seconds).fold(largest.grace_seconds, u32::max);
        Some(Self { riders, grace_seconds, ..largest })
    }

    fn with(
        placement: Placement,
        sample: &PodSpec,
        [demand, charge]: [Demand; 2],
        neighbours: Option<Neighbours>,
        claims: Claims,
    ) -> Self {
        let rules = PodRules::new(sample, claims.affinities);
        let devices = claims.own_devices.into_iter().chain(claims.shared_devices);
        Self {
            demand,
            scope: Scope::of(sample, &charge.of(1)),
            charge,
            rules_key: format!("{placement:?} {rules:?}").into(),
            placement,
            rules,
            on_one_node: !claims.tied_by.is_empty(),
            tied_by: claims.tied_by,
            riders: Vec::new(),
            grace_seconds: grace_seconds(sample),
            needs_scheduler: handover::is_certain(sample) || !claims.first_uses.is_empty(),
            neighbours,
            devices: devices.map(|(kind, _)| kind).collect(),
            first_uses: claims.first_uses,
            is_provisional: claims.is_provisional,
        }
    }

    /// A stand-in for when admission's answer is not to be had.
    pub fn as_built(job: &HpcJobSpec, limits: Limits, namespace: &str, sample: Pod) -> Self {
        Self::new(job, limits, namespace, sample, Claims::default())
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
