//! Stopping running jobs for one of a higher queue priority.
//!
//! The job is promised the room that they leave, so the next pass finds it waiting for victims that
//! are on their way out, and stops no more.

use std::{cell::OnceCell, cmp::Reverse, collections::HashSet};

use super::Pass;
use crate::{Booking, NodeSet, ShapeId, Span, Time, Victim};

/// The work that one pass spends on victims, where a look at a job is 1. Jobs that get victims change
/// the cluster, and so bring on another pass.
const EFFORT: u32 = 1024;
const SEARCH_EFFORT: u32 = 16;

/// How many steps a search takes beyond its first answer. That settles up to ten victims exactly.
const STEPS: u32 = 2048;

#[derive(Default)]
pub struct Preemptions {
    effort: u32,
    /// All victims, the greatest loss first.
    by_loss: OnceCell<Vec<usize>>,
    /// The kinds of job that even all victims would not make room for.
    hopeless: HashSet<(ShapeId, Span, i32)>,
}

/// The victims that a job may stop by one of its routes, and could gain by.
struct Prospect {
    route: usize,
    /// The greatest loss first.
    victims: Vec<usize>,
    /// When they would all be gone, and when those that are stopping already will be.
    gone_by: Time,
    left_by: Time,
}

impl<'a> Pass<'a> {
    /// Promises a blocked job the room of some victims, if that starts it sooner.
    pub(super) fn preempt(&mut self, index: usize) {
        let (job, routes) = (&self.snapshot.jobs[index], self.snapshot.routes(index));
        if self.preemptions.effort >= EFFORT || self.plan.starts(self.snapshot, index) {
            return;
        }
        let is_open = |&route: &usize| {
            let it = &self.snapshot.jobs[route];
            it.priority >= job.priority
                && !it.is_tentative
                && !self.preemptions.hopeless.contains(&self.kind(route))
                && !self.is_held_by_quota(route)
        };
        let mut prospects: Vec<_> =
            routes.clone().filter(is_open).map(|it| self.prospect(it)).collect();
        let Some(soon) = prospects.iter().map(|it| it.gone_by.max(it.left_by)).max() else {
            return;
        };
        self.preemptions.effort += 1;
        for prospect in prospects.extract_if(.., |it| it.victims.is_empty()) {
            self.preemptions.hopeless.insert(self.kind(prospect.route));
        }
        let promise = routes.clone().find_map(|it| Some((it, self.promise_of(it)?.clone())));
        if prospects.is_empty() || promise.as_ref().is_some_and(|(_, it)| it.start <= soon) {
            return;
        }
        // A promised job has had its try.
        if promise.is_none() && self.try_start(routes) {
            return;
        }

        let promised = promise.as_ref().map(|(route, it)| {
            (self.snapshot.shape_of(*route), &it.shares, self.window(*route, it.start))
        });
        promised
            .iter()
            .for_each(|(shape, shares, window)| self.board.release(shape, shares, window));
        let room = match self.earliest_route(self.equal_routes(index), Self::first_room) {
            // Only a shield is in its way, which a promise would break.
            Some((_, room)) if room.start == self.snapshot.now.plus(1) => None,
            room => room.filter(|(_, it)| it.start <= soon).or_else(|| self.evict(&prospects)),
        };
        if let Some((route, room)) = room {
            return self.promise(route, room);
        }
        promised.iter().for_each(|(shape, shares, window)| self.board.book(shape, shares, window));
        for prospect in prospects {
            self.preemptions.hopeless.insert(self.kind(prospect.route));
        }
    }

    fn kind(&self, route: usize) -> (ShapeId, Span, i32) {
        let job = &self.snapshot.jobs[route];
        (job.shape, job.runtime, job.priority.queue)
    }

    fn prospect(&self, route: usize) -> Prospect {
        let (victims, shape) = (&self.snapshot.victims, self.snapshot.shape_of(route));
        let by_loss = self.preemptions.by_loss.get_or_init(|| {
            let mut all: Vec<_> = (0..victims.len()).collect();
            all.sort_by_key(|&it| Reverse(victims[it].loss));
            all
        });
        let is_of_use = |&it: &usize| {
            let Victim { priority, held, charged, .. } = &victims[it];
            *priority < self.snapshot.jobs[route].priority.queue
                && (held.keys().any(|node| shape.suitable.contains(node.0))
                    || self.stocks(route).any(|stock| charged.contains_key(&stock)))
        };
        let (leaving, mut staying): (Vec<_>, Vec<_>) = (by_loss.iter().copied())
            .filter(is_of_use)
            .partition(|it| victims[*it].loss.is_none() || self.plan.preempted.contains(it));
        staying.retain(|&it| !victims[it].freed.is_empty());
        let [gone_by, left_by] = [&staying, &leaving].map(|some| {
            let times = some.iter().map(|&it| victims[it].freed.start);
            times.filter(|it| it.is_known()).max().unwrap_or(self.snapshot.now)
        });
        Prospect { route, victims: staying, gone_by, left_by }
    }

    /// Stops the victims whose loss is least, of those that make room for a job.
    fn evict(&mut self, prospects: &[Prospect]) -> Option<(usize, Booking)> {
        let found = prospects.iter().filter_map(|it| Some((it, self.cheapest(it)?)));
        let (prospect, (_, chosen)) = found.min_by_key(|(_, (loss, _))| *loss)?;
        chosen.iter().for_each(|&victim| self.set_evicted(victim, true));
        let room = self.first_room(prospect.route).filter(|room| room.start <= prospect.gone_by);
        match room {
            Some(_) => self.plan.preempted.extend(chosen),
            None => chosen.iter().for_each(|&victim| self.set_evicted(victim, false)),
        }
        Some((prospect.route, room?))
    }

    /// With all of them gone, it spares each in turn if the job still fits. Then it goes back over
    /// those choices. The board is left as it was.
    fn cheapest(&mut self, prospect: &Prospect) -> Option<(u128, Vec<usize>)> {
        let &Prospect { route: job, victims: ref candidates, gone_by: by, .. } = prospect;
        let (victims, shape) = (&self.snapshot.victims, self.snapshot.shape_of(job));
        let quotas = || shape.quotas.iter().chain(shape.terms.spills.iter().map(|it| &it.quota));
        let loss = |at: usize| u128::from(victims[candidates[at]].loss.unwrap_or(0)) + 1;
        candidates.iter().for_each(|&victim| self.set_evicted(victim, true));
        // For each victim so far, whether it is spared.
        let mut spared: Vec<bool> = Vec::new();
        let (mut best, mut least, mut lost, mut steps) = (None, u128::MAX, 0, 0);
        let mut room = self.room_at(job, by);
        self.preemptions.effort += room.as_ref().map_or(0, |_| SEARCH_EFFORT);
        while let Some(nodes) = &room
            && (best.is_none() || steps < STEPS)
        {
            steps += u32::from(best.is_some());
            let at = spared.len();
            if lost < least && at < candidates.len() {
                let Victim { held, charged, .. } = &victims[candidates[at]];
                self.set_evicted(candidates[at], false);
                let is_clear = held.keys().all(|node| !nodes.contains(node.0))
                    && quotas().all(|quota| !charged.contains_key(quota));
                let other = if is_clear { None } else { self.room_at(job, by) };
                spared.push(is_clear || other.is_some());
                if !spared[at] {
                    self.set_evicted(candidates[at], true);
                    lost += loss(at);
                }
                room = other.or(room);
                continue;
            }
            if lost < least {
                let chosen = (0..at).filter(|&it| !spared[it]).map(|it| candidates[it]);
                (best, least) = (Some(chosen.collect()), lost);
            }
            while spared.pop_if(|is_spared| !*is_spared).is_some() {
                lost -= loss(spared.len());
            }
            let Some(last) = spared.len().checked_sub(1) else { break };
            self.set_evicted(candidates[last], true);
            spared[last] = false;
            lost += loss(last);
        }
        let gone = (0..candidates.len()).filter(|&it| spared.get(it) != Some(&true));
        gone.for_each(|it| self.set_evicted(candidates[it], false));
        Some((least, best?))
    }

    /// The nodes on which a job could start at a time.
    fn room_at(&self, job: usize, start: Time) -> Option<NodeSet> {
        let shape = self.snapshot.shape_then(job, start);
        let fit = self.board.fit(shape, self.snapshot.jobs[job].runtime);
        let shares = fit.place(self.snapshot.usable(shape), start)?;
        let nodes = shares.iter().map(|share| share.node.0);
        self.is_within_quota(job, &shares, start).then(|| nodes.collect())
    }

    fn set_evicted(&mut self, victim: usize, is_evicted: bool) {
        let Victim { held, charged, freed, .. } = &self.snapshot.victims[victim];
        match is_evicted {
            true => self.board.give_back(held, charged, freed),
            false => self.board.take(held, charged, freed),
        }
    }
}
