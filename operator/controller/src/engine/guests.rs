//! Keeps the parties of guests up to date, and takes in what became of their seats.

use std::time::Duration;

use berth_crds::Reason;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::Engine;
use crate::{
    executor::{Error, PodResult},
    index::Delta,
    lifecycle::{Ending, Memory},
    model::{Key, job::Job},
    schedule::{Verdict, Waiting},
};

/// How long a party leaves its room to others after a write to one of its pods was refused.
const REFUSAL: Duration = Duration::from_secs(30);

impl Engine {
    pub(super) fn regroup_guests(&mut self) {
        let verdict = |key: &Key| self.memories.get(key)?.verdict.as_ref();
        let is_starting = |key: &Key| matches!(verdict(key), Some(Verdict::Start(_)));
        for Delta { key, old, new } in self.index.jobs.guests.regroup(is_starting) {
            let gist = |job: &Job| {
                (job.phase(), job.fingerprint, job.party.as_ref().map(|it| it.state.clone()))
            };
            if old.as_deref().map(gist) != new.as_deref().map(gist) {
                self.needs_plan = true;
                if new.as_deref().and_then(Job::phase).is_none_or(|it| !it.is_active()) {
                    let kept = self.memories.remove(&key).and_then(Memory::after_edit);
                    self.memories.extend(kept.map(|it| (key.clone(), it)));
                }
            }
            self.reports.are_stale = true;
            self.touched.insert(key);
        }
    }

    /// A write that may have failed by chance is made again. After any other failure, the pods
    /// that have seats give them up.
    pub(super) fn take_in_seats(
        &mut self,
        key: &Key,
        results: Vec<PodResult>,
    ) -> Result<(), Error> {
        let refusal = results.iter().find_map(|(pod, result)| match result {
            Err(error @ Error::Refused(_)) => {
                Some(format!("Berth may not place pod {pod}: {error}"))
            }
            _ => None,
        });
        let outcome = self.take_in_changed(key, results);
        if let Some(message) = refusal {
            self.rebuff(key, message);
        } else if let Err(Error::Transient(_)) = outcome {
            return outcome;
        }
        self.memories.entry(key.clone()).or_default().verdict = None;
        self.needs_plan = true;
        Ok(())
    }

    pub(super) fn take_in_bindings(
        &mut self,
        key: &Key,
        results: Vec<Result<String, Error>>,
    ) -> Result<(), Error> {
        let (bound, errors): (Vec<_>, Vec<_>) = results.into_iter().partition_result();
        let memory = self.memories.entry(key.clone()).or_default();
        memory.bound.extend(bound);
        // After any other error, a pod may be bound for all that Berth knows.
        if let Some(error) =
            errors.first().filter(|_| errors.iter().all(|it| matches!(it, Error::Refused(_))))
        {
            let message = format!("Berth may not bind its pods: {error}");
            memory.refusal = Some(Ending::new(Reason::AdmissionDenied, &message));
            self.rebuff(key, message);
        }
        errors.into_iter().next().map_or(Ok(()), Err)
    }

    fn rebuff(&mut self, key: &Key, message: String) {
        let waiting = Waiting::new(Reason::AdmissionDenied, message);
        self.scheduler.rebuffs.add(key.clone(), waiting, Timestamp::now() + REFUSAL, Vec::new());
    }
}
