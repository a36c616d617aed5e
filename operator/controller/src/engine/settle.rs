//! Takes in what the executor did. Its writes enter the index at once, ahead of the watches, so
//! that no step is decided on a state that Berth itself has already changed.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use tracing::{debug, warn};

use super::{Alarm, Engine, forecasts::Estimates, orders::Done, reports::Subject};
use crate::{
    admission::{Answer, Ticket},
    backoff::Backoff,
    executor::{Created, Error, Outcome, PodResult},
    index::{Change, Update},
    lifecycle::{Ending, refusal},
    model::{Key, job::Job, pod::Pod},
    schedule::{Trouble, Verdict},
};

const RETRY: Backoff =
    Backoff { first: Duration::from_millis(100), longest: Duration::from_secs(15) };

/// After this many failures in a row, a waiting job gives up the nodes that it was given.
const PATIENCE: u32 = 6;

/// After this many, which take some three minutes, it gives up the room of its promise too.
const PROMISE_PATIENCE: u32 = 20;

pub enum Report {
    Step {
        key: Key,
        is_errand: bool,
        outcome: Outcome,
    },
    Probe(Ticket, Answer),
    Event,
    Order(Key, Option<Done>),
    Forecast(Estimates),
    /// Whether it was saved.
    Archive(bool),
    /// If a status was written, its object as it is now.
    Status(Subject, Option<Update>),
}

pub struct Failure {
    count: u32,
    pub retry_at: Timestamp,
}

impl Failure {
    pub fn trouble(&self, now: Timestamp) -> Option<Trouble> {
        let trouble =
            if self.count < PROMISE_PATIENCE { Trouble::Recent } else { Trouble::Lasting };
        (self.count >= PATIENCE && now < self.retry_at).then_some(trouble)
    }
}

impl Engine {
    pub(super) fn settle(&mut self, report: Report) {
        match report {
            Report::Event => self.errands.under_way -= 1,
            Report::Order(order, done) => self.on_order_done(&order, done),
            Report::Archive(is_saved) => self.on_archive_saved(is_saved),
            Report::Forecast(estimates) => self.take_in_estimates(estimates),
            Report::Status(subject, written) => self.on_reported(&subject, written),
            Report::Probe(ticket, answer) => {
                self.scheduler.admissions.record(ticket, answer, Timestamp::now());
                self.needs_plan = true;
            }
            Report::Step { key, is_errand, outcome } => {
                self.errands.under_way -= usize::from(is_errand);
                self.needs_plan |= self.busy.remove(&key).flatten().is_some();
                let taken_in = self.take_in(&key, outcome);
                self.on_array_written(&key, taken_in.is_ok());
                match taken_in {
                    Ok(()) => drop(self.failing.remove(&key)),
                    Err(error) => self.back_off(&key, &error),
                }
                self.touched.insert(key);
            }
        }
    }

    fn take_in(&mut self, key: &Key, outcome: Outcome) -> Result<(), Error> {
        match outcome {
            Outcome::Recorded(written) => {
                let (job, event) = *written?;
                self.errands.announce(event);
                // The watch may already have reported its deletion.
                if self.index.jobs.get(key).is_some() {
                    self.observe_job(Change::<Job>::put(job));
                }
                Ok(())
            }
            Outcome::Expired(result) => result.map(|()| {
                if self.index.jobs.get(key).is_some() {
                    self.observe_job(Change::Remove(key.clone()));
                    self.index.jobs.keep_out(key.clone());
                }
            }),
            Outcome::GangPublished(result) => match *result {
                // A gang too large for an annotation would be refused for ever.
                (_, Err(error)) if error.is_invalid() => self.abandon_if_refused(key, error),
                result => self.take_in_changed(key, vec![result]),
            },
            Outcome::KeysCreated(result) => {
                self.memories.entry(key.clone()).or_default().keys_created = result.is_ok();
                result.or_else(|error| self.abandon_if_refused(key, error))
            }
            Outcome::PodsCreated(results) => self.take_in_created(key, results),
            Outcome::PodsChanged(results) => self.take_in_changed(key, results),
            Outcome::Seated(results) => self.take_in_seats(key, results),
            Outcome::Bound(results) => self.take_in_bindings(key, results),
        }
    }

    pub(super) fn take_in_changed(
        &mut self,
        key: &Key,
        results: Vec<PodResult>,
    ) -> Result<(), Error> {
        let mut outcome = Ok(());
        for (name, result) in results {
            let pod = Key::new(&key.namespace, &name);
            match result {
                Ok(Some(changed)) if self.index.pods.get(&pod).is_some() => {
                    self.observe_pod(Change::put(changed))
                }
                // Its controller may have made another of that name. The watch will tell.
                Ok(_) if self.index.pods.get(&pod).is_some_and(|it| it.guest.is_some()) => {
                    outcome = outcome.and(Err(Error::Conflict))
                }
                Ok(_) => self.observe_pod(Change::Remove(pod)),
                Err(error) => outcome = Err(error),
            }
        }
        outcome
    }

    fn take_in_created(&mut self, key: &Key, results: Vec<Created>) -> Result<(), Error> {
        let (mut created, mut outcome) = (Vec::new(), Ok(()));
        for (name, result) in results {
            match result {
                Ok(pod) => {
                    self.observe_created(key, pod);
                    created.push(name);
                }
                Err(error) => outcome = self.abandon_if_refused(key, error).and(outcome),
            }
        }
        let situation = self.situation(key);
        let job = self.index.jobs.get(key).and_then(Job::live);
        if let Some(ending) =
            job.and_then(|job| situation.vet(job, created.iter().map(String::as_str).collect()))
        {
            self.abandon(key, ending);
        }
        outcome
    }

    /// Unless the watch got there first, as it may since have reported the pod's deletion too.
    fn observe_created(&mut self, job: &Key, change: Change<Pod>) {
        let Change::Put { view, .. } = &change else { return };
        let seen = &self.memories.entry(job.clone()).or_default().seen;
        if view.membership.as_ref().is_some_and(|it| !seen.contains(&(it.attempt, it.index))) {
            self.observe_pod(change);
        }
    }

    fn abandon_if_refused(&mut self, key: &Key, error: Error) -> Result<(), Error> {
        let ending = refusal(&error).ok_or(error)?;
        self.abandon(key, ending);
        Ok(())
    }

    /// The dry run did not foresee this, so the next attempt starts with a new one.
    fn abandon(&mut self, key: &Key, ending: Ending) {
        self.memories.entry(key.clone()).or_default().refusal.get_or_insert(ending);
        if let Some(job) = self.index.jobs.get(key) {
            self.scheduler.admissions.forget(job);
        }
    }

    fn back_off(&mut self, key: &Key, error: &Error) {
        let (namespace, job) =
            (&key.namespace, self.index.jobs.get(key).map_or(&key.id, |job| &job.name));
        match error {
            Error::Conflict => debug!(namespace, job, "a write lost a race"),
            _ => warn!(namespace, job, %error, "a write failed and will be tried again"),
        }
        let count = self.failing.get(key).map_or(0, |failure| failure.count);
        let retry_at = Timestamp::now() + RETRY.after(count);
        self.failing.insert(key.clone(), Failure { count: count + 1, retry_at });
        self.alarms.set(Alarm::Job(key.clone()), Some(retry_at));
        if count + 1 >= PATIENCE {
            for key in self.index.jobs.indices_of(key).map(|index| &index.key).chain([key]) {
                let verdict = &mut self.memories.entry(key.clone()).or_default().verdict;
                verdict.take_if(|it| matches!(it, Verdict::Start(_)));
            }
            self.needs_plan = true;
        }
    }
}
