//! No pod is created beyond a node, a queue's quota or a licence, even for an instant.

use crate::{
    Rule, Verdict,
    objects::{Job, Pod},
    world::{Attempt, AttemptId, World},
};

pub fn on_new_pod(world: &World, pod: &Pod, verdict: &mut Verdict) {
    let Some((id, ticket)) = AttemptId::of(pod).zip(pod.ticket()) else { return };
    let Some(job) = world.jobs.get(id.job).map(|it| it.latest) else { return };
    let name = &job.metadata.name;

    let members = world.running().flat_map(|(_, attempt)| attempt.members.values());
    let live = members.filter(|it| it.stopped.is_none()).map(|it| it.latest);
    let beside: Vec<_> =
        live.filter(|it| it.spec.node_name == pod.spec.node_name).chain([pod]).collect();
    for resource in ["cpu", "memory"] {
        let used: u64 = beside.iter().map(|it| it.requests(resource)).sum();
        let room = world
            .nodes
            .get(&*pod.spec.node_name)
            .and_then(|it| it.status.allocatable.get(resource));
        if room.is_some_and(|room| used > room) {
            let names: Vec<_> = beside.iter().map(|it| &it.metadata.name).collect();
            verdict.breach(
                Rule::OverfilledNode,
                name,
                format!("overfills the {resource} of {} with {names:?}", pod.spec.node_name),
            );
        }
    }

    // Pods on a node that is cut off hold these only until a timeout.
    let others = || world.running().filter(|(other, it)| *other != id && !it.is_cut_off);
    for (license, wanted) in &job.spec.licenses {
        let held: u64 =
            others().filter_map(|(id, _)| world.job(id).spec.licenses.get(license)).sum();
        if world.licenses.get(&**license).is_none_or(|it| held + wanted > it.spec.count) {
            verdict.breach(
                Rule::OverLicense,
                name,
                format!("takes {wanted} of {license} beside {held}"),
            );
        }
    }
    for queue in &ticket.queues {
        let Some(quota) = world.queues.get(&**queue).and_then(|it| it.spec.quota.get("cpu")) else {
            continue;
        };
        let through = others().filter(|(_, it)| it.ticket.queues.contains(queue));
        let held: u64 = through.map(|(_, attempt)| millicores(attempt)).sum();
        if held + wanted(world, id, job) > quota {
            verdict.breach(
                Rule::OverQuota,
                name,
                format!("passes the quota of {queue} beside {held}m"),
            );
        }
    }
}

fn millicores(attempt: &Attempt) -> u64 {
    let live = attempt.members.values().filter(|it| it.stopped.is_none());
    live.map(|it| it.latest.requests("cpu")).sum()
}

/// The whole gang's, less its pods that have ended already.
fn wanted(world: &World, id: AttemptId, job: &Job) -> u64 {
    let members = world.attempts.get(&id).into_iter().flat_map(|it| it.members.values());
    let ended: u64 =
        members.filter(|it| it.stopped.is_some()).map(|it| it.latest.requests("cpu")).sum();
    job.millicores().saturating_sub(ended)
}
