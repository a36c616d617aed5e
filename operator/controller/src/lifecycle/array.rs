//! An array's status: that of its indices, gathered into one write.

use std::{collections::BTreeMap, sync::Arc};

use berth_crds::{
    HpcJobStatus, Phase, Reason,
    hpc_job::{ArrayStatus, Charge},
};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Ending, Next, Situation, conditions, waiting};
use crate::{
    model::{
        array,
        job::{Job, LiveJob},
    },
    schedule::{Verdict, Waiting},
};

/// In characters.
const FAILED_LISTED: usize = 2000;

/// By index: the index as it was seen, and the status that it is to have.
pub type Staged = BTreeMap<u32, (Arc<Job>, HpcJobStatus)>;

impl Situation<'_> {
    pub(super) fn advance_array(self, live: LiveJob) -> Next {
        let LiveJob { job, spec, status: before } = live;
        let (mut status, progress) = self.gather(live);
        let ArrayStatus { waiting, running, succeeded, failed, .. } = progress;
        let tally = format!(
            "Indices: {running} running, {succeeded} succeeded, {failed} failed, {waiting} waiting."
        );
        let last_failure = progress.last_failure.clone().filter(|_| failed > 0);
        status.array = Some(Box::new(progress));

        let end = |phase, ending: Ending| {
            let mut ended = self.end_waiting(&status, phase, &ending);
            ended.array.iter_mut().for_each(|it| (it.active, it.waiting) = Default::default());
            ended
        };
        let is_cancelled = spec.cancel || before.reason == Some(Reason::Cancelled);
        let next = match self.first_waiting(live) {
            _ if running + waiting == 0 && failed == 0 => HpcJobStatus {
                exit_code: Some(0),
                ..end(Phase::Succeeded, Ending::new(Reason::Completed, "Every index succeeded."))
            },
            _ if running + waiting == 0 && !is_cancelled => {
                let message = format!(
                    "{failed} of {} indices failed. {}",
                    failed + succeeded,
                    last_failure.unwrap_or_default()
                );
                end(Phase::Failed, Ending::new(Reason::Error, message))
            }
            _ if is_cancelled && running == 0 => end(Phase::Cancelled, Ending::cancelled()),
            _ if is_cancelled => {
                let Ending { reason, message, .. } = Ending::cancelled();
                HpcJobStatus { reason: Some(reason), message, ..waiting::over(&status) }
            }
            _ if spec.suspend => {
                let Ending { reason, message, .. } = Ending::suspended();
                let phase = if running == 0 { Phase::Pending } else { status.phase };
                HpcJobStatus { phase, ..self.wait(&status, &Waiting::new(reason, message)) }
            }
            Some((_, Verdict::Invalid(words))) if running == 0 => {
                end(Phase::Failed, Ending::invalid(&words))
            }
            Some((situation, Verdict::Wait(why))) => {
                let mut next = situation.wait(&status, &why);
                if status.started_at.is_some() {
                    next.message = format!("{tally} Next: {}", next.message);
                }
                // Only a Pending job can be edited, as the message may advise.
                if running == 0 && !why.can_run {
                    next.phase = Phase::Pending;
                }
                next
            }
            _ if status.phase == Phase::Pending && self.staged.is_empty() => {
                return Next::Idle(None);
            }
            _ => {
                let mut indices =
                    self.index.jobs.indices_of(&job.key).filter_map(|it| it.status.as_ref());
                let refusal = indices.find_map(conditions::walltime_refusal);
                let message = [Some(&*tally), refusal].into_iter().flatten().join(" ");
                HpcJobStatus { reason: None, message, ..waiting::over(&self.resumed(&status)) }
            }
        };
        self.record(job, next, None)
    }

    /// The verdict on the next index to start, with what is known of that index.
    fn first_waiting(self, LiveJob { job, .. }: LiveJob) -> Option<(Self, Verdict)> {
        let indices = || self.index.jobs.indices_of(&job.key);
        let retries = indices().filter(|it| it.phase() == Some(Phase::Pending));
        let mut memories = indices()
            .filter(|it| it.is_draft())
            .chain(retries)
            .filter_map(|it| self.memories.get(&it.key));
        let first =
            memories.find(|it| matches!(it.verdict, Some(Verdict::Wait(_) | Verdict::Invalid(_))));
        let own = first.and_then(|memory| Some((Self { memory, ..self }, memory.verdict.clone()?)));
        own.or_else(|| {
            let held = self.dependencies.of(&job.key)?.waiting.clone();
            held.filter(|_| !indices().any(|it| it.is_draft()))
                .map(|why| (self, Verdict::Wait(why)))
        })
    }

    /// The array's status with what is staged.
    fn gather(self, LiveJob { job, spec, status }: LiveJob) -> (HpcJobStatus, ArrayStatus) {
        let mut status = status.clone();
        let mut progress = status.array.take().map(|it| *it).unwrap_or_default();
        for (&index, (seen, next)) in self.staged {
            note(index, seen, next, &mut status, &mut progress);
        }
        let members = self.index.jobs.indices_of(&job.key).filter_map(|it| {
            let staged = self.staged.get(&it.index?).map(|(_, next)| next);
            Some((it.index?, staged.or(it.status.as_ref())?))
        });
        let members =
            members.filter(|(_, it)| it.attempts > 0 && !it.phase.is_final()).collect_vec();
        if !self.staged.is_empty() {
            progress.active = array::store(members.iter().copied());
        }

        let all = spec.gangs();
        progress.running = members.iter().filter(|(_, it)| it.phase.is_active()).count() as u32;
        [progress.succeeded, progress.failed] =
            [&progress.succeeded_set, &progress.failed_set].map(|it| it.len() as u32);
        let ended = progress.succeeded + progress.failed;
        progress.waiting = all.saturating_sub(ended + progress.running);
        progress.progress = format!("{ended}/{all}");
        progress.failed_indices = progress.failed_set.abridge(FAILED_LISTED);
        if progress.running > 0 && status.phase != Phase::Running {
            let has_run = ended > 0 || members.iter().any(|(_, it)| it.phase == Phase::Running);
            status.phase = if has_run { Phase::Running } else { Phase::Starting };
            status.started_at.get_or_insert(Time(self.now));
        }
        (status, progress)
    }
}

/// Takes in what has become of one index.
fn note(
    index: u32,
    seen: &Job,
    next: &HpcJobStatus,
    array: &mut HpcJobStatus,
    progress: &mut ArrayStatus,
) {
    match next.phase {
        Phase::Succeeded => _ = progress.succeeded_set.insert(index),
        Phase::Failed => {
            progress.failed_set.insert(index);
            array.exit_code = next.exit_code;
        }
        _ => {}
    }
    // Only the status that ends an attempt has the words on why.
    let was_going_on = seen.status.as_ref().is_some_and(|it| it.stopping_since.is_none());
    let is_over = next.stopping_since.is_some() || !next.phase.is_active();
    if was_going_on && is_over && next.reason.is_some_and(Reason::is_mishap) {
        progress.last_failure = Some(format!("Index {index}: {}", next.message));
    }
    if let Some(charge) = &next.charge {
        let before = array.charge.as_ref().map_or(0, |it| it.core_seconds);
        array.charge = Some(Charge {
            core_seconds: before.saturating_add(charge.core_seconds),
            ..charge.clone()
        });
        array.user.clone_from(&next.user);
    }
    array.queue = array.queue.take().or_else(|| next.route().next().cloned());
}
