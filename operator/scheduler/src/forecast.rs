//! When each waiting job is likely to start.

use std::{cmp::Reverse, collections::HashMap, iter::zip};

use crate::{
    Booking, Decision, NodeId, NodeSet, Plan, Snapshot, Span, Time,
    board::{Board, Purpose},
    fairness::Contest,
    order,
};

/// How many nodes a forecast may search in all. Jobs past that are forecast from pooled totals.
const BUDGET: usize = 5_000_000;

/// How many nodes stand for a large pool after that.
const SAMPLE: usize = 512;

/// Each job that a plan leaves waiting with its likely start, by laying them out in turn. There is
/// none for a job that waiting alone will not start. A job with alternatives is named by the first.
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
        clocks: Vec::new(),
        footprints: vec![None; snapshot.shapes.len()],
    };
    for (job, decision) in plan.decisions.iter().enumerate() {
        if let Decision::Start(shares) = decision {
            let window = forecast.span(job).from(snapshot.now);
            forecast.board.book(snapshot.shape_of(job), shares, &window);
        }
    }
    let promise = |job: usize| {
        let of_route = |it: usize| plan.decisions[it].promise(snapshot.jobs[it].promise.as_ref());
        snapshot.routes(job).find_map(of_route).map(|promise| promise.start)
    };
    let contest = Contest::new(snapshot, |_| true);
    // In time every job has room, and uses up its turn.
    let mut waiting = if contest.has_turns {
        order::queue(snapshot, &contest, |_| true)
    } else {
        plan.queue.clone()
    };
    waiting.retain(|&job| !snapshot.jobs[job].is_alternative && !plan.starts(snapshot, job));
    waiting.sort_by_cached_key(|&index| {
        let job = &snapshot.jobs[index];
        let is_first = snapshot.order.is_senior(job, snapshot.now) && contest.is_in_turn(index);
        let age = if is_first { index } else { usize::MAX };
        (promise(index).unwrap_or(Time::NEVER), Reverse(job.priority), age)
    });
    waiting
        .into_iter()
        .map(move |job| (job, forecast.start(job).into_iter().chain(promise(job)).min()))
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
    /// Numbers the sets of suitable nodes.
    pools: HashMap<&'a NodeSet, usize>,
    /// For each, the time at which the jobs so far will all have started.
    clocks: Vec<f64>,
    /// By shape, once known. The inner `None` is for one that does not fit at all.
    footprints: Vec<Option<Option<Footprint>>>,
}

#[derive(Clone, Copy)]
struct Footprint {
    pool: usize,
    nodes: usize,
    /// Of its pool.
    share: f64,
}

impl Forecast<'_> {
    fn start(&mut self, job: usize) -> Option<Time> {
        let found = self.snapshot.routes(job).filter_map(|route| Some((route, self.room(route)?)));
        let (index, Booking { start, shares }) = found.min_by_key(|(_, room)| room.start)?;
        let (shape, span) = (self.snapshot.shape_then(index, Time::NEVER), self.span(index));
        if !shares.is_empty() {
            self.board.book(shape, &shares, &span.from(start));
        }
        // As if its nodes were one pool, which each job holds up for its share of its run.
        let Footprint { pool, share, .. } = self.footprint(index)?;
        let delay = share * f64::from(self.snapshot.jobs[index].guess.expected);
        self.clocks[pool] = (self.clocks[pool] + delay).max(start.0 as f64);
        Some(start)
    }

    /// It names no nodes once the budget is spent.
    fn room(&mut self, index: usize) -> Option<Booking> {
        let (job, shape) =
            (&self.snapshot.jobs[index], self.snapshot.shape_then(index, Time::NEVER));
        let Footprint { pool, nodes, .. } = self.footprint(index)?;
        if let Some(left) = self.budget.checked_sub(nodes) {
            self.budget = left;
            let found = self.board.earliest(job, self.span(index), self.soonest, Purpose::Room);
            return found.filter(|it| it.start.is_known());
        }
        let from = Time(self.clocks[pool] as i64);
        let opening =
            |node| self.board.calendar.opening(node, shape.reservation, from, job.runtime);
        // A few nodes stand for all.
        let start = self.snapshot.usable(shape).filter_map(opening).take(4).min()?;
        Some(Booking { start, shares: Vec::new() })
    }

    fn footprint(&mut self, job: usize) -> Option<Footprint> {
        let id = self.board.twin(self.snapshot.shape_at(&self.snapshot.jobs[job], Time::NEVER));
        let shape = &self.snapshot.shapes[id.0];
        *self.footprints[id.0].get_or_insert_with(|| {
            let (in_the_end, nodes) =
                (Span::INSTANT.from(Time::EVENTUALLY), shape.suitable.count_ones(..));
            let room =
                |node: NodeId| shape.demand.tasks_in(|id| self.board.free(node, id, &in_the_end));
            let room_of_every = |nth: usize| -> f64 {
                let sample =
                    shape.suitable.ones().step_by(nth).filter(|&it| self.snapshot.nodes[it].up);
                sample.map(|node| f64::from(room(NodeId(node)))).sum()
            };
            // Once the budget is spent, some nodes stand for all if they alone hold it.
            let nth = if self.budget < nodes { nodes.div_ceil(SAMPLE) } else { 1 };
            let sampled =
                Some(room_of_every(nth)).filter(|&it| nth == 1 || it >= shape.tasks.into());
            let share = f64::from(shape.tasks)
                / sampled.map_or_else(|| room_of_every(1), |it| it * nth as f64);
            let pool = *self.pools.entry(&shape.suitable).or_insert_with(|| {
                self.clocks.push(self.soonest.0 as f64);
                self.clocks.len() - 1
            });
            (share <= 1.0).then_some(Footprint { pool, nodes, share })
        })
    }

    fn span(&self, job: usize) -> Span {
        Span::of(self.snapshot.jobs[job].guess.expected)
    }
}
