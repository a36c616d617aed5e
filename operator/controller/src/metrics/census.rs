//! The gauges: what waits and runs now, and what it holds.

use std::{collections::BTreeMap, sync::atomic::AtomicU64};

use berth_crds::{Phase, node_class::SuspectState, quantity};
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};

use super::{Labels, add, queue_label};
use crate::{index::Index, model::job::Job};

type Level = Family<Labels, Gauge<f64, AtomicU64>>;

pub struct Levels([Level; LEVELS.len()]);

const LEVELS: [(&str, &str); 11] = [
    (
        "jobs_waiting",
        "Jobs that wait, by the queue that they name and why. Each index of an array is one",
    ),
    ("queue_running_jobs", "Jobs that run in a queue, or that it has routed"),
    ("queue_used", "What those jobs hold, in cores, bytes or devices"),
    ("queue_waiting_since_seconds", "When the longest wait began, in seconds since 1970"),
    ("queue_problems", "How many faults a queue's status lists"),
    ("class_nodes", "The nodes of a class that are ready or unavailable"),
    ("class_suspect_nodes", "The nodes of a class that jobs avoid as slow"),
    ("class_capacity", "What the nodes of a class offer, in cores, bytes or devices"),
    ("class_used", "What pods have requested of that"),
    ("class_stranded_cores", "Free cores whose memory is taken"),
    ("licenses", "Licences that are used or free"),
];

impl Levels {
    pub fn new(registry: &mut Registry) -> Self {
        Self(LEVELS.map(|(name, help)| add(registry, name, help, Level::default())))
    }

    pub fn clear(&self) {
        self.0.iter().for_each(Level::clear);
    }

    pub fn fill(&self, index: &Index) {
        let [
            waiting,
            running,
            held,
            since,
            problems,
            nodes,
            suspects,
            capacity,
            used,
            stranded,
            licenses,
        ] = &self.0;

        let jobs = index.jobs.submitted().filter_map(Job::live).filter(|it| it.waiting() > 0);
        let counts = jobs.map(|job| {
            let reason = job.status.reason.filter(|_| job.status.phase == Phase::Pending);
            ((&job.spec.queue, reason), f64::from(job.waiting()))
        });
        for ((queue, reason), count) in counts.into_grouping_map().sum() {
            let reason = reason.map_or("None".into(), |it| it.to_string());
            raise(waiting, &[queue_label(queue, index), ("reason", reason)], count);
        }

        for (queue, status) in
            index.queues.values().filter_map(|it| Some((it.name(), it.status.as_ref()?)))
        {
            let queue = [("queue", queue.to_owned())];
            raise(running, &queue, status.running_jobs as f64);
            raise(problems, &queue, status.problems.len() as f64);
            status
                .waiting_since
                .iter()
                .for_each(|at| raise(since, &queue, at.0.as_second() as f64));
            raise_each(held, &queue[0], &status.used);
        }

        for (class, status) in
            index.classes.values().filter_map(|it| Some((&it.version.name, it.status.as_ref()?)))
        {
            let class = [("class", class.clone())];
            let unavailable = status.nodes.saturating_sub(status.ready_nodes);
            for (state, count) in [("ready", status.ready_nodes), ("unavailable", unavailable)] {
                raise(nodes, &[class[0].clone(), ("state", state.into())], count.into());
            }
            let avoided = status.suspects.iter().filter(|it| it.state != SuspectState::Probation);
            raise(suspects, &class, avoided.count() as f64);
            raise(stranded, &class, status.stranded_cores.into());
            raise_each(capacity, &class[0], &status.capacity);
            raise_each(used, &class[0], &status.used);
        }

        for license in index.licenses.values() {
            let taken = license.status.as_ref().map_or(0, |it| it.used);
            for (state, count) in
                [("used", taken), ("free", u64::from(license.count).saturating_sub(taken))]
            {
                raise(
                    licenses,
                    &[("license", license.version.name.clone()), ("state", state.into())],
                    count as f64,
                );
            }
        }
    }
}

fn raise(level: &Level, labels: &[(&'static str, String)], by: f64) {
    level.get_or_create(&labels.to_vec()).inc_by(by);
}

fn raise_each(level: &Level, owner: &(&'static str, String), amounts: &BTreeMap<String, String>) {
    for (name, text) in amounts {
        let amount = quantity::amount(name, &Quantity(text.clone())).unwrap_or(0) as f64;
        let amount = if name == "cpu" { amount / 1000.0 } else { amount };
        raise(level, &[owner.clone(), ("resource", name.clone())], amount);
    }
}
