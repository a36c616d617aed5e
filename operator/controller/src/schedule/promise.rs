//! Promises between passes. They live in the jobs' statuses, so a successor keeps them.

use std::sync::Arc;

use berth_crds::hpc_job::Promise;
use berth_scheduler::{Booking, Decision, NoPromise, Share, Span};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Candidate, Inputs, NodeTable, Verdict, Waiting, time, timestamp};
use crate::{
    gang::host_list,
    model::{job::LiveJob, profile::Profile},
};

/// What a job has been promised: by the last pass, or else in its status.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    promise: Option<&'a Promise>,
    /// The last pass's copy, which spares making another.
    shared: Option<&'a Arc<Promise>>,
    pub profile: Option<&'a Arc<Profile>>,
    /// The promise was made for an earlier spec, which may have been smaller.
    pub is_edited: bool,
    moved: Option<&'a str>,
}

impl<'a> Standing<'a> {
    pub fn of(LiveJob { job, status, .. }: LiveJob<'a>, inputs: Inputs<'a>) -> Self {
        match inputs.verdict(&job.key) {
            Some(Verdict::Wait(Waiting { promise, moved, .. })) => Self {
                promise: promise.as_ref().map(|(promise, _)| &**promise),
                shared: promise.as_ref().map(|(promise, _)| promise),
                profile: promise.as_ref().map(|(_, profile)| profile),
                is_edited: false,
                moved: moved.as_deref(),
            },
            _ => Self {
                promise: status.reservation.as_ref(),
                shared: None,
                profile: None,
                is_edited: status.reservation.is_some()
                    && status.observed_generation != job.generation,
                moved: status.reservation_moved.as_deref(),
            },
        }
    }

    pub fn exists(self) -> bool {
        self.promise.is_some()
    }

    /// The room that is the job's by right. If it now needs other room, it must queue for that
    /// behind every other promise.
    pub fn booking(self, runtime: Span, table: &NodeTable) -> Option<Booking> {
        let promise = self.promise.filter(|_| !self.is_edited)?;
        let start = time(promise.start_by.0);
        let kept_until = promise.kept_until.as_ref().map(|until| until.0);
        let shares = promise.allocation.iter();
        let shares =
            shares.filter_map(|it| Some(Share { node: table.id(&it.node)?, tasks: it.tasks }));
        (kept_until == timestamp(runtime.from(start).end))
            .then(|| Booking { start, shares: shares.collect() })
    }

    pub fn promise(self) -> Option<&'a Promise> {
        self.promise
    }
}

/// Adds to why a job waits what became of its promise. `breach` says why that was not kept.
pub fn add(
    waiting: Waiting,
    candidate: &Candidate,
    decision: &Decision,
    breach: Option<String>,
    table: &NodeTable,
) -> Waiting {
    let Standing { promise: before, shared, moved, .. } = candidate.standing;
    let promise = match decision {
        Decision::Promise(booking) => record(booking, candidate.runtime(), table).map(Arc::new),
        Decision::Keep => shared.cloned().or_else(|| before.cloned().map(Arc::new)),
        Decision::Start(_) | Decision::Wait(_) => None,
    };
    let unpromised = match decision {
        Decision::Wait(why) if waiting.can_run => excuse(*why),
        _ => None,
    };
    // The same time or a sooner one on other nodes is the same promise kept.
    let broken =
        before.filter(|before| promise.as_ref().is_none_or(|it| before.start_by < it.start_by));
    let news = broken.map(|Promise { start_by, .. }| {
        let cause = breach.as_deref().unwrap_or("the job or its queue was changed");
        format!("Its promised start of {} could not be kept, as {cause}.", start_by.0)
    });
    Waiting {
        promise: promise.map(|promise| (promise, candidate.profile.clone())),
        unpromised,
        moved: news.as_deref().or(moved).map(Arc::from),
        ..waiting
    }
}

fn record(booking: &Booking, runtime: Span, table: &NodeTable) -> Option<Promise> {
    let allocation = table.allocation(&booking.shares);
    Some(Promise {
        start_by: Time(timestamp(booking.start)?),
        kept_until: timestamp(runtime.from(booking.start).end).map(Time),
        nodes: host_list(&allocation),
        allocation,
    })
}

fn excuse(why: NoPromise) -> Option<&'static str> {
    const _: () = assert!(berth_scheduler::MAX_PROMISES == 5_000, "the message names the limit");
    match why {
        NoPromise::NotDue => None,
        NoPromise::Limit => {
            Some("It has no promised start yet, as the limit of 5000 promises has been reached.")
        }
        NoPromise::Quota => Some("No start can be promised until the quota has room."),
        NoPromise::NoTime => Some("No start can be promised, as work ahead of it has no walltime."),
    }
}
