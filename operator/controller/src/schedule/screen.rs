//! What a job must pass before it is planned: its queue, its Reservation and admission.

use std::{sync::Arc, time::Duration};

use berth_crds::{QueueSpec, Reason, Walltime};

use super::{Candidate, Inputs, Outputs, Standing, Verdict};
use crate::{
    admission::{Admissions, Answer, Context, Probe},
    gang::Blueprint,
    model::{job::LiveJob, profile::Profile},
};

/// How long later jobs wait for an earlier one's dry run. It keeps the queue's order without
/// letting one slow webhook hold everybody up.
const ADMISSION_PATIENCE: Duration = Duration::from_millis(500);

/// How long a dry run may take before the job says that it waits for one.
const ADMISSION_SILENCE: Duration = Duration::from_secs(5);

/// After a restart nothing starts until the promised jobs' dry runs are back. That wait ends when
/// no answer has come for [`ADMISSION_SILENCE`], or after this long.
const LONGEST_BLINDNESS: Duration = Duration::from_mins(1);

/// How many dry runs in a row may go unanswered before a job loses its promise.
const FAILURES_FORGIVEN: u32 = 5;

pub enum Screening<'a> {
    Passed(Box<Candidate<'a>>),
    Decided(Verdict),
    /// Its dry run is on its way, and later jobs wait for it.
    Asking,
    /// Its dry run is slow, and later jobs go on.
    Deferred,
}

pub fn screen<'a>(
    job: LiveJob<'a>,
    standing: Standing<'a>,
    admissions: &mut Admissions,
    inputs: Inputs<'a>,
    outputs: &mut Outputs,
) -> Screening<'a> {
    let Inputs { index, settings, now, .. } = inputs;
    let Some(queue) = index.queues.named(&job.spec.queue) else {
        let message = format!(
            "There is no Queue named {}: see `kubectl get queues.berth.dev`.",
            job.spec.queue
        );
        return Screening::Decided(Verdict::wait(Reason::QueueNotFound, message));
    };
    let walltime = job.spec.walltime.or(queue.default_walltime());
    if let Some(message) = over_limit(job, queue, walltime) {
        return Screening::Decided(Verdict::wait(Reason::QueueLimit, message));
    }
    if let Some(message) = barred_from_reservation(job, inputs) {
        return Screening::Decided(Verdict::wait(Reason::Reservation, message));
    }

    let namespace = &job.job.key.namespace;
    let limits = index.required_limits(namespace);
    let context = Context { has_deadline: walltime.is_some(), limits };
    let admission = admissions.key_for(job.job);
    let last_answer = admissions.last_answer;
    let (entry, ticket) = admissions.look_up(admission, job.job, context, now);
    outputs.again_by(entry.retry_at().filter(|&at| now < at));
    let sample = || Blueprint::new(job, limits, settings).sample(walltime, now);
    outputs.probes.extend(ticket.map(|ticket| Probe {
        ticket,
        namespace: namespace.clone(),
        spec: job.spec.clone(),
        limits,
        pod: sample(),
    }));

    let passed = |profile, is_confirmed, is_stand_in| {
        let candidate = Candidate {
            job,
            queue,
            admission,
            walltime,
            profile,
            is_confirmed,
            is_stand_in,
            standing,
        };
        Screening::Passed(Box::new(candidate))
    };
    let stand_in = || {
        let as_built = || Arc::new(Profile::as_built(job.spec, limits, sample()));
        passed(standing.profile.cloned().unwrap_or_else(as_built), false, true)
    };
    let patience_ends = match (standing.exists(), standing.profile) {
        (false, _) => entry.since + ADMISSION_PATIENCE,
        (true, None) => {
            (entry.since.max(last_answer) + ADMISSION_SILENCE).min(entry.since + LONGEST_BLINDNESS)
        }
        (true, Some(_)) => now,
    };
    match entry.answer.clone() {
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
        None if job.status.reason.is_some() => Screening::Deferred,
        None if now < entry.since + ADMISSION_SILENCE => {
            outputs.again_by(Some(entry.since + ADMISSION_SILENCE));
            Screening::Deferred
        }
        None => Screening::Decided(Verdict::wait(
            Reason::AdmissionPending,
            "Waiting for the API server to check its pods.",
        )),
    }
}

fn over_limit(job: LiveJob, queue: &QueueSpec, walltime: Option<Walltime>) -> Option<String> {
    let (field, max) = match queue.max_walltime() {
        Some(max) if walltime > Some(max) => ("walltime", max.to_string()),
        _ if i64::from(job.spec.priority) > queue.max_priority.into() => {
            ("priority", queue.max_priority.to_string())
        }
        _ => return None,
    };
    Some(format!("Queue {} allows a {field} of {max} at most: lower spec.{field}.", job.spec.queue))
}

fn barred_from_reservation(job: LiveJob, inputs: Inputs) -> Option<String> {
    let name = job.spec.placement().reservation.as_ref()?;
    let namespace = &job.job.key.namespace;
    let Some(reservation) = inputs.index.reservations.named(name) else {
        return Some(format!(
            "There is no Reservation named {name}: see `kubectl get reservations.berth.dev`."
        ));
    };
    match &reservation.spec {
        Err(_) => Some(format!("Reservation {name} is invalid: see its status.")),
        Ok(spec) if !spec.namespaces.contains(namespace) => {
            Some(format!("Reservation {name} is not for namespace {namespace}."))
        }
        Ok(_) if reservation.windows(inputs.now).next().is_none() => {
            Some(format!("Reservation {name} has ended: remove placement.reservation."))
        }
        Ok(_) => None,
    }
}
