//! Jobs that have several routes. Each is bound to one only when it starts.

use std::cmp::Reverse;

use super::Pass;
use crate::{Booking, Decision, Share};

impl<'a> Pass<'a> {
    /// The routes whose turn comes with this one's.
    pub(super) fn equal_routes(&self, job: usize) -> impl Iterator<Item = usize> + use<'a> {
        let jobs = &self.snapshot.jobs;
        self.snapshot.routes(job).filter(move |&it| jobs[it].priority == jobs[job].priority)
    }

    /// Where a job could start now, by the best of some routes that has room.
    pub(super) fn best_placement(
        &mut self,
        mut routes: impl Iterator<Item = usize>,
    ) -> Option<(usize, Vec<Share>)> {
        let mut best = routes.find_map(|route| Some((route, self.placement(route)?)))?;
        for route in routes {
            if let Some(shares) = self.placement(route).filter(|_| self.is_better(route, best.0)) {
                best = (route, shares);
            }
        }
        Some(best)
    }

    /// The route on which `find` gives the earliest room. Ties go to the better route.
    pub(super) fn earliest_route(
        &mut self,
        routes: impl Iterator<Item = usize>,
        mut find: impl FnMut(&mut Self, usize) -> Option<Booking>,
    ) -> Option<(usize, Booking)> {
        let mut best: Option<(usize, Booking)> = None;
        for route in routes {
            let Some(found) = find(self, route) else { continue };
            if best.as_ref().is_none_or(|(other, it)| {
                found.start < it.start || (found.start == it.start && self.is_better(route, *other))
            }) {
                best = Some((route, found));
            }
        }
        best
    }

    /// Gives one route a start or a promise, which rules the others out.
    pub(super) fn settle(&mut self, job: usize, decision: Decision) {
        self.plan.decisions[self.snapshot.routes(job)].fill(Decision::Elsewhere);
        self.plan.decisions[job] = decision;
    }

    /// Whether it has a higher priority, or else less load.
    fn is_better(&self, route: usize, other: usize) -> bool {
        let rank = |job: usize| {
            (
                Reverse(self.snapshot.jobs[job].priority),
                self.board.load(self.snapshot.shape_of(job)),
            )
        };
        rank(route) < rank(other)
    }
}
