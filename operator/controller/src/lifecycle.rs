//! A job's life, as a pure function from what is known to the next step.
//!
//! Every decision is written to the job's status before it is acted on, and every step can be
//! repeated. So a successor carries on from wherever its predecessor died.

mod attempt;
pub mod conditions;
mod judge;
mod launch;
mod slow;
mod tidy;
mod transitions;
mod waiting;
mod walltime;

use std::{collections::HashSet, sync::Arc, time::Duration};

use berth_crds::{HpcJobStatus, Phase, Reason};
use k8s_openapi::{api::core::v1::Pod, jiff::Timestamp};
use kube::api::ObjectMeta;

use self::judge::Judgement;
pub use self::{attempt::Attempt, judge::Ending, launch::refusal, tidy::Chore};
use crate::{
    Settings,
    index::Index,
    model::{
        Key,
        job::{Job, LiveJob, Unreadable},
        profile::Profile,
    },
    schedule::{Verdict, Victims, Waiting},
};

/// The most pods that one step writes, so that a cancellation need not wait for a whole gang.
const BATCH: usize = 512;

/// How long past its grace period a pod may take to stop before Berth no longer waits for it.
pub const STOP_MARGIN: Duration = Duration::from_secs(15);

pub enum Next {
    Do(Step),
    /// Say why a job waits, when there is time.
    Explain(Step),
    /// Bring its estimate or wording up to date, when there is time to spare.
    Refresh(Step),
    /// Nothing to do until something changes, or until this time.
    Idle(Option<Timestamp>),
}

pub enum Step {
    /// Replace the status of this version of the job.
    Record(Arc<Job>, Box<HpcJobStatus>),
    CreateKeys(Box<ObjectMeta>),
    CreatePods(Vec<Pod>),
    /// Tell the first pod of an MPI job where the others are.
    PublishGang {
        pod: String,
        gang: String,
    },
    Tidy(Vec<(String, Chore)>),
}

/// What this process knows about a job beyond the cluster. Losing it costs only time.
#[derive(Default)]
pub struct Memory {
    /// The planner's latest word on a job that waits, or that wants more time.
    pub verdict: Option<Verdict>,
    /// The latest forecast for a waiting job, which may be that nobody can tell.
    pub estimate: Option<Option<Timestamp>>,
    /// What the job was last planned with.
    pub profile: Option<Arc<Profile>>,
    pub keys_created: bool,
    /// The pods that have existed, by attempt and index. One that is missing now was lost.
    pub seen: HashSet<(u32, u32)>,
    /// Why the current attempt's pods cannot be created.
    pub refusal: Option<Ending>,
}

impl Memory {
    /// All that is worth keeping when a waiting job changes: the size of what it was promised.
    pub fn after_edit(self) -> Option<Self> {
        let profile = match self.verdict {
            Some(Verdict::Wait(waiting)) => waiting.promise?.1,
            _ => self.profile?,
        };
        Some(Self { profile: Some(profile), ..Self::default() })
    }

    /// The job has left the queue, on the planner's word or a predecessor's.
    pub fn on_start(&mut self) {
        if let Some(Verdict::Start(start)) = self.verdict.take() {
            self.profile = Some(start.profile);
        }
    }
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub index: &'a Index,
    pub memory: &'a Memory,
    pub victims: Victims<'a>,
    pub settings: &'a Arc<Settings>,
    pub now: Timestamp,
}

impl Situation<'_> {
    pub fn next(self, key: &Key) -> Next {
        let job = self.index.jobs.get(key);
        let next = job.map_or(Next::Idle(None), |job| self.advance(job));
        if let Next::Do(_) = next {
            return next;
        }
        let chores: Vec<_> = self.chores(key, job).take(BATCH).collect();
        if chores.is_empty() { next } else { Next::Do(Step::Tidy(chores)) }
    }

    fn advance(self, job: &Arc<Job>) -> Next {
        match (job.live(), &job.spec, &job.status) {
            (Some(job), ..) if job.status.phase.is_active() => self.advance_attempt(job),
            (Some(job), ..) if job.status.phase.is_final() => {
                self.record(job.job, job.status.clone(), None)
            }
            (Some(job), ..) => self.advance_waiting(job),
            (None, Err(Unreadable { cancel: true, .. }), Some(status))
                if status.phase == Phase::Pending =>
            {
                self.record(
                    job,
                    self.end_waiting(status, Phase::Cancelled, &Ending::cancelled()),
                    None,
                )
            }
            (None, Err(Unreadable { error, .. }), Some(status))
                if status.phase == Phase::Pending =>
            {
                let message = format!("The spec cannot be read: {error}. Edit the job.");
                self.record(job, self.wait(status, &Waiting::new(Reason::Invalid, message)), None)
            }
            _ => Next::Idle(None),
        }
    }

    fn advance_waiting(self, live: LiveJob) -> Next {
        let LiveJob { job, spec, status } = live;
        let next = match &self.memory.verdict {
            _ if spec.cancel => self.end_waiting(status, Phase::Cancelled, &Ending::cancelled()),
            _ if spec.suspend => {
                let Ending { reason, message, .. } = Ending::suspended();
                self.wait(status, &Waiting::new(reason, message))
            }
            Some(Verdict::Start(start)) => self.start(live, start),
            Some(Verdict::Wait(waiting)) => self.wait(status, waiting),
            Some(Verdict::Invalid(words)) => {
                self.end_waiting(status, Phase::Failed, &Ending::invalid(words))
            }
            Some(Verdict::Extend | Verdict::RefuseExtension(..)) | None => return Next::Idle(None),
        };
        self.record(job, next, None)
    }

    fn advance_attempt(self, job: LiveJob) -> Next {
        let attempt = Attempt::new(job, self.index);
        if let Some(since) = &job.status.stopping_since {
            return self.advance_stopping(&attempt, since.0);
        }
        match self.judge(&attempt) {
            Judgement::Over(ending) => {
                let stopping = self.stop(job.status, &ending);
                let closed = attempt.unfinished().next().is_none();
                self.record(
                    job.job,
                    if closed { self.close(&attempt, stopping) } else { stopping },
                    None,
                )
            }
            Judgement::Open(until) => match self.launch(&attempt) {
                Some(step) => Next::Do(step),
                None => self.retime(&attempt).map_or(Next::Idle(until), |status| {
                    self.record(job.job, transitions::progress(&attempt, status), until)
                }),
            },
        }
    }

    fn advance_stopping(self, attempt: &Attempt, since: Timestamp) -> Next {
        let job = attempt.job;
        let status = self
            .reconsider(attempt)
            .map_or_else(|| job.status.clone(), |it| self.stop(job.status, &it));
        let reachable = attempt.unfinished().filter(|(slot, _)| !self.is_lost(slot.node));
        let give_up_at = reachable
            .map(|(_, pod)| since + pod.grace + STOP_MARGIN)
            .max()
            .filter(|&at| self.now < at);
        let next = if give_up_at.is_some() { status } else { self.close(attempt, status) };
        self.record(job.job, next, give_up_at)
    }

    /// Writes a status if it says anything new, and otherwise idles.
    fn record(self, job: &Arc<Job>, mut status: HpcJobStatus, until: Option<Timestamp>) -> Next {
        // An admission webhook's words can be of any length.
        status.message.truncate(status.message.floor_char_boundary(1024));
        status.observed_generation = job.generation;
        conditions::update(&mut status, self.now);
        let still_waits =
            |before: &HpcJobStatus| [before.phase, status.phase] == [Phase::Pending; 2];
        match &job.status {
            Some(before) if *before == status => Next::Idle(until),
            Some(before) if still_waits(before) => {
                let errand = if waiting::is_refresh(before, &status) {
                    Next::Refresh
                } else {
                    Next::Explain
                };
                errand(Step::Record(job.clone(), Box::new(status)))
            }
            _ => Next::Do(Step::Record(job.clone(), Box::new(status))),
        }
    }
}
