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

    let passed = |profile, is_confirmed| {
        Screening::Passed(Box::new(Candidate {
            job,
            queue,
            admission,
            walltime,
            profile,
            is_confirmed,
            standing,
        }))
    };
    let is_early = now < entry.since + ADMISSION_PATIENCE;
    match (entry.answer.clone(), standing.profile) {
        (Some(Answer::Admitted(profile)), _) => passed(profile, true),
        (Some(Answer::OverQuota(profile, _)), _) => passed(profile, false),
        (Some(Answer::Invalid(words)), _) => Screening::Decided(Verdict::Invalid(words)),
        // A promise outlasts a server that cannot answer for a while.
        (None | Some(Answer::Refused(Reason::AdmissionPending, _)), Some(profile)) => {
            passed(profile.clone(), false)
        }
        (None, _) if is_early && !standing.is_edited => {
            outputs.again_by(Some(entry.since + ADMISSION_PATIENCE));
            Screening::Asking
        }
        (None | Some(Answer::Refused(Reason::AdmissionPending, _)), _) if standing.exists() => {
            passed(Arc::new(Profile::as_built(job.spec, limits, sample())), false)
        }
        (Some(Answer::Refused(reason, message)), _) => {
            Screening::Decided(Verdict::wait(reason, message))
        }
        // A reason from before a restart is more use than this one.
        (None, _) if job.status.reason.is_some() => Screening::Deferred,
        (None, _) if now < entry.since + ADMISSION_SILENCE => {
            outputs.again_by(Some(entry.since + ADMISSION_SILENCE));
            Screening::Deferred
        }
        (None, _) => Screening::Decided(Verdict::wait(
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
