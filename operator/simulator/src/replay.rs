//! The virtual clock. It jumps from event to event, and plans at each as the operator would.

mod holdings;
mod watch;

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    iter::zip,
};

use berth_scheduler::{
    self as planner, Decision, Guess, History, NodeSet, Plan, Request, ShapeId, Share, Snapshot,
    Span, Terms, Time, Wishes,
};

use self::{holdings::Holdings, watch::Watch};
use crate::{Job, Policy, Schedule, Workload, schedule::Outcome};

/// `on_start` is called as each job starts. Forecasts are made only if asked for, as they cost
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
        replay.snapshot.now = now;
        replay.end_jobs();
        replay.submit_jobs();
        let plan = planner::plan(&replay.snapshot);
        if forecasts {
            replay.forecast_newcomers(&plan);
        }
        again_at = plan.again_at.into_iter().chain(replay.watch.suspects.changes_at).min();
        replay.carry_out(plan, &on_start);
    }
    Schedule { policy, outcomes: replay.outcomes, suspected: replay.watch.ever_suspected }
}

/// Jobs are named by their index in the workload.
struct Replay<'a> {
    workload: &'a Workload<'a>,
    policy: Policy,
    /// Kept up to date from event to event.
    snapshot: Snapshot,
    /// The job behind each of the snapshot's jobs.
    waiting: Vec<usize>,
    holdings: Holdings,
    /// By size, by how many spill limits the walltime passes, and by the nodes to avoid.
    shapes: HashMap<(usize, usize, NodeSet), ShapeId>,
    /// The running jobs by their ends.
    running: BinaryHeap<Reverse<(Time, usize, ShapeId)>>,
    watch: Watch<'a>,
    history: History<Option<u32>>,
    epoch: (i64, bool),
    /// One for each job submitted so far.
    outcomes: Vec<Outcome>,
}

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
            ..Snapshot::default()
        };
        Self {
            workload,
            policy,
            waiting: Vec::new(),
            holdings: Holdings::new(&snapshot),
            snapshot,
            watch: Watch::new(&workload.cluster.layout, policy == Policy::Default),
            shapes: HashMap::new(),
            running: BinaryHeap::new(),
            history: History::default(),
            epoch: Default::default(),
            outcomes: Vec::new(),
        }
    }

    fn next_event(&self) -> Option<Time> {
        let submission = self.workload.jobs.get(self.outcomes.len()).map(|job| job.submit);
        submission.into_iter().chain(self.running.peek().map(|Reverse((end, ..))| *end)).min()
    }

    fn end_jobs(&mut self) {
        let (now, mut users) = (self.snapshot.now, Vec::new());
        while self.running.peek().is_some_and(|Reverse((end, ..))| *end == now) {
            let Reverse((_, index, shape)) = self.running.pop().expect("it was just seen");
            let (job, outcome) = (&self.workload.jobs[index], &self.outcomes[index]);
            self.holdings.release(&mut self.snapshot, index, shape, &outcome.shares);
            self.history.learn(job.user, request(job), outcome.run, now);
            self.watch.learn(job, outcome);
            users.push(job.user);
        }
        self.update_guesses(&users);
        if self.watch.review(now) {
            for at in 0..self.waiting.len() {
                self.snapshot.jobs[at].shape = self.shape(&self.workload.jobs[self.waiting[at]]);
            }
        }
    }

    fn shape(&mut self, job: &Job) -> ShapeId {
        let (cluster, walltime) = (&self.workload.cluster, Span::of(job.walltime));
        let hardware = cluster.layout.hardware();
        let passed = hardware.spill_limits.iter().filter(|it| it.max_walltime < walltime).count();
        let key = (job.size, passed, self.watch.suspects.of(&job.user));
        *self.shapes.entry(key).or_insert_with_key(|(.., suspects)| {
            let (shape, wishes) = self.workload.sizes[job.size].clone();
            let wishes = Wishes { walltime: Some(walltime), suspects: suspects.clone(), ..wishes };
            hardware.tailor(shape, &wishes, &cluster.nodes, |mut shape| {
                if self.policy != Policy::Default {
                    let Terms { home, scarcer, stranding, .. } = &mut shape.terms;
                    (*home, *scarcer, *stranding) = Default::default();
                }
                self.snapshot.shapes.push(shape);
                ShapeId(self.snapshot.shapes.len() - 1)
            })
        })
    }

    /// The operator guesses afresh in every pass. This skips the guesses that cannot have changed.
    fn update_guesses(&mut self, users: &[Option<u32>]) {
        let now = self.snapshot.now;
        let is_new_epoch =
            std::mem::replace(&mut self.epoch, self.history.epoch(now)) != self.epoch;
        let mut last: Option<(_, Guess)> = None;
        for (&index, queued) in zip(&self.waiting, &mut self.snapshot.jobs) {
            let job = &self.workload.jobs[index];
            if is_new_epoch || users.contains(&job.user) {
                let kind = (job.user, request(job));
                let known = last.filter(|&(of, _)| of == kind).map(|(_, guess)| guess);
                queued.guess =
                    known.unwrap_or_else(|| self.history.guess(&job.user, request(job), now));
                last = Some((kind, queued.guess));
            }
        }
    }

    fn submit_jobs(&mut self) {
        let now = self.snapshot.now;
        while let Some(job) =
            self.workload.jobs.get(self.outcomes.len()).filter(|it| it.submit == now)
        {
            let guess = self.history.guess(&job.user, request(job), now);
            let queued = planner::Job::new(self.shape(job), Span::of(job.walltime), guess, now);
            let reserve_after = self.policy.reserve_after(&self.workload.cluster.queue);
            self.snapshot.jobs.push(planner::Job { reserve_after, ..queued });
            self.waiting.push(self.outcomes.len());
            self.outcomes.push(Outcome::default());
        }
    }

    fn carry_out(&mut self, plan: Plan, on_start: impl Fn()) {
        for (at, decision) in plan.decisions.iter().enumerate() {
            match decision {
                Decision::Start(shares) => {
                    self.start(at, shares);
                    on_start();
                }
                Decision::Promise(promise) => {
                    self.outcomes[self.waiting[at]].promised.get_or_insert(promise.start);
                    self.snapshot.jobs[at].promise = Some(promise.clone());
                }
                Decision::Keep => {}
                Decision::Wait(_) => self.snapshot.jobs[at].promise = None,
            }
        }
        drop_started(&mut self.waiting, &plan);
        drop_started(&mut self.snapshot.jobs, &plan);
    }

    fn start(&mut self, at: usize, shares: &[Share]) {
        let (now, index, shape) =
            (self.snapshot.now, self.waiting[at], self.snapshot.jobs[at].shape);
        let job = &self.workload.jobs[index];
        self.holdings.take(&mut self.snapshot, index, shape, shares, now.plus(job.walltime));

        let slowdowns = shares.iter().map(|share| self.workload.cluster.slowdowns[share.node.0]);
        let run = (f64::from(job.run) * slowdowns.fold(1.0, f64::max)) as u32;
        let outcome = &mut self.outcomes[index];
        (outcome.start, outcome.run, outcome.shares) = (now, run.min(job.walltime), shares.into());
        self.running.push(Reverse((now.plus(outcome.run), index, shape)));
    }

    /// Notes what is forecast for the jobs that have just been submitted, and must wait.
    fn forecast_newcomers(&mut self, plan: &Plan) {
        let now = self.snapshot.now;
        let is_waiting = |&at: &usize| !matches!(plan.decisions[at], Decision::Start(_));
        let first = self.snapshot.jobs.partition_point(|job| job.submitted < now);
        let count = (first..self.waiting.len()).filter(is_waiting).count();
        if count == 0 {
            return;
        }
        let [mut learned, mut plain] = [self.snapshot.clone(), self.snapshot.clone()];
        for (hold, index) in self.holdings.holds(&mut learned) {
            let job = &self.workload.jobs[index];
            let elapsed = now.since(self.outcomes[index].start);
            hold.expected = now.plus(self.history.time_left(&job.user, request(job), elapsed));
        }
        for (queued, &index) in zip(&mut plain.jobs, &self.waiting) {
            queued.guess.expected = self.workload.jobs[index].walltime;
        }
        for (which, snapshot) in [learned, plain].iter().enumerate() {
            for (at, start) in
                planner::forecast(snapshot, plan).filter(|&(at, _)| at >= first).take(count)
            {
                self.outcomes[self.waiting[at]].forecasts.get_or_insert_default()[which] =
                    start.unwrap_or(Time::NEVER);
            }
        }
    }
}

fn request(job: &Job) -> Request {
    Request { cores: job.cores, walltime: Span::of(job.walltime) }
}

fn drop_started<T>(jobs: &mut Vec<T>, plan: &Plan) {
    let mut decisions = plan.decisions.iter();
    jobs.retain(|_| !matches!(decisions.next(), Some(Decision::Start(_))));
}
