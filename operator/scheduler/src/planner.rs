//! One pass: keep the promises, make those that are due, and then serve the queue.

mod preemption;
mod promises;
mod routes;
mod shields;

use std::{
    collections::{HashMap, HashSet},
    ops::Range,
};

use fixedbitset::FixedBitSet;

pub use self::promises::MAX_PROMISES;
use self::{preemption::Preemptions, shields::Shields};
use crate::{
    Booking, Decision, Extension, Firmness, NoPromise, Order, Plan, Refusal, Resources, Share,
    Snapshot, Span, Time,
    board::{Board, Purpose},
    fairness::Contest,
    order,
};

/// Decides, for every waiting job, whether it starts now and what it is promised.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let mut pass = Pass::new(snapshot);
    let queue = pass.line_up();

    let promised = pass.keep_promises();
    pass.start_promised(promised);
    pass.make_promises();
    pass.plan.extensions = snapshot.extensions.iter().map(|it| pass.extend(it)).collect();
    let priority = |job: &usize| snapshot.jobs[*job].priority;
    queue.chunk_by(|a, b| priority(a) == priority(b)).for_each(|peers| pass.serve(peers));
    Plan { queue, again_at: pass.again_at(), ..pass.plan }
}

struct Pass<'a> {
    snapshot: &'a Snapshot,
    board: Board<'a>,
    contest: Contest<'a>,
    shields: Shields,
    preemptions: Preemptions,
    plan: Plan,
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let decisions = vec![Decision::Wait(NoPromise::NotDue); snapshot.jobs.len()];
        Self {
            snapshot,
            board: Board::new(snapshot, |hold| hold.until),
            contest: Contest::new(snapshot, |_| true),
            shields: Shields::default(),
            preemptions: Preemptions::default(),
            plan: Plan { decisions, ..Plan::default() },
        }
    }

    /// All jobs in order. One that cannot use its owner's turn must not cost anybody one.
    fn line_up(&mut self) -> Vec<usize> {
        let snapshot @ Snapshot { now, jobs, .. } = self.snapshot;
        // This takes searches, and only decides whose age counts.
        if self.contest.has_turns && jobs.iter().any(|it| Order::Score.is_senior(it, *now)) {
            self.contest = Contest::new(snapshot, |job| {
                snapshot.routes(job).any(|it| {
                    !self.is_held_by_quota(it)
                        && self
                            .board
                            .earliest(&jobs[it], jobs[it].runtime, *now, Purpose::Room)
                            .is_some()
                })
            });
        }
        let (board, mut known) = (&mut self.board, HashMap::new());
        order::queue(snapshot, &self.contest, |job| {
            *known.entry(snapshot.shape_at(&jobs[job], *now)).or_insert_with(|| {
                let (shape, window) = (snapshot.shape_of(job), Span::INSTANT.from(*now));
                let charge =
                    board.place_now(&jobs[job], Span::INSTANT).map(|it| shape.charge_for(&it));
                charge
                    .is_some_and(|it| board.ledger.shortfall(&shape.quotas, &it, &window).is_none())
            })
        })
    }

    /// Takes jobs of one priority: the seniors by age until one is blocked, and then all in turn.
    fn serve(&mut self, peers: &[usize]) {
        let Snapshot { now, order, jobs, .. } = self.snapshot;
        let is_first =
            |&it: &usize| order.is_senior(&jobs[it], *now) && self.contest.is_in_turn(it);
        let mut seniors: Vec<_> = peers.iter().copied().filter(is_first).collect();
        seniors.sort_by_key(|&job| (jobs[job].submitted, job));
        for job in seniors {
            if !self.is_covered(job, Firmness::Firm) && !self.starts(job) {
                self.make_way(job, Firmness::Firm);
            }
        }
        let shielded: FixedBitSet = self.plan.shields.iter().map(|shield| shield.job).collect();
        let spilling =
            self.serve_at_home(peers.iter().copied().filter(|&job| !shielded.contains(job)));
        for job in spilling {
            if !self.starts(job) {
                self.make_way(job, self.firmness(job));
            }
        }
    }

    /// The shield for a job that is blocked in its place in the queue.
    fn firmness(&self, job: usize) -> Firmness {
        if self.contest.goes_by_age(job) { Firmness::Firm } else { Firmness::Soft }
    }

    /// Does what may be done for a job that is blocked.
    fn make_way(&mut self, job: usize, firmness: Firmness) {
        if self.snapshot.victims.is_empty() {
            return self.shield(job, firmness);
        }
        self.preempt(job);
        if !self.plan.starts(self.snapshot, job) {
            self.shield(job, firmness);
        }
    }

    /// Takes jobs in turn, but returns those that would spill. They go last, as the jobs whose first
    /// choice those nodes are have fewer others.
    fn serve_at_home(&mut self, peers: impl Iterator<Item = usize>) -> Vec<usize> {
        let Snapshot { order, jobs, .. } = self.snapshot;
        let (mut spilling, mut known_to_spill) = (Vec::new(), HashSet::new());
        for job in peers {
            let kind = (jobs[job].shape, jobs[job].runtime);
            let scarcer = |job| &self.snapshot.shape_of(job).terms.scarcer;
            let found = match self.plan.decisions[job] {
                Decision::Start(_) | Decision::Elsewhere => continue,
                Decision::Keep | Decision::Promise(_) => None,
                Decision::Wait(_)
                    if !known_to_spill.is_empty() && known_to_spill.contains(&kind) =>
                {
                    spilling.push(job);
                    continue;
                }
                Decision::Wait(_) => self.best_placement(self.equal_routes(job)),
            };
            match found {
                Some((route, shares))
                    if *order == Order::Score
                        && shares.iter().any(|it| scarcer(route).contains(it.node.0)) =>
                {
                    known_to_spill.insert(kind);
                    spilling.push(job);
                }
                Some((route, shares)) => self.start(route, shares),
                None => self.make_way(job, self.firmness(job)),
            }
        }
        spilling
    }

    /// Starts a job if it fits around all that is kept. A promised job has had its try.
    fn starts(&mut self, job: usize) -> bool {
        match self.plan.decisions[job] {
            Decision::Start(_) | Decision::Elsewhere => true,
            Decision::Wait(_) => self.try_start(self.equal_routes(job)),
            Decision::Keep | Decision::Promise(_) => false,
        }
    }

    fn try_start(&mut self, routes: impl Iterator<Item = usize>) -> bool {
        self.best_placement(routes).map(|(job, shares)| self.start(job, shares)).is_some()
    }

    /// Where a job could start now.
    fn placement(&mut self, index: usize) -> Option<Vec<Share>> {
        if self.is_held_by_quota(index) {
            return None;
        }
        let (job, now) = (&self.snapshot.jobs[index], self.snapshot.now);
        let shares = self.board.place_now(job, job.runtime)?;
        let shares =
            self.beside_shields(index, shares).filter(|it| self.is_within_quota(index, it, now))?;
        self.avoiding(index, now).filter(|it| self.respects_shields(index, it)).or(Some(shares))
    }

    fn start(&mut self, job: usize, shares: Vec<Share>) {
        let mut window = self.window(job, self.snapshot.now);
        // A job with no walltime may be waited for, unless it jumps the queue.
        if self.plan.shields.is_empty() {
            window.end = window.end.min(Time::EVENTUALLY);
        }
        self.board.book(self.snapshot.shape_of(job), &shares, &window);
        self.settle(job, Decision::Start(shares));
    }

    /// A placement without the nodes that a job would rather avoid, if it has any.
    fn avoiding(&self, index: usize, start: Time) -> Option<Vec<Share>> {
        let job = &self.snapshot.jobs[index];
        if job.avoid.is_empty() {
            return None;
        }
        let shape = self.snapshot.shape_then(index, start);
        let nodes = self.snapshot.usable(shape).filter(|node| !job.avoid.contains(node));
        let shares = self.board.fit(shape, job.runtime).place(nodes, start)?;
        // More nodes can cost more quota, and a preference must never keep a job waiting.
        self.is_within_quota(index, &shares, start).then_some(shares)
    }

    fn is_within_quota(&self, job: usize, shares: &[Share], start: Time) -> bool {
        let shape = self.snapshot.shape_of(job);
        let (charge, window) = (shape.charge_for(shares), self.window(job, start));
        self.board.ledger.shortfall(&shape.quotas, &charge, &window).is_none()
    }

    /// Whether a quota that is no stock would stop the job now, even on as few nodes as it allows.
    fn is_held_by_quota(&self, job: usize) -> bool {
        let shape = self.snapshot.shape_of(job);
        if shape.quotas.is_empty() {
            return false;
        }
        let most = shape.most_per_node();
        let mut least: Resources = shape.charge.of(most).times(shape.tasks / most);
        if !shape.tasks.is_multiple_of(most) {
            least += &shape.charge.of(shape.tasks % most);
        }
        least += &shape.once;
        let now = Span::INSTANT.from(self.snapshot.now);
        let mut caps = shape.quotas.iter().filter(|it| !self.snapshot.quotas[it.0].is_stock);
        caps.any(|&cap| self.board.ledger.shortfall(&[cap], &least, &now).is_some())
    }

    fn extend(&mut self, extension: &Extension) -> Result<(), Refusal> {
        let Extension { held, charged, reservation, during } = extension;
        let during = &(during.start.max(self.snapshot.now)..during.end);
        let board = &mut self.board;
        let obstacle = |node: &_| board.calendar.obstacle(*node, *reservation, during);
        if let Some(reservation) = held.keys().find_map(obstacle) {
            return Err(Refusal::Reserved(reservation));
        }
        let is_free = held.iter().all(|(node, resources)| {
            let capacity = &self.snapshot.nodes[node.0].capacity;
            resources
                .iter()
                .all(|(id, amount)| amount.min(capacity.get(id)) <= board.free(*node, id, during))
        });
        let is_spare =
            charged.iter().all(|(id, it)| board.ledger.shortfall(&[*id], it, during).is_none());
        if !(is_free && is_spare) {
            return Err(Refusal::Promised);
        }
        board.take(held, charged, during);
        Ok(())
    }

    fn window(&self, job: usize, start: Time) -> Range<Time> {
        self.snapshot.jobs[job].runtime.from(start)
    }

    fn promise_of(&self, job: usize) -> Option<&Booking> {
        self.plan.decisions[job].promise(self.snapshot.jobs[job].promise.as_ref())
    }

    /// The next time at which a promise is due to be made or met, terms relax or a reservation turns.
    fn again_at(&self) -> Option<Time> {
        let Snapshot { now, jobs, reservations, .. } = self.snapshot;
        let of_jobs = (0..jobs.len()).filter_map(|job| match self.plan.decisions[job] {
            Decision::Wait(NoPromise::NotDue) => jobs[job].due(),
            _ => self.promise_of(job).map(|promise| promise.start),
        });
        let relaxations = jobs.iter().filter_map(|job| self.snapshot.relaxation(job, *now));
        let of_reservations = reservations.iter().filter_map(|reservation| {
            let window = reservation.windows.iter().find(|window| *now < window.end)?;
            Some(if *now < window.start { window.start } else { window.end })
        });
        let times = of_jobs.chain(relaxations).chain(of_reservations);
        times.filter(|time| now < time && time.is_known()).min()
    }
}
