//! Promises between passes. They live in the jobs' statuses, so a successor keeps them.

use std::sync::Arc;

use berth_crds::hpc_job::{NodeShare, Promise};
use berth_scheduler::{self as planner, Booking, Decision, NoPromise, Share, Span};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;

use super::{Candidate, Inputs, NodeTable, Verdict, Waiting, time, timestamp};
use crate::{
    gang::host_list,
    model::{job::LiveJob, profile::Profile},
    policy::Route,
};

/// What a job has been promised: by the last pass, or else in its status.
#[derive(Clone, Copy)]
pub struct Standing<'a> {
    promise: Option<&'a Promise>,
    /// The last pass's copy, which spares making another.
    shared: Option<&'a Arc<Promise>>,
    pub profile: Option<&'a Arc<Profile>>,
    /// The promise was made for an earlier spec.
    pub is_edited: bool,
    moved: Option<&'a str>,
    /// Why it waited after the last pass.
    pub last_word: Option<&'a Waiting>,
}

impl<'a> Standing<'a> {
    pub fn of(live @ LiveJob { job, status, .. }: LiveJob<'a>, inputs: Inputs<'a>) -> Self {
        match inputs.verdict(&job.key) {
            Some(Verdict::Wait(waiting @ Waiting { promise, moved, .. })) => Self {
                last_word: Some(waiting),
                promise: promise.as_ref().map(|(promise, _)| &**promise),
                shared: promise.as_ref().map(|(promise, _)| promise),
                profile: promise.as_ref().map(|(_, profile)| profile),
                is_edited: false,
                moved: moved.as_deref(),
            },
            _ => Self {
                promise: status.reservation.as_ref(),
                shared: None,
                last_word: None,
                profile: inputs.memories.get(&job.key).and_then(|it| it.profile.as_ref()),
                is_edited: status.reservation.is_some() && live.is_edited(),
                moved: status.reservation_moved.as_deref(),
            },
        }
    }

    #[must_use]
    pub fn without_promise(self) -> Self {
        Self { promise: None, shared: None, profile: None, is_edited: false, ..self }
    }

    pub fn is_by(self, route: &Route) -> bool {
        self.promise.is_some_and(|it| route.names().skip(1).eq(&it.route))
    }

    pub fn exists(self) -> bool {
        self.promise.is_some()
    }

    pub fn booking(self, table: &NodeTable) -> Option<Booking> {
        let Promise { start_by, allocation, .. } = self.promise?;
        let share = |it: &NodeShare| Some(Share { node: table.id(&it.node)?, tasks: it.tasks });
        Some(Booking {
            start: time(start_by.0),
            shares: allocation.iter().filter_map(share).collect(),
        })
    }

    pub fn is_outdated(self, runtime: Span, route: &Route) -> bool {
        let has_changed = |it: &Promise| {
            it.kept_until != kept_until(time(it.start_by.0), runtime) || !self.is_by(route)
        };
        self.is_edited || self.promise.is_some_and(has_changed)
    }

    pub fn promise(self) -> Option<&'a Promise> {
        self.promise
    }
}

/// Adds to why a job waits what became of its promise. `breach` says why that was not kept.
pub fn add(
    waiting: Waiting,
    routes: &[Candidate],
    candidate: &Candidate,
    decision: &Decision,
    breach: Option<String>,
    table: &NodeTable,
) -> Waiting {
    let holder = routes.iter().find(|it| it.standing.exists()).unwrap_or(candidate);
    let Standing { promise: before, shared, moved, .. } = holder.standing;
    let is_outdated = holder.has_outdated_promise();
    let record = |booking: &Booking| record(booking, candidate, table).map(Arc::new);
    let promise = match decision {
        Decision::Promise(booking) => record(booking),
        Decision::Keep if is_outdated => {
            candidate.standing.booking(table).as_ref().and_then(record)
        }
        Decision::Keep => shared.cloned().or_else(|| before.cloned().map(Arc::new)),
        Decision::Start(_) | Decision::Wait(_) | Decision::Elsewhere => None,
    };
    let unpromised = match decision {
        Decision::Wait(why) if waiting.can_run => excuse(*why),
        _ => None,
    };
    // The same time or a sooner one on other nodes is the same promise kept.
    let broken =
        before.filter(|before| promise.as_ref().is_none_or(|it| before.start_by < it.start_by));
    let news = broken.map(|Promise { start_by, .. }| {
        let cause = breach
            .as_deref()
            .filter(|_| !is_outdated)
            .unwrap_or("the job or its queue was changed");
        format!("Its promised start of {} was given up, as {cause}.", start_by.0)
    });
    Waiting {
        promise: promise.map(|promise| (promise, candidate.profile.clone())),
        unpromised,
        moved: news.as_deref().or(moved).map(Arc::from),
        ..waiting
    }
}

fn record(booking: &Booking, candidate: &Candidate, table: &NodeTable) -> Option<Promise> {
    let allocation = table.allocation(&booking.shares);
    Some(Promise {
        start_by: Time(timestamp(booking.start)?),
        kept_until: kept_until(booking.start, candidate.runtime()),
        route: candidate.route.names().skip(1).map(String::from).collect(),
        nodes: host_list(&allocation),
        allocation,
    })
}

fn kept_until(start: planner::Time, runtime: Span) -> Option<Time> {
    timestamp(runtime.from(start).end).map(Time)
}

fn excuse(why: NoPromise) -> Option<&'static str> {
    const _: () = assert!(berth_scheduler::MAX_PROMISES == 5_000, "the message names the limit");
    match why {
        NoPromise::NotDue => None,
        NoPromise::OutOfTurn => {
            Some("It has no promised start yet, as fair share keeps the next turn for others.")
        }
        NoPromise::Limit => {
            Some("It has no promised start yet, as the limit of 5000 promises has been reached.")
        }
        NoPromise::Quota => Some("No start can be promised until that has room."),
        NoPromise::NoTime => Some("No start can be promised, as work ahead of it has no walltime."),
    }
}
