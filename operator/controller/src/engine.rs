//! The leader's loop. One task owns all state, so nothing is locked and nothing races.
//!
//! Each turn takes in whatever has happened, plans if that could matter, and sends off the next
//! step of each job that it touched. A job has one step under way at most.

mod advice;
mod alarms;
mod archive;
mod arrays;
mod dispatch;
mod errands;
mod forecasts;
mod guests;
mod ledgers;
mod observe;
mod orders;
mod reports;
mod settle;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use hashbrown::HashMap;
use indexmap::IndexSet;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use tokio::{
    task::JoinSet,
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::{
    alarms::{Alarm, Alarms},
    archive::Archive,
    arrays::Arrays,
    errands::Errands,
    forecasts::Forecasts,
    orders::Orders,
    reports::Reports,
    settle::{Failure, Report},
};
use crate::{
    Settings,
    books::Books,
    dependencies::Dependencies,
    executor::Executor,
    extender::{Desk, Question},
    health::Readiness,
    index::{Index, Watches},
    lifecycle::Memory,
    metrics::Metrics,
    model::{Key, job::Job},
    schedule::{Inputs, Scheduler, Verdict},
};

/// How long a shutdown waits for writes that are under way.
const DRAIN: Duration = Duration::from_secs(5);

/// After a pass the planner rests this many times as long, so that a flood of changes is taken in
/// batches. It does not while a node idles and the API server has room.
const REST_FACTOR: u32 = 4;
const LONGEST_REST: Duration = Duration::from_millis(250);

/// With this many steps under way, more starts would only queue behind them.
const BACKLOG: usize = 64;
const BACKLOG_REST_FACTOR: u32 = 16;

pub struct Engine {
    executor: Executor,
    settings: Arc<Settings>,
    metrics: Metrics,
    index: Index,
    scheduler: Scheduler,
    memories: HashMap<Key, Memory>,
    dependencies: Dependencies,
    books: Books,
    arrays: Arrays,
    /// A Queue or an Account has changed since the index was linked.
    needs_linking: bool,
    alarms: Alarms,
    needs_plan: bool,
    /// A pod has left its node since the last pass.
    has_room: bool,
    rest_until: Timestamp,
    /// Jobs whose next step may have changed.
    touched: IndexSet<Key>,
    /// Jobs with a step under way and, if that creates pods, the job as it was then.
    busy: HashMap<Key, Option<Arc<Job>>>,
    /// Jobs whose last step failed.
    failing: HashMap<Key, Failure>,
    tasks: JoinSet<Report>,
    errands: Errands,
    forecasts: Forecasts,
    archive: Archive,
    reports: Reports,
    orders: Orders,
    questions: Vec<Question>,
}

impl Engine {
    pub fn new(executor: Executor, settings: Arc<Settings>, metrics: Metrics) -> Self {
        Self {
            executor,
            settings,
            metrics,
            index: Index::default(),
            scheduler: Scheduler::default(),
            memories: HashMap::new(),
            dependencies: Dependencies::default(),
            books: Books::default(),
            arrays: Arrays::default(),
            needs_linking: true,
            alarms: Alarms::default(),
            needs_plan: true,
            has_room: false,
            rest_until: Timestamp::MIN,
            touched: IndexSet::new(),
            busy: HashMap::new(),
            failing: HashMap::new(),
            tasks: JoinSet::new(),
            errands: Errands::default(),
            forecasts: Forecasts::default(),
            archive: Archive::default(),
            reports: Reports::default(),
            orders: Orders::default(),
            questions: Vec::new(),
        }
    }

    pub async fn run(
        mut self,
        client: &Client,
        ready: &Readiness,
        desk: &Desk,
        shutdown: &CancellationToken,
    ) {
        // Begun only now, the watches show everything that earlier leaders wrote.
        let mut watches = Watches::start(client);
        shutdown.run_until_cancelled(self.load_archive()).await;
        let mut questions = desk.open();
        loop {
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(update) = watches.updates.recv() => self.observe(update),
                Some(report) = self.tasks.join_next() => self.settle(report.expect("a step panicked")),
                Some(question) = questions.recv() => self.questions.push(question),
                () = sleep(self.alarms.until_next(Timestamp::now())) => {}
            }
            // Bounded, so that a stream of changes cannot put planning off for ever.
            for _ in 0..watches.updates.len() {
                watches.updates.try_recv().into_iter().for_each(|update| self.observe(update));
            }
            while let Some(report) = self.tasks.try_join_next() {
                self.settle(report.expect("a step panicked"));
            }
            self.turn();
            ready.set(self.index.is_synced());
        }
        ready.set(false);
        drop(questions);
        self.save_archive(true);
        timeout(DRAIN, self.tasks.join_all()).await.ok();
    }

    fn turn(&mut self) {
        while let Some(alarm) = self.alarms.pop_due(Timestamp::now()) {
            match alarm {
                Alarm::Plan | Alarm::Orders => self.needs_plan = true,
                Alarm::Forecast => self.needs_plan |= self.forecasts.next.is_none(),
                Alarm::Errands | Alarm::Archive | Alarm::Reports | Alarm::Ledgers => {}
                Alarm::Renewal => self.reports.are_stale = true,
                Alarm::Job(key) => {
                    self.needs_plan |= self.failing.contains_key(&key);
                    self.touched.insert(key);
                }
            }
        }
        if !self.index.is_synced() {
            return self.questions.clear();
        }
        self.regroup_guests();
        if std::mem::take(&mut self.needs_linking) {
            self.index.link();
        }
        let is_pressing = self.has_room && self.busy.len() < errands::BURST;
        if self.needs_plan && !is_pressing && Timestamp::now() < self.rest_until {
            self.alarms.set(Alarm::Plan, Some(self.rest_until));
        } else if std::mem::take(&mut self.needs_plan) {
            let began = Instant::now();
            self.plan();
            self.metrics.on_pass(began.elapsed());
            let factor = if self.busy.len() < BACKLOG { REST_FACTOR } else { BACKLOG_REST_FACTOR };
            self.rest_until = Timestamp::now() + (began.elapsed() * factor).min(LONGEST_REST);
            self.has_room = false;
        }
        self.advise();
        // An index touches its array.
        while !self.touched.is_empty() {
            for key in std::mem::take(&mut self.touched)
                .into_iter()
                .sorted_by_key(|it| it.in_array().is_none())
            {
                self.touched.swap_remove(&key);
                self.advance(key, false);
            }
        }
        self.report_on_policy();
        self.write_ledgers();
        self.keep_orders();
        self.run_errands();
        self.run_forecast();
        self.save_archive(false);
    }

    fn plan(&mut self) {
        let now = Timestamp::now();
        self.touched.extend(self.dependencies.review(&self.index));
        self.draw_indices(now);
        let launching: Vec<_> = self.busy.values().flatten().collect();
        let claims = self.memories.iter().filter_map(|(key, memory)| match &memory.verdict {
            Some(Verdict::Start(start)) => Some((key, start)),
            _ => None,
        });
        let claims = claims.collect();
        let inputs = Inputs {
            claims: &claims,
            launching: &launching,
            index: &self.index,
            memories: &self.memories,
            dependencies: &self.dependencies,
            books: &self.books,
            settings: &self.settings,
            now,
        };
        // An index is written as part of its array.
        let failure =
            |key: &Key| self.failing.get(key).or_else(|| self.failing.get(&key.in_array()?.0));
        let is_well = self.failing.is_empty();
        let outputs =
            self.scheduler.pass(inputs, |key| (!is_well).then(|| failure(key)?.trouble(now))?);
        drop(claims);
        self.alarms.set(Alarm::Plan, outputs.again_at);
        for probe in outputs.probes {
            self.spawn(|executor| async move {
                Report::Probe(probe.ticket, executor.probe(probe).await)
            });
        }
        for (key, verdict) in outputs.verdicts {
            let known = &mut self.memories.entry(key.clone()).or_default().verdict;
            if !known.as_ref().is_some_and(|known| known.repeats(&verdict)) {
                self.touched.insert(key);
            }
            *known = Some(verdict);
        }
        for (reservation, status) in outputs.reservations {
            self.report_on_reservation(reservation, status);
        }
        outputs.turns.iter().for_each(|turn| self.on_turn(turn));
        (self.reports.are_stale, self.orders.are_stale) = (true, true);
        self.forecasts.next = outputs.forecast;
    }

    fn spawn<F: Future<Output = Report> + Send + 'static>(
        &mut self,
        task: impl FnOnce(Executor) -> F,
    ) {
        self.tasks.spawn(task(self.executor.clone()));
    }
}
