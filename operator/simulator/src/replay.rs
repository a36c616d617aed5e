//! The virtual clock. It jumps from event to event, and plans at each as the operator would.

mod accounting;
mod arrivals;
mod attempts;
mod holdings;
mod watch;

use std::{
    collections::{BTreeMap, HashMap},
    iter::zip,
    ops::Range,
};

use berth_controller::policy;
use berth_scheduler::{
    self as planner, Decision, Guess, History, NodeSet, Owed, PartyId, Plan, Priority, Request,
    ShapeId, Snapshot, Span, Terms, Time, Wishes,
};

use self::{
    accounting::Accounting, arrivals::Arrivals, attempts::Running, holdings::Holdings, watch::Watch,
};
use crate::{Job, Policy, Schedule, Workload, schedule::Outcome, workload::Size};

/// `on_start` is called as each job first starts. Forecasts are made only if asked for, as they cost
/// more than all the planning.
pub fn replay(
    workload: &Workload,
    policy: Policy,
    forecasts: bool,
    on_start: impl Fn(),
) -> Schedule {
    let mut replay = Replay::new(workload, policy);
    let mut again_at = None;
    while let Some(now) = replay.next_event().into_iter().chain(again_at).min() {
        replay.advance_to(now);
        let victims = replay.offer_victims();
        let plan = planner::plan(&replay.snapshot);
        if forecasts {
            replay.forecast_newcomers(&plan);
        }
        plan.preempted.iter().for_each(|&victim| replay.preempt(victims[victim]));
        replay.carry_out(&plan, &on_start);
        // An array may have more indices for the room that is left.
        let at_once = std::mem::take(&mut replay.has_entrants).then_some(now);
        // A job that has just started on a promise may be a victim.
        let soon = std::mem::take(&mut replay.has_new_victims).then_some(now.plus(1));
        again_at = [plan.again_at, replay.watch.suspects.changes_at, at_once, soon]
            .into_iter()
            .flatten()
            .min();
    }
    Schedule { policy, outcomes: replay.outcomes, suspected: replay.watch.ever_suspected }
}

/// Jobs are named by their index in the workload.
struct Replay<'a> {
    workload: &'a Workload<'a>,
    policy: Policy,
    may_preempt: bool,
    /// Kept up to date from event to event.
    snapshot: Snapshot,
    /// What is behind each of the snapshot's jobs.
    waiting: Vec<Row>,
    arrivals: Arrivals<'a>,
    has_entrants: bool,
    has_new_victims: bool,
    holdings: Holdings,
    accounting: Accounting<'a>,
    shapes: HashMap<ShapeKey, ShapeId>,
    /// By their ends.
    running: BTreeMap<(Time, usize), Running>,
    watch: Watch<'a>,
    history: History<Option<u32>>,
    epoch: (i64, bool),
    outcomes: Vec<Outcome>,
}

/// A job, by one route.
#[derive(Clone, Copy)]
struct Row {
    job: usize,
    size: usize,
}

/// A size, how many spill limits the walltime passes, the nodes to avoid and, under any cap, the
/// user and the walltime.
type ShapeKey = (usize, usize, NodeSet, Option<(PartyId, u32)>);

impl<'a> Replay<'a> {
    fn new(workload: &'a Workload, policy: Policy) -> Self {
        let (nodes, hardware) =
            (workload.cluster.nodes.clone(), workload.cluster.layout.hardware());
        let snapshot = Snapshot {
            order: policy.order(),
            choice: policy.choice(),
            topology: hardware.topology.clone(),
            quotas: hardware.spill_quotas(&nodes).collect(),
            nodes,
            parties: if policy == Policy::Easy { Vec::new() } else { workload.parties.clone() },
            ..Snapshot::default()
        };
        Self {
            workload,
            policy,
            may_preempt: workload.sizes.iter().any(|size| size.route.preemptible().is_some()),
            snapshot,
            waiting: Vec::new(),
            arrivals: Arrivals::new(workload),
            has_entrants: false,
            has_new_victims: false,
            holdings: Holdings::default(),
            accounting: Accounting::new(workload),
            watch: Watch::new(&workload.cluster.layout, policy.knows_hardware()),
            shapes: HashMap::new(),
            running: BTreeMap::new(),
            history: History::default(),
            epoch: Default::default(),
            outcomes: vec![Outcome::default(); workload.jobs.len()],
        }
    }

    fn next_event(&self) -> Option<Time> {
        let renewal = self.accounting.next_renewal().filter(|_| !self.waiting.is_empty());
        let end = self.running.first_key_value().map(|(&(end, _), _)| end);
        [self.arrivals.next_time(), end, renewal].into_iter().flatten().min()
    }

    fn advance_to(&mut self, now: Time) {
        self.snapshot.now = now;
        self.accounting.catch_up(&mut self.snapshot);
        let users = self.end_attempts();
        self.update_guesses(&users);
        if self.watch.review(now) {
            for at in 0..self.waiting.len() {
                self.snapshot.jobs[at].shape = self.shape(self.waiting[at]);
            }
        }
        for (job, since) in self.arrivals.take(now) {
            self.enqueue(job, since, since);
        }
        self.accounting.show_budgets(&mut self.snapshot);
    }

    fn shape(&mut self, Row { job, size }: Row) -> ShapeId {
        let (Workload { cluster, jobs, sizes, models, .. }, snapshot) =
            (self.workload, &mut self.snapshot);
        let (job, hardware) = (&jobs[job], cluster.layout.hardware());
        let (walltime, Size { shape, wishes, rate, is_capped, .. }) =
            (Span::of(job.walltime), &sizes[size]);
        let passed = hardware.spill_limits.iter().filter(|it| it.max_walltime < walltime).count();
        let key = (
            size,
            passed,
            self.watch.suspects.of(&job.user),
            is_capped.then_some((job.party, job.walltime)),
        );
        *self.shapes.entry(key).or_insert_with_key(|(.., suspects, _)| {
            let mut shape = shape.clone();
            if *is_capped {
                shape.quotas = self.accounting.quotas(snapshot, job, size);
                shape.charge = shape.demand.clone();
                shape.once = policy::once(
                    &models[job.model].spec.licenses,
                    policy::cost(*rate, Some(job.walltime)),
                );
            }
            let wishes =
                Wishes { walltime: Some(walltime), suspects: suspects.clone(), ..wishes.clone() };
            hardware.tailor(shape, &wishes, &cluster.nodes, |mut shape| {
                if !self.policy.knows_hardware() {
                    let Terms { home, scarcer, stranding, .. } = &mut shape.terms;
                    (*home, *scarcer, *stranding) = Default::default();
                }
                snapshot.shapes.push(shape);
                ShapeId(snapshot.shapes.len() - 1)
            })
        })
    }

    /// The operator guesses afresh in every pass. This skips the guesses that cannot have changed.
    fn update_guesses(&mut self, users: &[Option<u32>]) {
        let now = self.snapshot.now;
        let is_new_epoch =
            std::mem::replace(&mut self.epoch, self.history.epoch(now)) != self.epoch;
        let mut last: Option<(_, Guess)> = None;
        for (row, queued) in zip(&self.waiting, &mut self.snapshot.jobs) {
            let job = &self.workload.jobs[row.job];
            if is_new_epoch || users.contains(&job.user) {
                let kind = (job.user, request(job));
                let known = last.filter(|&(of, _)| of == kind).map(|(_, guess)| guess);
                queued.guess =
                    known.unwrap_or_else(|| self.history.guess(&job.user, request(job), now));
                last = Some((kind, queued.guess));
            }
        }
    }

    /// Puts a job in the queue, with the times from which its age and its wait count.
    fn enqueue(&mut self, index: usize, queued: Time, waiting_since: Time) {
        let Workload { cluster, jobs, sizes, models, .. } = self.workload;
        let (job, outcome) = (&jobs[index], &mut self.outcomes[index]);
        (outcome.queued, outcome.waiting_since) = (queued, waiting_since);
        let (guess, priority) = (
            self.history.guess(&job.user, request(job), self.snapshot.now),
            models[job.model].spec.priority,
        );
        let first = self.snapshot.jobs.partition_point(|it| it.submitted <= queued);
        let routes = if self.policy == Policy::FirstMatch { 1 } else { job.sizes.len() };
        for (nth, &size) in job.sizes[..routes].iter().enumerate() {
            let (row, Size { route, rate, .. }) = (Row { job: index, size }, &sizes[size]);
            let owed = match cluster.reserve_after {
                _ if self.policy == Policy::Easy => Owed::Never,
                Some(wait) if priority <= 0 && route.preemptible().is_none() => {
                    Owed::After(wait.seconds())
                }
                _ => route.owed(priority),
            };
            let queued = planner::Job {
                is_alternative: nth > 0,
                party: job.party,
                indices: job.indices as u32,
                rate: *rate,
                priority: Priority { queue: route.priority(), job: priority },
                owed,
                ..planner::Job::new(self.shape(row), Span::of(job.walltime), guess, queued)
            };
            self.snapshot.jobs.insert(first + nth, queued);
            self.waiting.insert(first + nth, row);
        }
    }

    fn carry_out(&mut self, plan: &Plan, on_start: impl Fn()) {
        let mut started = Vec::new();
        for (at, decision) in plan.decisions.iter().enumerate() {
            let outcome = &mut self.outcomes[self.waiting[at].job];
            match decision {
                Decision::Start(shares) => {
                    outcome.attempts.is_empty().then(&on_start);
                    self.start(at, shares);
                    started.push(self.snapshot.routes(at));
                }
                Decision::Promise(promise) => {
                    outcome.promised =
                        outcome.promised.or(outcome.attempts.is_empty().then_some(promise.start));
                    self.snapshot.jobs[at].promise = Some(promise.clone());
                }
                Decision::Keep => {}
                Decision::Wait(_) | Decision::Elsewhere => self.snapshot.jobs[at].promise = None,
            }
        }
        drop_rows(&mut self.waiting, &started);
        drop_rows(&mut self.snapshot.jobs, &started);
    }

    /// Notes what is forecast for the jobs that have just been submitted, and must wait.
    fn forecast_newcomers(&mut self, plan: &Plan) {
        let now = self.snapshot.now;
        let is_waiting = |&at: &usize| {
            !self.snapshot.jobs[at].is_alternative && !plan.starts(&self.snapshot, at)
        };
        let first = self.snapshot.jobs.partition_point(|job| job.submitted < now);
        let count = (first..self.waiting.len()).filter(is_waiting).count();
        if count == 0 {
            return;
        }
        let [mut learned, mut plain] = [self.snapshot.clone(), self.snapshot.clone()];
        for (hold, index) in self.holdings.holds(&mut learned) {
            let job = &self.workload.jobs[index];
            let elapsed = now.since(self.outcomes[index].last().start);
            hold.expected =
                now.plus(self.history.time_left(&job.user, request(job), elapsed)).min(hold.until);
        }
        for (queued, row) in zip(&mut plain.jobs, &self.waiting) {
            queued.guess.expected = self.workload.jobs[row.job].walltime;
        }
        for (which, snapshot) in [learned, plain].iter().enumerate() {
            for (at, start) in
                planner::forecast(snapshot, plan).filter(|&(at, _)| at >= first).take(count)
            {
                let outcome = &mut self.outcomes[self.waiting[at].job];
                if outcome.attempts.is_empty() {
                    outcome.forecasts.get_or_insert_default()[which] = start.unwrap_or(Time::NEVER);
                }
            }
        }
    }
}

fn request(job: &Job) -> Request {
    Request { cores: job.cores, walltime: Span::of(job.walltime) }
}

/// `dropped` are in order.
fn drop_rows<T>(rows: &mut Vec<T>, dropped: &[Range<usize>]) {
    let (mut dropped, mut places) = (dropped.iter().cloned().flatten().peekable(), 0..);
    if dropped.peek().is_some() {
        rows.retain(|_| places.next().and_then(|place| dropped.next_if_eq(&place)).is_none());
    }
}
