//! What the operator tells Prometheus.
//!
//! A label's values are Berth's own words, or the names of an administrator's Queues, NodeClasses
//! and Licenses. Nothing that a user can name becomes a label.

mod census;

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use berth_crds::{HpcJobStatus, Phase, Reason};
use k8s_openapi::jiff::Timestamp;
use prometheus_client::{
    encoding::text,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::Registry,
};

use self::census::Levels;
use crate::{index::Index, model::job::Job};

type Labels = Vec<(&'static str, String)>;

#[derive(Clone)]
pub struct Metrics(Arc<Mutex<Series>>);

struct Series {
    registry: Registry,
    leader: Gauge,
    levels: Levels,
    waits: Family<Labels, Histogram>,
    attempts: Family<Labels, Counter>,
    moved_promises: Counter,
    passes: Histogram,
    requests: Family<Labels, Counter>,
}

/// The outcomes that an alert looks for.
const LOSSES: [Reason; 3] = [Reason::NodeLost, Reason::PodLost, Reason::PodRejected];

/// How the API server answered.
pub const RESULTS: [&str; 4] = ["ok", "refused", "conflict", "failed"];

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("berth");
        let waits = Family::<_, _, fn() -> _>::new_with_constructor(|| {
            Histogram::new(exponential_buckets(1.0, 4.0, 11))
        });
        let passes = Histogram::new(exponential_buckets(0.001, 4.0, 8));
        let series = Series {
            leader: add(
                &mut registry,
                "leader",
                "Whether this replica schedules",
                Gauge::default(),
            ),
            levels: Levels::new(&mut registry),
            waits: add(
                &mut registry,
                "job_wait_seconds",
                "How long jobs waited for their first start",
                waits,
            ),
            attempts: add(
                &mut registry,
                "attempts_ended",
                "Attempts that have ended",
                Family::default(),
            ),
            moved_promises: add(
                &mut registry,
                "promises_postponed",
                "Promised starts that became later",
                Counter::default(),
            ),
            passes: add(
                &mut registry,
                "plan_duration_seconds",
                "How long a planning pass took",
                passes,
            ),
            requests: add(
                &mut registry,
                "api_requests",
                "The scheduler's requests to the API server, apart from watches",
                Family::default(),
            ),
            registry,
        };
        // A rate needs a sample from before the first failure.
        for result in RESULTS {
            series.requests.get_or_create(&vec![("result", result.into())]).inc_by(0);
        }
        Self(Arc::new(Mutex::new(series)))
    }
}

impl Metrics {
    /// In the OpenMetrics format.
    pub fn encode(&self) -> String {
        let mut page = String::new();
        text::encode(&mut page, &self.series().registry).expect("a string can grow");
        page
    }

    /// A standby reports no levels, so that replicas can be summed.
    pub fn set_leading(&self, leads: bool) {
        let series = self.series();
        series.leader.set(leads.into());
        series.levels.clear();
    }

    pub fn take_census(&self, index: &Index) {
        let series = self.series();
        series.levels.clear();
        series.levels.fill(index);
        // An increase shows only after a sample from before it.
        for (queue, loss) in index.queues.values().flat_map(|queue| LOSSES.map(|it| (queue, it))) {
            series
                .attempts
                .get_or_create(&vec![("queue", queue.name().into()), ("outcome", loss.to_string())])
                .inc_by(0);
        }
    }

    pub fn on_pass(&self, took: Duration) {
        self.series().passes.observe(took.as_secs_f64());
    }

    pub fn on_request(&self, result: &'static str) {
        self.series().requests.get_or_create(&vec![("result", result.into())]).inc();
    }

    pub fn on_attempt_ended(&self, queue: Option<&String>, outcome: &str, index: &Index) {
        let labels =
            vec![queue_label(queue.map_or("", |it| it), index), ("outcome", outcome.into())];
        self.series().attempts.get_or_create(&labels).inc();
    }

    pub fn on_job_changed(&self, old: &Arc<Job>, new: &Arc<Job>, index: &Index) {
        let Some((old, new)) = old.live().zip(new.live()) else { return };
        let promise = |status: &HpcJobStatus| Some(status.reservation.as_ref()?.start_by.0);
        let is_unedited = old.status.observed_generation == new.status.observed_generation;
        if is_unedited
            && promise(old.status).zip(promise(new.status)).is_some_and(|(old, new)| old < new)
        {
            self.series().moved_promises.inc();
        }
        let is_first_start = old.status.started_at.is_none() && new.status.phase != Phase::Pending;
        if let Some(start) =
            new.status.started_at.as_ref().filter(|_| is_first_start && new.job.index.is_none())
        {
            let wait =
                start.0.duration_since(new.queued_at(Timestamp::now())).as_secs_f64().max(0.0);
            self.series()
                .waits
                .get_or_create(&vec![queue_label(&new.spec.queue, index)])
                .observe(wait);
        }
    }

    fn series(&self) -> MutexGuard<'_, Series> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add<M: prometheus_client::registry::Metric + Clone>(
    registry: &mut Registry,
    name: &str,
    help: &str,
    metric: M,
) -> M {
    registry.register(name, help, metric.clone());
    metric
}

/// A user may name any queue, so all that do not exist share one label.
fn queue_label(name: &str, index: &Index) -> (&'static str, String) {
    ("queue", if index.queues.named(name).is_some() { name } else { "(missing)" }.into())
}
