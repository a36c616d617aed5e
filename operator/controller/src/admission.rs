//! What admission will do to a job's pods, learnt by a dry run before the job is planned.
//!
//! LimitRanges, RuntimeClasses and webhooks change pods and never templates, so only the server
//! can say how large a pod will be, or whether it will be refused.

use std::{sync::Arc, time::Duration};

use berth_crds::{HpcJobSpec, Reason};
use hashbrown::HashMap;
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};

use crate::{
    backoff::Backoff,
    model::{
        job::{Fingerprint, Job},
        party::Party,
        policy::Limits,
        profile::{Claims, Profile},
    },
};

/// How long an answer serves jobs that are submitted after it.
const FRESH: Duration = Duration::from_mins(1);

/// How long an answer lasts that rests on which volumes and claims are free.
const PROVISIONAL: Duration = Duration::from_secs(30);

const RETRY: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(1) };

/// A dry run to make.
pub struct Probe {
    pub ticket: Ticket,
    pub namespace: String,
    pub subject: Subject,
}

pub enum Subject {
    Job {
        spec: Arc<HpcJobSpec>,
        limits: Limits,
        pod: Box<Pod>,
    },
    /// Their pods have passed admission, so only their claims are looked up.
    Guests(Arc<Party>),
}

impl Subject {
    /// A stand-in for when the answer is not to be had.
    pub fn stand_in(self, namespace: &str) -> Option<Profile> {
        match self {
            Self::Job { spec, limits, pod } => {
                Some(Profile::as_built(&spec, limits, namespace, *pod))
            }
            Self::Guests(party) => Profile::of_guests(
                namespace,
                party.roles().iter().map(|it| (it, Claims::default())),
            ),
        }
    }
}

/// A spec, and a digest of what a route adds to its pods.
pub type Question = (Fingerprint, u64);

/// Matches an answer to its question.
#[derive(Clone, Copy, PartialEq)]
pub struct Ticket(pub Question, u64);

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

pub struct Entry {
    namespace: String,
    limits: Limits,
    /// The dry run under way.
    ticket: Option<Ticket>,
    pub answer: Option<Answer>,
    /// When the answer came, or else when it was first wanted.
    pub since: Timestamp,
    pub refusals: u32,
    in_use: bool,
}

impl Entry {
    /// When the answer is worth asking for again.
    pub fn retry_at(&self) -> Option<Timestamp> {
        match self.answer.as_ref()? {
            Answer::Refused(..) => Some(self.since + RETRY.after(self.refusals.saturating_sub(1))),
            Answer::Admitted(profile) if profile.is_provisional => Some(self.since + PROVISIONAL),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Admissions {
    entries: HashMap<Question, Entry>,
    tickets: u64,
    pub last_answer: Timestamp,
}

impl Admissions {
    /// Which answer serves a job. Its family's does while that is good news. A refusal may be
    /// about what one sibling runs, and so may a failed attempt, so then each job asks for itself.
    pub fn key_for(&self, job: &Job, route: u64) -> Question {
        let has_tried = job.status.as_ref().is_some_and(|status| status.attempts > 0);
        let of_family =
            self.entries.get(&(job.family, route)).and_then(|entry| entry.answer.as_ref());
        let is_refused = matches!(of_family, Some(Answer::Refused(..) | Answer::Invalid(_)));
        let has_asked = self.entries.contains_key(&(job.fingerprint, route));
        (if has_tried || is_refused || has_asked { job.fingerprint } else { job.family }, route)
    }

    /// What is known under a key, and a ticket if a dry run should be made now.
    pub fn look_up(
        &mut self,
        key: Question,
        job: &Job,
        limits: Limits,
        now: Timestamp,
    ) -> (&Entry, Option<Ticket>) {
        let unasked = || Entry {
            namespace: job.key.namespace.clone(),
            limits,
            ticket: None,
            answer: None,
            since: now,
            refusals: 0,
            in_use: true,
        };
        let entry = self.entries.entry(key).or_insert_with(unasked);
        if entry.limits != limits || entry.since + FRESH < job.arrival.0.min(now) {
            *entry = unasked();
        }
        entry.in_use = true;

        let is_due = entry.answer.is_none() || entry.retry_at().is_some_and(|at| at <= now);
        if !is_due || entry.ticket.is_some() {
            return (entry, None);
        }
        self.tickets += 1;
        entry.ticket = Some(Ticket(key, self.tickets));
        (entry, entry.ticket)
    }

    pub fn record(&mut self, ticket: Ticket, answer: Answer, now: Timestamp) {
        if let Some(entry) = self.entries.get_mut(&ticket.0).filter(|it| it.ticket == Some(ticket))
        {
            let is_refusal = matches!(answer, Answer::Refused(..) | Answer::OverQuota(..));
            entry.refusals = if is_refusal { entry.refusals + 1 } else { 0 };
            (entry.ticket, entry.answer, entry.since) = (None, Some(answer), now);
            self.last_answer = now;
        }
    }

    /// The quota seems to have room again, so the real answer can be had. Returns whether that
    /// changes anything.
    pub fn ask_again(&mut self, question: Question, now: Timestamp) -> bool {
        let Some(entry) = self.entries.get_mut(&question) else { return false };
        let was_over_quota = matches!(entry.answer, Some(Answer::OverQuota(..)));
        match entry.answer.take() {
            // With no answer on file, the job keeps its place while the server is asked.
            Some(Answer::OverQuota(..)) if entry.refusals == 1 => entry.since = now,
            // The server has disagreed with that guess before, so go by its word and back off.
            Some(Answer::OverQuota(_, words)) => {
                entry.answer = Some(Answer::Refused(Reason::Quota, words))
            }
            other => entry.answer = other,
        }
        was_over_quota
    }

    pub fn forget(&mut self, job: &Job) {
        self.entries.retain(|(spec, _), _| ![job.fingerprint, job.family].contains(spec));
    }

    pub fn forget_namespace(&mut self, namespace: &str) {
        self.entries.retain(|_, entry| entry.namespace != namespace);
    }

    /// Call this when a claim of the namespace may have been tied to a node, or freed.
    pub fn forget_claims(&mut self, namespace: &str) {
        self.entries.retain(|_, entry| match &entry.answer {
            Some(Answer::Admitted(it) | Answer::OverQuota(it, _)) => {
                !it.is_provisional || entry.namespace != namespace
            }
            _ => true,
        });
    }

    /// Drops old answers that no job has looked up since the last call.
    pub fn prune(&mut self, now: Timestamp) {
        self.entries
            .retain(|_, entry| std::mem::take(&mut entry.in_use) || now < entry.since + FRESH);
    }
}
