//! A job's life, as a pure function from what is known to the next step.
//!
//! Every decision is written to the job's status before it is acted on, and every step can be
//! repeated. So a successor carries on from wherever its predecessor died.

mod array;
mod attempt;
mod billing;
pub mod conditions;
mod expiry;
mod guests;
mod judge;
mod launch;
mod preemption;
mod slow;
mod tidy;
mod transitions;
mod waiting;
mod walltime;

use std::{collections::HashSet, sync::Arc, time::Duration};

use berth_crds::{HpcJobStatus, Phase, Reason};
use hashbrown::HashMap;
use k8s_openapi::{
    api::core::v1::Binding, apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp,
};
use kube::api::ObjectMeta;

use self::judge::Judgement;
pub use self::{
    array::Staged,
    attempt::Attempt,
    judge::Ending,
    launch::refusal,
    tidy::{Chore, Owner},
    waiting::is_close,
};
use crate::{
    Settings,
    books::Books,
    dependencies::Dependencies,
    index::Index,
    model::{
        Key,
        array::as_stored,
        job::{Job, LiveJob, Unreadable},
        pod::PodId,
        profile::Profile,
    },
    policy::Route,
    schedule::{Verdict, Victims, Waiting},
};

/// The most pods that one step writes, so that a cancellation need not wait for a whole gang.
const BATCH: usize = 512;

/// In bytes. An admission webhook's words can be of any length.
const MAX_MESSAGE: usize = 4096;

/// How long past its grace period a pod may take to stop before Berth no longer waits for it.
pub const STOP_MARGIN: Duration = Duration::from_secs(15);

pub enum Next {
    Do(Step),
    /// Say why a job waits, or delete one that has expired, when there is time.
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
    /// By name, as JSON, in which a pod that waits its turn is a tenth of the size.
    CreatePods(Vec<(String, Vec<u8>)>),
    /// Tell the first pod of an MPI job where the others are.
    PublishGang {
        pod: PodId,
        gang: String,
    },
    /// Patch each pod of a party with its ticket.
    Seat(Vec<(PodId, serde_json::Value)>),
    Bind(Vec<Binding>),
    Tidy(Vec<(PodId, Chore)>),
    /// Delete this version of a finished job.
    Expire(Arc<Job>),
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
    /// The route that it started by, as that was then.
    pub route: Option<Arc<Route>>,
    pub keys_created: bool,
    /// The pods that have existed, by attempt and index. One that is missing now was lost.
    pub seen: HashSet<(u32, u32)>,
    /// The guests that have been bound, which the watch may not show yet.
    pub bound: HashSet<String>,
    /// Why the current attempt's pods cannot be created.
    pub refusal: Option<Ending>,
    /// For an index, an attempt that is over and how it ended.
    pub outcome: Option<(u32, Reason)>,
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
    pub fn on_start(&mut self, job: &Job, was_waiting: bool) {
        let is_claimed = |status: &HpcJobStatus| match &self.verdict {
            Some(Verdict::Start(start)) => start.allocation == status.allocation,
            _ => false,
        };
        // A frozen predecessor started it, or a write that seemed to fail. No room was kept for it,
        // so its nodes may have been given to others since.
        if was_waiting
            && job.party.is_none()
            && job.status.as_ref().is_some_and(|it| it.phase == Phase::Starting && !is_claimed(it))
        {
            self.refusal = Some(Ending::interrupted());
        }
        let verdict = self.verdict.take_if(|it| !matches!(it, Verdict::Preempt(_)));
        if let Some(Verdict::Start(start)) = verdict {
            (self.profile, self.route) = (Some(start.profile), Some(start.route));
        }
    }
}

#[derive(Clone, Copy)]
pub struct Situation<'a> {
    pub index: &'a Index,
    pub memory: &'a Memory,
    pub memories: &'a HashMap<Key, Memory>,
    pub dependencies: &'a Dependencies,
    pub books: &'a Books,
    /// For an array, the statuses that its indices are to have.
    pub staged: &'a Staged,
    /// For an index that has ended, whether its pods are one too many to keep.
    pub is_pruned: bool,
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
        let chores: Vec<_> = self.chores(key).take(BATCH).collect();
        match next {
            _ if !chores.is_empty() => Next::Do(Step::Tidy(chores)),
            Next::Idle(None) if let Some(next) = job.and_then(|job| self.expiry(job)) => next,
            Next::Idle(None) => Next::Idle(self.last_call(key)),
            next => next,
        }
    }

    fn advance(self, job: &Arc<Job>) -> Next {
        match (job.live(), &job.spec, &job.status) {
            (Some(live), ..) if let Some(party) = &job.party => self.advance_party(live, party),
            (Some(job), ..) if job.is_array() && !job.status.phase.is_final() => {
                self.advance_array(job)
            }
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
            // Its array answers for it until it starts.
            verdict if job.is_draft() && !matches!(verdict, Some(Verdict::Start(_))) => {
                return Next::Idle(None);
            }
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
            Some(Verdict::Extend | Verdict::RefuseExtension(..) | Verdict::Preempt(_)) | None => {
                return Next::Idle(None);
            }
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
            Judgement::Open(until) if let Some(status) = self.give_notice(job) => {
                self.record(job.job, status, until)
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
        status.message.truncate(status.message.floor_char_boundary(MAX_MESSAGE));
        if job.index.is_some() {
            let is_news = job.status.as_ref() != Some(&as_stored(&status));
            return if is_news {
                Next::Do(Step::Record(job.clone(), Box::new(status)))
            } else {
                Next::Idle(until)
            };
        }
        if let Some(live) = job.live().filter(|_| status.phase == Phase::Pending) {
            status.queue = self.index.accepts(live).then(|| live.spec.queue.clone());
            status.routed_by.clear();
            status.array.take_if(|_| !live.is_array());
        }
        if !job.phase().is_some_and(Phase::is_final) {
            let readiness = self.dependencies.of(&job.key);
            status.met_dependencies = readiness.map(|it| it.met.clone()).unwrap_or_default();
        }
        if job.live().is_some_and(LiveJob::is_mended) {
            status.resumed_at = Some(Time(self.now));
        }
        status.observed_generation = job.generation;
        conditions::update(&mut status, self.now);
        let still_waits =
            |before: &HpcJobStatus| [before.phase, status.phase] == [Phase::Pending; 2];
        match &job.status {
            Some(before) if *before == status => Next::Idle(until),
            Some(before) if still_waits(before) && self.staged.is_empty() => {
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
