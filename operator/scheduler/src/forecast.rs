//! When each waiting job is likely to start.

use std::{cmp::Reverse, collections::HashMap, iter::zip};

use crate::{
    Decision, NodeId, NodeSet, Plan, ShapeId, Snapshot, Span, Time,
    board::{Board, Purpose},
};

/// How many nodes a forecast may search in all. Jobs past that are forecast from pooled totals.
const BUDGET: usize = 5_000_000;

/// Each job that a plan leaves waiting with its likely start, by laying them out in turn. There is
/// none for a job that waiting alone will not start.
pub fn forecast<'a>(
    snapshot: &'a Snapshot,
    plan: &'a Plan,
) -> impl Iterator<Item = (usize, Option<Time>)> + 'a {
    let mut forecast = Forecast {
        snapshot,
        board: Board::new(snapshot, |hold| hold.expected),
        soonest: next_event(snapshot, plan),
        budget: BUDGET,
        pools: HashMap::new(),
        shares: HashMap::new(),
    };
    for (job, decision) in plan.decisions.iter().enumerate() {
        if let Decision::Start(shares) = decision {
            let window = forecast.span(job).from(snapshot.now);
            forecast.board.book(snapshot.shape_of(job), shares, &window);
        }
    }
    let promise = |job: usize| plan.decisions[job].promise(snapshot.jobs[job].promise.as_ref());
    let mut waiting = plan.queue.clone();
    waiting.retain(|&job| !matches!(plan.decisions[job], Decision::Start(_)));
    waiting.sort_by_key(|&index| {
        let job = &snapshot.jobs[index];
        let age = if snapshot.order.is_senior(job, snapshot.now) { index } else { usize::MAX };
        (promise(index).map_or(Time::NEVER, |it| it.start), Reverse(job.priority), age)
    });
    waiting.into_iter().map(move |job| {
        (job, forecast.start(job).into_iter().chain(promise(job).map(|it| it.start)).min())
    })
}

fn next_event(snapshot: &Snapshot, plan: &Plan) -> Time {
    let ends = snapshot.nodes.iter().flat_map(|node| &node.holds).map(|hold| hold.expected);
    let started =
        zip(&snapshot.jobs, &plan.decisions).filter(|(_, it)| matches!(it, Decision::Start(_)));
    let new_ends = started.map(|(job, _)| snapshot.now.plus(job.guess.expected));
    let next = ends.chain(new_ends).chain(plan.again_at).min().filter(|time| time.is_known());
    next.unwrap_or(snapshot.now).max(snapshot.now)
}

struct Forecast<'a> {
    snapshot: &'a Snapshot,
    board: Board<'a>,
    /// What the plan left waiting cannot start before something happens.
    soonest: Time,
    budget: usize,
    /// For each set of suitable nodes, the time at which the jobs so far will all have started.
    pools: HashMap<&'a NodeSet, f64>,
    /// The share of its pool that a shape takes, if it fits at all.
    shares: HashMap<ShapeId, Option<f64>>,
}

impl Forecast<'_> {
    fn start(&mut self, index: usize) -> Option<Time> {
        let job = &self.snapshot.jobs[index];
        let shape = &self.snapshot.shapes[self.snapshot.shape_at(job, Time::NEVER).0];
        let (span, share) = (self.span(index), self.share(index)?);
        let clock = self.pools.entry(&shape.suitable).or_insert(self.soonest.0 as f64);
        let start = match self.budget.checked_sub(shape.suitable.count_ones(..)) {
            Some(left) => {
                self.budget = left;
                let found = self
                    .board
                    .earliest(job, span, self.soonest, Purpose::Room)
                    .filter(|it| it.start.is_known())?;
                self.board.book(shape, &found.shares, &span.from(found.start));
                found.start
            }
            None => {
                let (calendar, from) = (&self.board.calendar, Time(*clock as i64));
                let opening = |node| calendar.opening(node, shape.reservation, from, job.runtime);
                // A few nodes stand for all.
                self.snapshot.usable(shape).filter_map(opening).take(4).min()?
            }
        };
        // As if its nodes were one pool, which each job holds up for its share of its run.
        *clock = (*clock + share * f64::from(job.guess.expected)).max(start.0 as f64);
        Some(start)
    }

    fn share(&mut self, job: usize) -> Option<f64> {
        let id = self.snapshot.shape_at(&self.snapshot.jobs[job], Time::NEVER);
        let shape = &self.snapshot.shapes[id.0];
        *self.shares.entry(id).or_insert_with(|| {
            let in_the_end = Span::INSTANT.from(Time::EVENTUALLY);
            let room =
                |node: NodeId| shape.demand.tasks_in(|id| self.board.free(node, id, &in_the_end));
            let room: f64 = self.snapshot.usable(shape).map(|node| f64::from(room(node))).sum();
            Some(f64::from(shape.tasks) / room).filter(|&share| share <= 1.0)
        })
    }

    fn span(&self, job: usize) -> Span {
        Span::of(self.snapshot.jobs[job].guess.expected)
    }
}
