//! No job is lost or run twice, and each ends as its pods did.

use crate::{
    Rule, Verdict,
    objects::{DOOMED, Job, Pod},
    world::{Attempt, AttemptId, World},
};

/// The chart's default.
const MAX_DISRUPTIONS: u32 = 10;

pub fn on_new_pod<'h>(world: &World<'h>, pod: &'h Pod, verdict: &mut Verdict) {
    let Some(id) = AttemptId::of(pod).filter(|id| world.jobs.contains_key(id.job)) else { return };
    let (job, rank) = (world.job(id), pod.number("berth.dev/index").unwrap_or(0));
    verdict.count("pods", 1);
    for (other, attempt) in world.attempts_of(id.job, id.index) {
        let when = if *other == id {
            attempt.members.contains_key(&rank).then_some("again")
        } else if attempt.has_succeeded(job) && !attempt.is_cut_off && attempt.notice.is_none() {
            Some("after a success")
        } else {
            attempt
                .at_work()
                .next()
                .filter(|_| !attempt.is_cut_off)
                .map(|_| "beside another attempt")
        };
        if let Some(when) = when {
            verdict.breach(
                Rule::RunTwice,
                &job.metadata.name,
                format!("got pod {} {when}", pod.metadata.name),
            );
        }
    }
}

pub fn on_deletion(world: &World, job: &Job, verdict: &mut Verdict) {
    let meta = &job.metadata;
    let is_users_wish =
        meta.labels.contains_key(DOOMED) || world.deleted_namespaces.contains(&*meta.namespace);
    if !job.is_final() && is_users_wish {
        verdict.count("jobs deleted unfinished", 1);
    } else if !is_users_wish && !(job.is_final() && job.spec.ttl_after_finished.is_some()) {
        verdict.breach(Rule::LostJob, &meta.name, "was deleted unasked");
    }
}

pub fn on_status<'h>(world: &World<'h>, before: &Job, job: &'h Job, verdict: &mut Verdict) {
    let (name, status) = (&job.metadata.name, &job.status);
    if status.phase == before.status.phase {
        if status.phase == "Pending" && status.reason != before.status.reason {
            verdict.count(&format!("waits for {}", status.reason), 1);
        }
        return;
    }
    if before.is_final() {
        return verdict.breach(
            Rule::RunTwice,
            name,
            format!("is {} after it had ended", status.phase),
        );
    }
    if status.phase == "Pending" && before.is_active() {
        verdict.count(&format!("requeues for {}", status.reason), 1);
    }
    if status.phase == "Starting" && !status.routed_by.is_empty() {
        verdict.count("starts by a route", 1);
    }
    if job.is_final() {
        verdict.count(&format!("jobs {} ({})", status.phase, status.reason), 1);
        verdict.count("arrays ended", job.spec.array.is_some().into());
        if !is_borne_out(world, job) {
            verdict.breach(
                Rule::WrongOutcome,
                name,
                format!("is {} ({}) without cause", status.phase, status.reason),
            );
        }
    }
}

fn is_borne_out<'h>(world: &World<'h>, job: &'h Job) -> bool {
    let gangs: Vec<_> = match &job.spec.array {
        Some(array) => array.indices().map(Some).collect(),
        None => vec![None],
    };
    let last = |&index| world.attempts_of(&job.metadata.uid, index).last().map(|(_, it)| it);
    let status = &job.status;
    match (&*status.phase, &*status.reason) {
        ("Succeeded", _) => gangs
            .iter()
            .all(|it| last(it).is_some_and(|it| it.has_succeeded(job) && is_in_time(job, it))),
        ("Cancelled", _) => job.spec.cancel,
        (_, "Error") => {
            let mut members = gangs.iter().filter_map(last).flat_map(|it| it.members.values());
            members.any(|it| it.succeeded == Some(false))
        }
        (_, "Walltime") => status.deadline.is_some_and(|at| at <= world.now),
        _ => status.disruptions > MAX_DISRUPTIONS,
    }
}

fn is_in_time(job: &Job, attempt: &Attempt) -> bool {
    let deciders = attempt.members.range(..job.deciders());
    let last_exit = deciders.filter_map(|(_, it)| it.latest.finished_at()).max();
    [job.status.deadline, attempt.notice]
        .into_iter()
        .flatten()
        .all(|limit| last_exit <= Some(limit))
}
