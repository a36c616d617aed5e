//! Stopping running jobs for one of a higher queue priority.
//!
//! The job is promised the room that they leave, so the next pass finds it waiting for victims that
//! are on their way out, and stops no more.

use std::{cmp::Reverse, collections::HashSet};

use super::Pass;
use crate::{Booking, Decision, NodeSet, ShapeId, Span, Time, Victim};

/// The most jobs that victims are sought for in one pass. Those that get some change the cluster,
/// and so bring on another.
const SEARCHES: u32 = 64;

/// How many steps a search takes beyond its first answer. That settles up to ten victims exactly.
const STEPS: u32 = 2048;

#[derive(Default)]
pub struct Preemptions {
    searches: u32,
    /// The kinds of job that even all victims would not make room for.
    hopeless: HashSet<(ShapeId, Span, i32)>,
}

impl<'a> Pass<'a> {
    /// Promises a blocked job the room of some victims, if that starts it sooner.
    pub(super) fn preempt(&mut self, index: usize) {
        let job = &self.snapshot.jobs[index];
        if self.snapshot.victims.is_empty() || job.is_tentative || self.is_held_by_quota(index) {
            return;
        }
        let kind = (job.shape, job.runtime, job.priority.queue);
        if self.preemptions.searches == SEARCHES || self.preemptions.hopeless.contains(&kind) {
            return;
        }
        let mut routes = self.snapshot.routes(index);
        if routes.clone().any(|it| matches!(self.plan.decisions[it], Decision::Start(_))) {
            return;
        }
        let promise = routes.find_map(|it| Some((it, self.promise_of(it)?.clone())));
        let (candidates, last_to_leave) = self.victims_for(index);
        let gone_by = candidates.iter().map(|&it| self.snapshot.victims[it].freed.start).max();
        let Some(gone_by) = gone_by else {
            self.preemptions.hopeless.insert(kind);
            return;
        };
        let soon = gone_by.max(last_to_leave);
        if promise.as_ref().is_some_and(|(_, it)| it.start <= soon) {
            return;
        }

        let promised = promise.as_ref().map(|(route, it)| {
            (self.snapshot.shape_of(*route), &it.shares, self.window(*route, it.start))
        });
        promised
            .iter()
            .for_each(|(shape, shares, window)| self.board.release(shape, shares, window));
        let mut room = self.first_room(index).filter(|it| it.start <= soon);
        match &room {
            // Only a shield is in its way, which a promise would break.
            Some(it) if it.start == self.snapshot.now.plus(1) => room = None,
            Some(_) => {}
            None => {
                self.preemptions.searches += 1;
                room = self.evict(index, &candidates, gone_by);
            }
        }
        if let Some(room) = room {
            return self.promise(index, room);
        }
        promised.iter().for_each(|(shape, shares, window)| self.board.book(shape, shares, window));
        self.preemptions.hopeless.extend(promise.is_none().then_some(kind));
    }

    /// The victims that a job may stop and could gain by, the greatest loss first. And the time by
    /// which those that are stopping already will be gone.
    fn victims_for(&self, job: usize) -> (Vec<usize>, Time) {
        let (victims, shape) = (&self.snapshot.victims, self.snapshot.shape_of(job));
        let is_of_use = |&it: &usize| {
            let Victim { priority, held, charged, .. } = &victims[it];
            *priority < self.snapshot.jobs[job].priority.queue
                && (held.keys().any(|node| shape.suitable.contains(node.0))
                    || self.stocks(job).any(|stock| charged.contains_key(&stock)))
        };
        let (leaving, mut staying): (Vec<_>, Vec<_>) = (0..victims.len())
            .filter(is_of_use)
            .partition(|it| victims[*it].loss.is_none() || self.plan.preempted.contains(it));
        staying.retain(|&it| !victims[it].freed.is_empty());
        staying.sort_by_key(|&it| Reverse(victims[it].loss));
        let last =
            leaving.iter().map(|&it| victims[it].freed.start).filter(|it| it.is_known()).max();
        (staying, last.unwrap_or(self.snapshot.now))
    }

    /// Stops the victims whose loss is least, of those that make room for a job by some time.
    fn evict(&mut self, job: usize, candidates: &[usize], by: Time) -> Option<Booking> {
        let chosen = self.cheapest(job, candidates, by)?;
        chosen.iter().for_each(|&victim| self.set_evicted(victim, true));
        let room = self.first_room(job).filter(|room| room.start <= by);
        match room {
            Some(_) => self.plan.preempted.extend(chosen),
            None => chosen.iter().for_each(|&victim| self.set_evicted(victim, false)),
        }
        room
    }

    /// With all of them gone, it spares each in turn if the job still fits. Then it goes back over
    /// those choices. The board is left as it was.
    fn cheapest(&mut self, job: usize, candidates: &[usize], by: Time) -> Option<Vec<usize>> {
        let victims = &self.snapshot.victims;
        let loss = |at: usize| u128::from(victims[candidates[at]].loss.unwrap_or(0)) + 1;
        candidates.iter().for_each(|&victim| self.set_evicted(victim, true));
        // For each victim so far, whether it is spared.
        let mut spared: Vec<bool> = Vec::new();
        let (mut best, mut least, mut lost, mut steps) = (None, u128::MAX, 0, 0);
        let mut room = self.room_at(job, by);
        while let Some(nodes) = &room
            && (best.is_none() || steps < STEPS)
        {
            steps += u32::from(best.is_some());
            let at = spared.len();
            if lost < least && at < candidates.len() {
                let Victim { held, charged, .. } = &victims[candidates[at]];
                self.set_evicted(candidates[at], false);
                let is_clear = held.keys().all(|node| !nodes.contains(node.0))
                    && (charged.is_empty() || self.snapshot.shape_of(job).quotas.is_empty())
                    && self.snapshot.shape_of(job).terms.spills.is_empty();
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
        best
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
