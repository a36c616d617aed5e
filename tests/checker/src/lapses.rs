//! What may be so while the operator is away, but must not last.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use crate::{
    Rule, Verdict,
    objects::{Job, Pod},
    world::{Attempt, AttemptId, World},
};

/// Long enough for one outage to follow another on a busy machine.
const PATIENCE: SignedDuration = SignedDuration::from_mins(5);

/// The rule, the job and what is amiss with it.
type Lapse<'h> = (Rule, &'h str, &'h str);

#[derive(Default)]
pub struct Lapses<'h> {
    since: BTreeMap<Lapse<'h>, Timestamp>,
}

impl<'h> Lapses<'h> {
    pub fn look(&mut self, world: &World<'h>, verdict: &mut Verdict) {
        let mut before = std::mem::take(&mut self.since);
        for lapse in lapses(world) {
            self.since.entry(lapse).or_insert_with(|| before.remove(&lapse).unwrap_or(world.now));
        }
        for ((rule, job, what), since) in before {
            let lasted = world.now.duration_since(since);
            let longest = verdict.longest.entry(rule).or_default();
            *longest = lasted.max(*longest);
            if lasted > PATIENCE {
                verdict.breach(rule, job, format!("for {lasted:#}: {what}"));
            }
        }
    }

    pub fn finish(mut self, world: &World<'h>, verdict: &mut Verdict) {
        self.look(world, verdict);
        let present = world.jobs.values().filter(|it| !it.is_gone).map(|it| it.latest);
        let unfinished = present.filter(|job| !job.is_final() && !runs(world, job));
        let lost = unfinished.map(|job| (Rule::LostJob, &*job.metadata.name, &*job.status.message));
        for (rule, job, what) in self.since.into_keys().chain(lost) {
            verdict.unsettled += 1;
            verdict.breach(rule, job, format!("at the end: {what}"));
        }
    }
}

fn runs<'h>(world: &World<'h>, job: &'h Job) -> bool {
    let mut running = world.running().filter(|(id, _)| id.job == job.metadata.uid);
    job.status.phase == "Running" && running.any(|(_, it)| it.at_work().next().is_some())
}

fn lapses<'h>(world: &World<'h>) -> impl Iterator<Item = Lapse<'h>> {
    let gangs = world.running().filter(|(_, attempt)| is_partial(world, attempt));
    let gangs = gangs
        .map(|(id, _)| (Rule::PartialGang, &*world.job(id).metadata.name, "a part of it runs"));

    let working = world.running().filter(|(_, it)| it.at_work().next().is_some());
    let overdue = working
        .map(|(id, _)| world.job(id))
        .filter(|job| job.status.deadline.is_some_and(|at| at < world.now));
    let overdue =
        overdue.map(|job| (Rule::Overdue, &*job.metadata.name, "it runs past its walltime"));

    let present = world.jobs.values().filter(|it| !it.is_gone).map(|it| it.latest);
    let waits = present.filter(|job| job.status.phase == "Pending").filter_map(|job| {
        let (name, status) = (&*job.metadata.name, &job.status);
        if status.reason.is_empty() || status.message.is_empty() {
            return Some((Rule::Unexplained, name, "it does not say why it waits"));
        }
        let is_late = status.reservation.as_ref().is_some_and(|it| it.start_by < world.now);
        is_late.then_some((Rule::BrokenPromise, name, "its promised time has passed"))
    });

    let pods = world.pods.values().filter_map(|pod| {
        AttemptId::of(pod).filter(|&id| is_left_over(world, id, pod))?;
        Some((Rule::LeakedPod, &**pod.metadata.labels.get("berth.dev/job")?, &*pod.metadata.name))
    });

    let secrets = world.secrets.values().filter_map(|secret| {
        let meta = &secret.metadata;
        let job = world.jobs.get(&**meta.labels.get("berth.dev/job-uid")?);
        let is_used = job.is_some_and(|it| {
            !it.is_gone && it.latest.status.key_secret.as_ref() == Some(&meta.name)
        });
        (!is_used).then_some((
            Rule::LeakedSecret,
            &**meta.labels.get("berth.dev/job")?,
            &*meta.name,
        ))
    });
    gangs.chain(overdue).chain(waits).chain(pods).chain(secrets)
}

fn is_partial(world: &World, attempt: &Attempt) -> bool {
    let working =
        attempt.at_work().filter(|it| world.nodes.contains_key(&*it.latest.spec.node_name)).count();
    let done = attempt.members.values().filter(|it| it.succeeded == Some(true)).count();
    working > 0 && working + done < attempt.size
}

/// A pod that has ended may stay for its log, as long as its job does.
fn is_left_over(world: &World, id: AttemptId, pod: &Pod) -> bool {
    let Some(job) = world.jobs.get(id.job).filter(|it| !it.is_gone).map(|it| it.latest) else {
        return true;
    };
    let is_current = match id.index {
        Some(_) => !job.is_final(),
        None => job.is_active() && job.status.attempts == id.number,
    };
    let meta = &pod.metadata;
    !is_current
        && (!pod.has_ended() || !meta.finalizers.is_empty() || meta.deletion_timestamp.is_some())
}
