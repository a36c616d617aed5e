//! The virtual clock. It jumps from event to event, and plans at each as the operator would.

use std::{
    cmp::Reverse,
    collections::{BinaryHeap, HashMap},
    iter::zip,
};

use berth_scheduler::{
    self as planner, Decision, Guess, History, Hold, Plan, Priority, Request, ShapeId, Share,
    Snapshot, Span, Time,
};

use crate::{Policy, Workload, workload::Job};

/// What became of a workload's jobs under one policy.
pub struct Schedule {
    pub(crate) policy: Policy,
    /// One for each job of the workload.
    pub(crate) outcomes: Vec<Outcome>,
}

#[derive(Clone, Default)]
pub(crate) struct Outcome {
    pub start: Time,
    /// The first start that it was promised.
    pub promised: Option<Time>,
    /// Its start as forecast at submission: by Berth, and from walltimes alone.
    pub forecasts: Option<[Time; 2]>,
}

impl Schedule {
    /// Each job, with the seconds that it waited.
    pub(crate) fn waits<'a>(
        &self,
        workload: &'a Workload,
    ) -> impl Iterator<Item = (&'a Job<'a>, u32)> {
        zip(&workload.jobs, &self.outcomes).map(|(job, it)| (job, it.start.since(job.submit)))
    }
}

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
        again_at = plan.again_at;
        replay.carry_out(plan, &on_start);
    }
    Schedule { policy, outcomes: replay.outcomes }
}

/// Jobs are named by their index in the workload.
struct Replay<'a> {
    workload: &'a Workload<'a>,
    reserve_after: Option<u32>,
    /// Kept up to date from event to event.
    snapshot: Snapshot,
    /// The job behind each of the snapshot's jobs, and behind each hold of each node.
    waiting: Vec<usize>,
    holders: Vec<Vec<usize>>,
    shapes: HashMap<(u32, u32), ShapeId>,
    /// The running jobs by their ends, with their nodes.
    running: BinaryHeap<Reverse<(Time, usize, Vec<usize>)>>,
    history: History<Option<u32>>,
    epoch: (i64, bool),
    /// One for each job submitted so far.
    outcomes: Vec<Outcome>,
}

impl<'a> Replay<'a> {
    fn new(workload: &'a Workload, policy: Policy) -> Self {
        let nodes = workload.cluster.nodes.clone();
        Self {
            workload,
            reserve_after: policy.reserve_after(&workload.cluster.queue),
            waiting: Vec::new(),
            holders: vec![Vec::new(); nodes.len()],
            snapshot: Snapshot { order: policy.order(), nodes, ..Snapshot::default() },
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
            let Reverse((_, index, nodes)) = self.running.pop().expect("it was just seen");
            for node in nodes {
                let at =
                    self.holders[node].iter().position(|&it| it == index).expect("it ran there");
                self.holders[node].remove(at);
                self.snapshot.nodes[node].holds.remove(at);
            }
            let job = &self.workload.jobs[index];
            self.history.learn(job.user, request(job), job.run, now);
            users.push(job.user);
        }
        self.update_guesses(&users);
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
        let Snapshot { now, shapes, jobs, .. } = &mut self.snapshot;
        while let Some(job) =
            self.workload.jobs.get(self.outcomes.len()).filter(|it| it.submit == *now)
        {
            let shape =
                *self.shapes.entry((job.cores, job.kilobytes_per_core)).or_insert_with(|| {
                    shapes.push(self.workload.shape(job));
                    ShapeId(shapes.len() - 1)
                });
            jobs.push(planner::Job {
                shape,
                runtime: Span::of(job.walltime),
                guess: self.history.guess(&job.user, request(job), *now),
                submitted: job.submit,
                priority: Priority::default(),
                reserve_after: self.reserve_after,
                promise: None,
                is_edited: false,
                is_tentative: false,
                avoid: Vec::new(),
            });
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
        let Snapshot { now, nodes, shapes, jobs, .. } = &mut self.snapshot;
        let (index, demand) = (self.waiting[at], &shapes[jobs[at].shape.0].demand);
        let job = &self.workload.jobs[index];
        let until = now.plus(job.walltime);
        for &Share { node, tasks } in shares {
            // In order of their ends, which spares the planner a sort.
            let holds = &mut nodes[node.0].holds;
            let place = holds.partition_point(|hold| hold.until <= until);
            holds.insert(place, Hold { resources: demand.of(tasks), until, expected: until });
            self.holders[node.0].insert(place, index);
        }
        self.outcomes[index].start = *now;
        let nodes = shares.iter().map(|share| share.node.0).collect();
        self.running.push(Reverse((now.plus(job.run), index, nodes)));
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
        for (node, holders) in zip(&mut learned.nodes, &self.holders) {
            for (hold, &index) in zip(&mut node.holds, holders) {
                let job = &self.workload.jobs[index];
                let elapsed = now.since(self.outcomes[index].start);
                hold.expected = now.plus(self.history.time_left(&job.user, request(job), elapsed));
            }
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
