//! How a job's tasks become pods.

mod draft;
pub mod handover;
mod identity;
mod names;
pub mod output;
mod pod;
pub mod script;

use std::collections::BTreeMap;

use berth_crds::{
    HpcJobSpec, hostlist,
    hpc_job::NodeShare,
    quantity::{self, ResourceList},
};
use k8s_openapi::api::core::v1::ResourceRequirements;

pub use self::{
    draft::{AGENT_CONTAINER, DEADLINE_ANNOTATION, GANG_ANNOTATION},
    identity::Identity,
    names::label as name_label,
    pod::{Blueprint, SAMPLE_NAME, SAMPLE_UID},
};
use crate::model::{policy::Limits, resource::named_amounts};

/// One pod of a gang.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member<'a> {
    pub index: u32,
    pub node: &'a str,
    pub tasks: u32,
    /// It asks for the job's `resourcesPerNode`.
    pub first_on_node: bool,
}

impl Member<'_> {
    /// The pod that admission is asked about: the gang's first, as far as the spec fixes it.
    pub fn sample(spec: &HpcJobSpec) -> Self {
        let tasks = spec.tasks_per_node.filter(|_| spec.is_mpi()).unwrap_or(1).min(spec.tasks);
        Self { index: 0, node: "", tasks, first_on_node: spec.is_mpi() }
    }
}

pub fn members<'a>(spec: &HpcJobSpec, allocation: &'a [NodeShare]) -> Vec<Member<'a>> {
    let mut members = Vec::new();
    for share in allocation {
        let (pods, tasks) = if spec.is_mpi() { (1, share.tasks) } else { (share.tasks, 1) };
        for on_node in 0..pods {
            let index = members.len() as u32;
            members.push(Member { index, node: &share.node, tasks, first_on_node: on_node == 0 });
        }
    }
    members
}

/// A pod's line in [`berth_agent::contract::GANG_FILE`]. An exclusive job has `node_cpu` to itself.
pub fn line(spec: &HpcJobSpec, member: &Member, address: &str, node_cpu: u64) -> String {
    let Member { tasks, node, .. } = *member;
    if spec.dialect.is_none() {
        return format!("{address} {tasks}\n");
    }
    let asked = task_cores(spec) * u64::from(tasks);
    let cores = if spec.placement().exclusive { asked.max(node_cpu / 1000) } else { asked };
    format!("{address} {tasks} {} {cores}\n", names::host(node))
}

pub fn host_list(allocation: &[NodeShare]) -> String {
    hostlist::abridge(allocation.iter().map(|share| share.node.as_str()))
}

/// The image's entrypoint is not known here, so the agent cannot run it.
pub fn runs_entrypoint(spec: &HpcJobSpec) -> bool {
    spec.command.is_empty() && spec.script.is_none()
}

/// The millicores of one task.
pub fn task_cpu(spec: &HpcJobSpec) -> u64 {
    spec.resources.get("cpu").and_then(|cpu| quantity::amount("cpu", cpu)).unwrap_or(1000)
}

/// The threads that one task may run.
fn task_cores(spec: &HpcJobSpec) -> u64 {
    (task_cpu(spec) / 1000).max(1)
}

/// The processes that `torchrun` starts in a pod: one for each GPU, or else one.
fn torch_processes(spec: &HpcJobSpec, member: &Member) -> u64 {
    let lists = [Some(&spec.resources), member.first_on_node.then_some(&spec.resources_per_node)];
    let gpus = lists.into_iter().flat_map(named_amounts).filter(|(name, _)| name.ends_with("/gpu"));
    gpus.map(|(_, count)| count).fold(0, u64::saturating_add).max(1)
}

/// The resources of a `main` container. CPU has no limit unless the namespace demands one, as
/// throttling one rank stalls all the others. Nor has an exclusive job's memory.
pub fn requirements(
    spec: &HpcJobSpec,
    tasks: u32,
    per_node: bool,
    limits: Limits,
) -> ResourceRequirements {
    let of_task = named_amounts(Some(&spec.resources))
        .filter(|&(name, _)| name != "cpu")
        .chain([("cpu", task_cpu(spec))]);
    let of_tasks = of_task.map(|(name, each)| (name, each.saturating_mul(tasks.into())));
    let mut totals = BTreeMap::<&str, u64>::new();
    for (name, amount) in
        of_tasks.chain(named_amounts(per_node.then_some(&spec.resources_per_node)))
    {
        let total = totals.entry(name).or_default();
        *total = total.saturating_add(amount).min(quantity::MAX);
    }
    let requests: ResourceList = totals
        .into_iter()
        .map(|(name, total)| (name.into(), quantity::quantity(name, total)))
        .collect();
    let is_shared = !spec.placement().exclusive;
    let mut capped = requests.clone();
    capped.retain(|name, _| match name.as_str() {
        "cpu" => limits.cpu,
        "memory" => limits.memory || is_shared,
        _ => true,
    });
    ResourceRequirements { requests: Some(requests), limits: Some(capped), claims: None }
}
