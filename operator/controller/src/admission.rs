//! What admission will do to a job's pods, learnt by a dry run before the job is planned.
//!
//! LimitRanges, RuntimeClasses and webhooks change pods and never templates, so only the server
//! can say how large a pod will be, or whether it will be refused.

use std::{collections::HashMap, sync::Arc, time::Duration};

use berth_crds::{HpcJobSpec, Reason};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};

use crate::{
    backoff::Backoff,
    model::{
        job::{Fingerprint, Job},
        profile::Profile,
    },
};

/// How long an answer serves jobs that are submitted after it.
const FRESH: Duration = Duration::from_mins(1);

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(1) };

/// Half of what a namespace may have in flight, so that dry runs never crowd out real writes.
const PROBES_PER_NAMESPACE: usize = 16;

/// A dry run to make.
pub struct Probe {
    pub ticket: Ticket,
    pub namespace: String,
    pub spec: Arc<HpcJobSpec>,
    pub limit_cpu: bool,
    pub pod: Pod,
}

/// Matches an answer to its question.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticket(Fingerprint, u64);

#[derive(Clone, Debug)]
pub enum Answer {
    Admitted(Arc<Profile>),
    /// A full quota hid the answer, so the profile is of the pod as Berth built it. That is good
    /// enough to wait by, which spares a dry run for every waiting job each time a pod ends.
    OverQuota(Arc<Profile>, String),
    /// Refused for now.
    Refused(Reason, String),
    Invalid(String),
}

/// What shapes a pod besides the job's spec.
#[derive(Clone, Copy, PartialEq)]
pub struct Context {
    pub has_deadline: bool,
    pub limit_cpu: bool,
}

pub struct Entry {
    namespace: String,
    context: Context,
    /// The dry run under way.
    ticket: Option<Ticket>,
    pub answer: Option<Answer>,
    /// When the answer came, or else when it was first wanted.
    pub since: Timestamp,
    refusals: u32,
    in_use: bool,
}

impl Entry {
    /// When a refusal is worth asking about again.
    pub fn retry_at(&self) -> Option<Timestamp> {
        let is_refused = matches!(self.answer, Some(Answer::Refused(..)));
        is_refused.then(|| self.since + RETRY.after(self.refusals.saturating_sub(1)))
    }
}

#[derive(Default)]
pub struct Admissions {
    entries: HashMap<Fingerprint, Entry>,
    tickets: u64,
    /// Dry runs under way, by namespace.
    probing: HashMap<String, usize>,
}

impl Admissions {
    /// What is known for a job, and a ticket if a dry run should be made now.
    pub fn look_up(
        &mut self,
        job: &Job,
        context: Context,
        now: Timestamp,
    ) -> (&Entry, Option<Ticket>) {
        let namespace = &job.key.namespace;
        let unasked = || Entry {
            namespace: namespace.clone(),
            context,
            ticket: None,
            answer: None,
            since: now,
            refusals: 0,
            in_use: true,
        };
        let entry = self.entries.entry(job.fingerprint).or_insert_with(unasked);
        if entry.context != context || entry.since + FRESH < job.arrival.0.min(now) {
            *entry = unasked();
        }
        entry.in_use = true;

        let is_due = entry.answer.is_none() || entry.retry_at().is_some_and(|at| at <= now);
        if !is_due
            || entry.ticket.is_some()
            || self.probing.get(namespace) == Some(&PROBES_PER_NAMESPACE)
        {
            return (entry, None);
        }
        *self.probing.entry(namespace.clone()).or_default() += 1;
        self.tickets += 1;
        entry.ticket = Some(Ticket(job.fingerprint, self.tickets));
        (entry, entry.ticket)
    }

    pub fn record(&mut self, namespace: &str, ticket: Ticket, answer: Answer, now: Timestamp) {
        self.probing.entry(namespace.into()).and_modify(|count| *count -= 1);
        self.probing.retain(|_, count| *count > 0);
        if let Some(entry) = self.entries.get_mut(&ticket.0).filter(|it| it.ticket == Some(ticket))
        {
            let is_refusal = matches!(answer, Answer::Refused(..) | Answer::OverQuota(..));
            entry.refusals = if is_refusal { entry.refusals + 1 } else { 0 };
            (entry.ticket, entry.answer, entry.since) = (None, Some(answer), now);
        }
    }

    /// The quota seems to have room again, so the real answer can be had.
    pub fn ask_again(&mut self, fingerprint: Fingerprint, now: Timestamp) {
        let Some(entry) = self.entries.get_mut(&fingerprint) else { return };
        match entry.answer.take() {
            // With no answer on file, the job keeps its place while the server is asked.
            Some(Answer::OverQuota(..)) if entry.refusals == 1 => entry.since = now,
            // The server has disagreed with that guess before, so go by its word and back off.
            Some(Answer::OverQuota(_, words)) => {
                entry.answer = Some(Answer::Refused(Reason::Quota, words))
            }
            other => entry.answer = other,
        }
    }

    pub fn forget(&mut self, fingerprint: Fingerprint) {
        self.entries.remove(&fingerprint);
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.entries.retain(|_, entry| entry.namespace != namespace);
    }

    /// Drops old answers that no job has looked up since the last call.
    pub fn prune(&mut self, now: Timestamp) {
        self.entries
            .retain(|_, entry| std::mem::take(&mut entry.in_use) || now < entry.since + FRESH);
    }
}
