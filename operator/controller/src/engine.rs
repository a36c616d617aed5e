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
mod passes;
mod reports;
mod settle;

use std::{sync::Arc, time::Duration};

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
    passes::Pace,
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
    schedule::Scheduler,
};

/// How long a shutdown waits for writes that are under way.
const DRAIN: Duration = Duration::from_secs(5);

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
    pace: Pace,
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
            pace: Pace::default(),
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
            let mut reports = Vec::new();
            tokio::select! {
                () = shutdown.cancelled() => break,
                Some(update) = watches.updates.recv() => self.observe(update),
                Some(report) = self.tasks.join_next() => reports.push(report),
                Some(question) = questions.recv() => self.questions.push(question),
                () = sleep(self.alarms.until_next(Timestamp::now())) => {}
            }
            // A list that began before a write ended must be heard of first, or its end would drop
            // what was written.
            reports.extend(std::iter::from_fn(|| self.tasks.try_join_next()));
            // Bounded, so that a stream of changes cannot put planning off for ever.
            for _ in 0..watches.updates.len() {
                watches.updates.try_recv().into_iter().for_each(|update| self.observe(update));
            }
            for report in reports {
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
        // kube-scheduler does nothing else while it waits, so most answers come before the pass.
        self.advise();
        self.plan_if_due();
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

    fn spawn<F: Future<Output = Report> + Send + 'static>(
        &mut self,
        task: impl FnOnce(Executor) -> F,
    ) {
        self.tasks.spawn(task(self.executor.clone()));
    }
}
