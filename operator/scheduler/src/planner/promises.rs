//! Promises. They rest on runtimes alone, and are booked before anything else may take room.
//!
//! A promise stays where it was made. Its job starts sooner if it can, but moving every promise up
//! whenever a job ends early would cost a write for each, and tell users nothing that they need.

use std::{cmp::Reverse, collections::HashSet};

use super::Pass;
use crate::{
    Booking, Breach, Decision, NoPromise, Owed, Share, Snapshot, Span, Terms, Time,
    board::{Purpose, agree},
};

/// The most promises that stand at once. Jobs with a priority have as many again to themselves.
pub const MAX_PROMISES: usize = 5_000;

/// A promise that is late by up to this many seconds keeps its nodes, and shifts those behind it
/// there. Sent to the back of the line instead, it could lose days over one slow pod.
const SLIDE: u32 = 120;

impl Pass<'_> {
    /// Books the standing promises that still hold, and returns the jobs that go on waiting.
    pub(super) fn keep_promises(&mut self) -> Vec<usize> {
        let jobs = self.snapshot.jobs.iter().enumerate();
        let mut standing: Vec<_> =
            jobs.filter_map(|(index, job)| Some((index, job.promise.as_ref()?))).collect();
        standing.sort_by_key(|&(job, promise)| (self.snapshot.jobs[job].is_edited, promise.start));
        // After an outage, all are as late as the first.
        let outage = standing.first().map_or(0, |(_, first)| self.snapshot.now.since(first.start));

        let mut kept = Vec::new();
        for (job, promise) in standing {
            let start = match self.recheck(job, promise, promise.start.plus(outage).plus(SLIDE)) {
                Ok(start) => start,
                Err(breach) => {
                    self.plan.broken.push((job, breach));
                    continue;
                }
            };
            if start == promise.start {
                self.settle(job, Decision::Keep);
            } else {
                self.settle(job, Decision::Promise(Booking { start, ..promise.clone() }));
                self.plan.broken.push((job, Breach::Late));
            }
            if start == self.snapshot.now {
                self.start(job, promise.shares.clone());
            } else {
                let window = self.window(job, start);
                self.board.book(self.snapshot.shape_of(job), &promise.shares, &window);
                kept.push(job);
            }
        }
        kept
    }

    /// When a promised job can start on the nodes of its promise, if that is by `latest`.
    fn recheck(&self, job: usize, promise: &Booking, latest: Time) -> Result<Time, Breach> {
        let Snapshot { now, jobs, topology, .. } = self.snapshot;
        let (from, shares) = (promise.start.max(*now), &promise.shares);
        let shape = self.snapshot.shape_then(job, from);
        let is_usable = |(rank, &Share { node, tasks }): (usize, &Share)| {
            let may_be_short = shape.tasks_per_node.is_none() || rank + 1 == shares.len();
            shape.suitable.contains(node.0)
                && self.snapshot.nodes[node.0].up
                && (tasks == shape.most_per_node()
                    || (may_be_short && tasks < shape.most_per_node()))
        };
        let tasks: u64 = shares.iter().map(|share| u64::from(share.tasks)).sum();
        if tasks != shape.tasks.into()
            || !shares.iter().enumerate().all(is_usable)
            || !shape.terms.is_one_cell(topology, shares)
        {
            return Err(Breach::NodeLost);
        }
        // What counts as compact or as a spill moves with the cluster, and a promise outlasts that.
        let Terms { max_nodes, spills, .. } = &shape.terms;
        if jobs[job].is_edited
            && (max_nodes.is_some_and(|most| shares.len() > most as usize)
                || self.board.ledger.overspill(spills, shares, &self.window(job, from)).is_some())
        {
            return Err(Breach::NodeLost);
        }

        let fit = self.board.fit(shape, jobs[job].runtime).spilling_freely();
        let opening = |Share { node, tasks }, from| fit.opening(node, tasks, from);
        match agree(from, shares.len(), |at, from| {
            opening(shares[at], from).filter(|&it| it <= latest)
        }) {
            // A quota's count lags behind its pods, so it is believed only when the time has come.
            Some(start)
                if start == self.snapshot.now && !self.is_within_quota(job, shares, start) =>
            {
                Err(Breach::Quota)
            }
            Some(start) => Ok(start),
            None => {
                let last =
                    shares.iter().max_by_key(|&&it| opening(it, from).unwrap_or(Time::NEVER));
                let node = last.expect("a gang has a task").node;
                let window = self.window(job, from);
                let reservation = self.board.calendar.obstacle(node, shape.reservation, &window);
                Err(reservation.map_or(Breach::NodeTaken(node), Breach::Reserved))
            }
        }
    }

    /// Starts promised jobs early, where that touches no other promise.
    pub(super) fn start_promised(&mut self, mut promised: Vec<usize>) {
        promised.sort_by_key(|&job| Reverse(self.snapshot.jobs[job].priority));
        // A job that starts early frees its booking, which may let in one that was tried before.
        loop {
            let waiting = promised.len();
            promised.retain(|&job| !self.start_early(job));
            if promised.len() == waiting {
                break;
            }
        }
    }

    fn start_early(&mut self, job: usize) -> bool {
        // On a full cluster this dismisses a whole shape, and no booking is touched.
        let (jobs, routes) = (&self.snapshot.jobs, self.snapshot.routes(job));
        if jobs[routes.clone()].iter().all(|it| self.board.place_now(it, Span::INSTANT).is_none()) {
            return false;
        }
        let promise = self.promise_of(job).expect("it was promised").clone();
        let (shape, window) = (self.snapshot.shape_of(job), self.window(job, promise.start));
        self.board.release(shape, &promise.shares, &window);
        let found = self.best_placement(routes);
        let stays_booked = found.as_ref().is_none_or(|&(route, _)| jobs[route].is_tentative);
        let has_started = found.map(|(route, shares)| self.start(route, shares)).is_some();
        if stays_booked {
            self.board.book(shape, &promise.shares, &window);
        }
        has_started
    }

    /// Gives a promise to each job that is owed one: first to those that have just lost theirs.
    pub(super) fn make_promises(&mut self) {
        let (jobs, now) = (&self.snapshot.jobs, self.snapshot.now);
        let is_due = |&job: &usize| {
            matches!(self.plan.decisions[job], Decision::Wait(_))
                && (jobs[job].promise.is_some() || jobs[job].due().is_some_and(|due| due <= now))
        };
        let needs_turn = |job: usize| {
            matches!(jobs[job].owed, Owed::InTurnAfter(_)) && jobs[job].promise.is_none()
        };
        let (mut owed, out_of_turn): (Vec<_>, Vec<_>) = (0..jobs.len())
            .filter(is_due)
            .partition(|&job| !needs_turn(job) || self.contest.is_in_turn(job));
        for job in out_of_turn {
            self.plan.decisions[job] = Decision::Wait(NoPromise::OutOfTurn);
        }
        if owed.is_empty() {
            return;
        }
        let by_job = owed.clone();
        owed.sort_by_key(|&job| Reverse((jobs[job].promise.is_some(), jobs[job].priority)));

        let allowance = |job: usize| usize::from(jobs[job].priority.job > 0);
        // A turn is good for one promise. With more, a backlog would book the cluster for days.
        let (mut standing, mut served) = ([0; 2], HashSet::new());
        for job in (0..jobs.len()).filter(|&job| self.promise_of(job).is_some()) {
            standing[allowance(job)] += 1;
            served.extend(self.contest.turn_taker(job));
        }
        for job in owed {
            let standing = &mut standing[allowance(job)];
            let is_owed =
                |it: &usize| jobs[job].promise.is_some() || by_job.binary_search(it).is_ok();
            let routes = self.snapshot.routes(job).filter(is_owed);
            if !matches!(self.plan.decisions[job], Decision::Wait(_)) {
                continue;
            } else if needs_turn(job)
                && self.contest.turn_taker(job).is_some_and(|it| served.contains(&it))
            {
                self.plan.decisions[job] = Decision::Wait(NoPromise::OutOfTurn);
            } else if *standing >= MAX_PROMISES {
                self.plan.decisions[job] = Decision::Wait(NoPromise::Limit);
            } else if self.try_start(self.snapshot.routes(job)) {
                continue;
            } else if let Some((route, room)) = self.earliest_route(routes, Self::first_room) {
                *standing += 1;
                served.extend(self.contest.turn_taker(job));
                self.promise(route, room);
            } else {
                let why =
                    if self.is_held_by_quota(job) { NoPromise::Quota } else { NoPromise::NoTime };
                self.plan.decisions[job] = Decision::Wait(why);
            }
        }
    }

    /// The first room after now that a job could be promised.
    pub(super) fn first_room(&mut self, index: usize) -> Option<Booking> {
        let job = &self.snapshot.jobs[index];
        if self.is_held_by_quota(index) || !self.board.not_before(job).is_known() {
            return None;
        }
        let from = self.snapshot.now.plus(1);
        self.board.earliest(job, job.runtime, from, Purpose::Nodes).filter(|it| it.start.is_known())
    }

    pub(super) fn promise(&mut self, job: usize, Booking { start, shares }: Booking) {
        let shares = self.avoiding(job, start).unwrap_or(shares);
        self.board.book(self.snapshot.shape_of(job), &shares, &self.window(job, start));
        self.settle(job, Decision::Promise(Booking { start, shares }));
    }
}
