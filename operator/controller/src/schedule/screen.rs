//! Has admission look at a job's pods, for each route that takes it.

use std::{rc::Rc, sync::Arc, time::Duration};

use berth_crds::{Reason, Walltime};
use hashbrown::HashMap;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::{Candidate, Inputs, Outputs, Standing, Verdict, Waiting, vetting::Vetted};
use crate::{
    admission::{Admissions, Answer, Probe, Subject},
    gang::Blueprint,
    model::{job::LiveJob, lap::digest},
    policy::Route,
};

/// How long later jobs wait for an earlier one's dry run. It keeps the queue's order without
/// letting one slow webhook hold everybody up.
const ADMISSION_PATIENCE: Duration = Duration::from_millis(500);

/// How long a job may be without a reason before it says that it waits for a dry run.
const ADMISSION_SILENCE: Duration = Duration::from_secs(5);

/// After a restart nothing starts until the promised jobs' dry runs are back. That wait ends when
/// no answer has come for [`ADMISSION_SILENCE`], or after this long.
const LONGEST_BLINDNESS: Duration = Duration::from_mins(1);

/// How many dry runs in a row may go unanswered before a job loses its promise.
const FAILURES_FORGIVEN: u32 = 5;

/// How often a namespace's edits may hold up the jobs of others. An old job is ahead of nearly all,
/// so to edit it again and again would stop them.
const EDIT_INTERVAL: Duration = Duration::from_secs(10);

/// By namespace, when its edits last began to do so.
#[derive(Default)]
pub struct Edits(HashMap<String, Timestamp>);

impl Edits {
    pub fn may_hold_up_others(&mut self, namespace: &str, now: Timestamp) -> bool {
        self.0.retain(|_, since| now < *since + EDIT_INTERVAL);
        now < *self.0.entry_ref(namespace).or_insert(now) + ADMISSION_PATIENCE
    }
}

pub enum Screening<'a> {
    /// By one route or more.
    Passed(Vec<Candidate<'a>>),
    Decided(Verdict),
    /// Its dry run is on its way, and later jobs wait for it.
    Asking,
    /// Its dry run is slow, and later jobs go on.
    Deferred,
}

pub fn screen<'a>(
    job: LiveJob<'a>,
    vetted: Result<Rc<Vetted<'a>>, Waiting>,
    standing: Standing<'a>,
    admissions: &mut Admissions,
    inputs: Inputs<'a>,
    outputs: &mut Outputs,
) -> Screening<'a> {
    let vetted = match vetted {
        Ok(vetted) => vetted,
        Err(waiting) => return Screening::Decided(Verdict::Wait(waiting)),
    };
    // A promise by a route that is gone may still hold by another.
    let promised = vetted.routes.iter().position(|(route, _)| standing.is_by(route)).unwrap_or(0);
    let (mut passed, mut decided, mut undecided) = (Vec::new(), Vec::new(), None);
    let has_promise = standing.exists();
    for (nth, &route) in vetted.routes.iter().enumerate() {
        let standing = if nth == promised { standing } else { standing.without_promise() };
        match admit(job, &vetted, route, standing, admissions, inputs, outputs) {
            Screening::Passed(one) if passed.is_empty() => passed = one,
            Screening::Passed(one) => {
                passed.extend(one.into_iter().map(|it| Candidate { is_alternative: true, ..it }));
            }
            Screening::Decided(verdict) => decided.push((route.0, verdict)),
            Screening::Asking if nth == promised || !has_promise => {
                undecided = Some(Screening::Asking)
            }
            Screening::Asking | Screening::Deferred => {
                _ = undecided.get_or_insert(Screening::Deferred)
            }
        }
    }
    match undecided {
        Some(Screening::Asking) => Screening::Asking,
        _ if !passed.is_empty() => Screening::Passed(passed),
        Some(deferred) => deferred,
        None => Screening::Decided(refused(&vetted, decided)),
    }
}

/// For a job that no route takes.
fn refused(vetted: &Vetted, mut decided: Vec<(&Arc<Route>, Verdict)>) -> Verdict {
    let is_invalid = |(_, verdict): &(_, Verdict)| matches!(verdict, Verdict::Invalid(_));
    if vetted.refusals.is_empty() && !decided.is_empty() && decided.iter().all(is_invalid) {
        return decided.swap_remove(0).1;
    }
    let waiting = decided.into_iter().filter_map(|(route, verdict)| match verdict {
        Verdict::Wait(waiting) => Some((&**route, waiting)),
        Verdict::Invalid(words) => Some((route, Waiting::new(Reason::Invalid, words))),
        _ => None,
    });
    Verdict::Wait(by_destination(waiting.collect(), vetted))
}

/// Why a job waits, given why it does on each route.
pub fn summarize(routes: &[Candidate], waiting: Vec<Waiting>) -> Waiting {
    by_destination(routes.iter().map(|it| &**it.route).zip(waiting).collect(), &routes[0].vetted)
}

fn by_destination(mut waiting: Vec<(&Route, Waiting)>, vetted: &Vetted) -> Waiting {
    if let [(route, _)] = &waiting[..]
        && route.names().nth(1).is_none()
    {
        return waiting.swap_remove(0).1;
    }
    let can_run = waiting.iter().any(|(_, it)| it.can_run);
    waiting.retain(|(_, it)| it.can_run == can_run);
    // Those that would take it another day matter more than those that never would.
    let refusals = vetted.refusals.iter().filter(|_| !can_run);
    let of_refusal = refusals
        .clone()
        .min_by_key(|it| !matches!(it.reason, Reason::QueueStopped | Reason::QueueClosed));
    let reason = waiting.iter().map(|(_, it)| it.reason).min_by_key(|it| !it.is_queueing());
    let reason = reason.or(of_refusal.map(|it| it.reason));

    let messages = waiting.iter().map(|(_, it)| &it.message).unique();
    let of_routes = messages.map(|message| {
        let alike = waiting.iter().filter(|(_, it)| it.message == *message);
        format!(
            "In Queue {}: {message}",
            alike.map(|(route, _)| route.destination()).unique().join(" or ")
        )
    });
    let message = of_routes.chain(refusals.map(|it| it.message.clone()).unique()).join(" ");
    Waiting { can_run, ..Waiting::new(reason.unwrap_or(Reason::QueueNotFound), message) }
}

fn admit<'a>(
    job: LiveJob<'a>,
    vetted: &Rc<Vetted<'a>>,
    (route, walltime): (&'a Arc<Route>, Option<Walltime>),
    standing: Standing<'a>,
    admissions: &mut Admissions,
    inputs: Inputs<'a>,
    outputs: &mut Outputs,
) -> Screening<'a> {
    let Inputs { index, settings, now, .. } = inputs;
    let namespace = &job.job.key.namespace;
    let limits = index.required_limits(namespace);
    let admission = admissions.key_for(job.job, digest((route.defaults_key, walltime.is_some())));
    let last_answer = admissions.last_answer;
    let (entry, ticket) = admissions.look_up(admission, job.job, limits, now);
    outputs.again_by(entry.retry_at().filter(|&at| now < at));
    let subject = || match &job.job.party {
        Some(party) => Subject::Guests(party.clone()),
        None => {
            let pod = Blueprint::new(job, route, limits, settings).sample(walltime, now);
            Subject::Job { spec: route.complete(job.spec), limits, pod: Box::new(pod) }
        }
    };
    let probe = |ticket| Probe { ticket, namespace: namespace.clone(), subject: subject() };
    outputs.probes.extend(ticket.map(probe));
    if entry.answer.is_none() && (standing.exists() || job.spec.priority > 0) {
        outputs.urgent.insert(admission);
    }

    let passed = |profile, is_confirmed, is_stand_in| {
        let candidate = Candidate {
            job,
            vetted: vetted.clone(),
            route,
            is_alternative: false,
            admission,
            walltime,
            profile,
            is_confirmed,
            is_stand_in,
            standing,
        };
        Screening::Passed(vec![candidate])
    };
    let stand_in = || {
        let profile =
            standing.profile.cloned().or_else(|| subject().stand_in(namespace).map(Arc::new));
        profile.map_or(Screening::Deferred, |profile| passed(profile, false, true))
    };
    let patience_ends = match (standing.exists(), standing.profile) {
        (false, _) => entry.since + ADMISSION_PATIENCE,
        (true, None) => {
            (entry.since.max(last_answer) + ADMISSION_SILENCE).min(entry.since + LONGEST_BLINDNESS)
        }
        (true, Some(_)) => now,
    };
    // From the job's arrival, or each new leader would begin the silence again.
    let silence_ends = entry.since.min(job.job.arrival.0) + ADMISSION_SILENCE;
    let has_reason = || {
        let array = job.job.key.in_array().and_then(|(array, _)| index.jobs.get(&array));
        array.unwrap_or(job.job).status.as_ref().is_some_and(|it| it.reason.is_some())
    };
    match entry.answer.clone() {
        Some(Answer::Admitted(profile) | Answer::OverQuota(profile, _))
            if let Some(it) =
                route.refusal_of_pods(&profile.charge, job.spec.tasks, job.spec.fewest_nodes()) =>
        {
            Screening::Decided(Verdict::wait(it.reason, it.message))
        }
        Some(Answer::Admitted(profile)) => passed(profile, true, false),
        Some(Answer::OverQuota(profile, _)) => passed(profile, false, false),
        Some(Answer::Invalid(words)) => Screening::Decided(Verdict::Invalid(words)),
        Some(Answer::Refused(Reason::AdmissionPending, _))
            if standing.exists() && entry.refusals <= FAILURES_FORGIVEN =>
        {
            stand_in()
        }
        Some(Answer::Refused(reason, message)) => {
            Screening::Decided(Verdict::wait(reason, message))
        }
        None if now < patience_ends => {
            outputs.again_by(Some(patience_ends));
            Screening::Asking
        }
        None if standing.exists() => stand_in(),
        // A reason from before a restart is more use than this one.
        None if has_reason() => Screening::Deferred,
        None if now < silence_ends => {
            outputs.again_by(Some(silence_ends));
            Screening::Deferred
        }
        None => Screening::Decided(Verdict::wait(
            Reason::AdmissionPending,
            "Waiting for the API server to check its pods.",
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_namespace_that_keeps_editing_holds_up_others_for_a_twentieth_of_the_time() {
        let mut edits = Edits::default();
        let instants =
            (0..1000).map(|tenths| Timestamp::UNIX_EPOCH + Duration::from_millis(100 * tenths));
        assert_eq!(instants.filter(|&now| edits.may_hold_up_others("a", now)).count(), 50);
    }
}
