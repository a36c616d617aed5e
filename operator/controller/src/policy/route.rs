//! The ways from the queue that a job names to the queues that it can run in.

use std::sync::Arc;

use berth_crds::{
    Delay, HpcJobSpec, QueueSpec, Walltime, quantity,
    queue::{Defaults, PerJob, Preemptible},
};
use berth_scheduler::Owed;
use itertools::Itertools;

use super::tariff::Prices;
use crate::{
    gang::task_cpu,
    index::Store,
    model::{lap::digest, queue::Queue},
};

/// Nested routes multiply, and each is planned for every waiting job.
const MAX_ROUTES: usize = 64;
const MAX_DEPTH: usize = 16;
const MAX_STEPS: usize = MAX_DEPTH * MAX_ROUTES;

/// Earlier promises idle more nodes, and slow the average job: see docs/performance.md.
const DEFAULT_RESERVE_AFTER: u32 = 72 * 3600;

/// Every limit on the way holds. Of other settings, the one nearest the end does.
#[derive(Debug)]
pub struct Route {
    /// The job's own first.
    pub(crate) queues: Vec<Arc<Queue>>,
    /// Tells it from the other routes.
    pub key: u64,
    pub(crate) defaults: Defaults,
    /// Equal for routes whose defaults make the same pods.
    pub(crate) defaults_key: u64,
    pub(super) prices: Prices,
}

/// All that leads on from one queue.
#[derive(Debug, Default)]
pub struct Routing {
    pub routes: Vec<Arc<Route>>,
    /// A sentence for each destination that leads nowhere.
    pub problems: Vec<String>,
}

impl Routing {
    pub(crate) fn from(first: &Arc<Queue>, queues: &Store<Queue>) -> Self {
        let (mut routing, mut ways) = (Self::default(), vec![vec![first.clone()]]);
        for step in 0.. {
            let Some(way) = ways.pop() else { break };
            if step == MAX_STEPS || routing.routes.len() == MAX_ROUTES {
                routing.problems.push(format!(
                    "Only the first {} routes of Queue {} are used.",
                    routing.routes.len(),
                    first.name()
                ));
                break;
            }
            let last = way.last().expect("a way has a start");
            let mut onward = Vec::new();
            for name in last.spec.route_to.iter().unique() {
                match (way.iter().position(|it| it.name() == name), queues.named(name)) {
                    (Some(at), _) => {
                        let cycle = way[at..].iter().map(|it| it.name()).join(" to ");
                        routing.problems.push(format!(
                            "The routes of Queue {name} have a cycle: {cycle} to {name}."
                        ));
                    }
                    (_, None) => routing.problems.push(format!(
                        "Queue {} routes to {name}, which does not exist.",
                        last.name()
                    )),
                    _ if way.len() == MAX_DEPTH => routing.problems.push(format!(
                        "The route from Queue {} to {name} passes more than {MAX_DEPTH} queues.",
                        first.name()
                    )),
                    (_, Some(next)) => onward.push(way.iter().chain([next]).cloned().collect()),
                }
            }
            ways.extend(onward.into_iter().rev());
            if last.spec.route_to.is_empty() {
                routing.routes.push(Arc::new(Route::through(way)));
            }
        }
        routing.problems = routing.problems.into_iter().unique().take(16).collect();
        routing
    }
}

impl Route {
    pub(crate) fn through(queues: Vec<Arc<Queue>>) -> Self {
        let mut defaults = Defaults::default();
        for own in queues.iter().filter_map(|queue| queue.spec.defaults.clone()) {
            defaults.walltime = own.walltime.or(defaults.walltime);
            defaults.memory_per_cpu = own.memory_per_cpu.or(defaults.memory_per_cpu);
            defaults.image = own.image.or(defaults.image);
            defaults.prologue = own.prologue.or(defaults.prologue);
            own.template
                .into_iter()
                .for_each(|it| defaults.template.get_or_insert_default().overlay(it));
        }
        let Defaults { memory_per_cpu, image, template, prologue, .. } = &defaults;
        Self {
            key: digest(queues.iter().map(|queue| queue.name()).collect_vec()),
            defaults_key: digest(format!("{memory_per_cpu:?} {image:?} {template:?} {prologue:?}")),
            prices: Prices::of(queues.iter().rev().find_map(|queue| queue.spec.charge.as_ref())),
            defaults,
            queues,
        }
    }

    pub fn names(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.queues.iter().map(|queue| queue.name())
    }

    /// The queue that a job runs in.
    pub fn destination(&self) -> &str {
        self.names().next_back().expect("a route has a queue")
    }

    pub fn priority(&self) -> i32 {
        self.specs().map(|spec| spec.priority).fold(0, i32::saturating_add)
    }

    pub fn max_priority(&self) -> u32 {
        self.specs().map(|spec| spec.max_priority).max().unwrap_or(0)
    }

    /// When a job of some priority is owed a promise.
    pub fn owed(&self, priority: i32) -> Owed {
        match self.specs().rev().find_map(|spec| spec.reserve_after).map(Delay::seconds) {
            _ if priority > 0 => Owed::After(0),
            Some(wait) => Owed::After(wait),
            // No job can preempt a promise.
            None if self.preemptible().is_some() => Owed::Never,
            None => Owed::InTurnAfter(DEFAULT_RESERVE_AFTER),
        }
    }

    /// The seconds between a preempted job's signal and SIGTERM. `None` if it is not preemptible.
    pub fn notice(&self, job: &HpcJobSpec) -> Option<u32> {
        let longest = self.preemptible()?.max_notice().seconds();
        Some(job.signal.map_or(0, |signal| signal.seconds_before().min(longest)))
    }

    pub fn preemptible(&self) -> Option<Preemptible> {
        self.specs().rev().find_map(|spec| spec.preemptible)
    }

    /// The classes that give a job its tolerations, and that an MPI job keeps to one of.
    pub fn node_classes(&self) -> &[String] {
        self.specs().rev().map(|it| &it.node_classes[..]).find(|it| !it.is_empty()).unwrap_or(&[])
    }

    pub fn max_walltime(&self) -> Option<Walltime> {
        self.per_job().filter_map(|limits| limits.max_walltime).min()
    }

    pub fn max_nodes(&self) -> Option<u32> {
        self.per_job().filter_map(|limits| limits.max_nodes).min()
    }

    pub fn walltime(&self, job: &HpcJobSpec) -> Option<Walltime> {
        job.walltime.or_else(|| self.defaults.walltime.into_iter().chain(self.max_walltime()).min())
    }

    /// The bytes for a task of a job that asks for no memory.
    pub fn default_memory(&self, millicores: u64) -> Option<u64> {
        let a_core = quantity::amount("memory", self.defaults.memory_per_cpu.as_ref()?)?;
        Some(a_core.saturating_mul(millicores) / 1000)
    }

    /// A job with the defaults for all that its pods need and it leaves out.
    pub fn complete(&self, job: &Arc<HpcJobSpec>) -> Arc<HpcJobSpec> {
        let Defaults { memory_per_cpu, image, template, .. } = &self.defaults;
        if memory_per_cpu.is_none() && image.is_none() && template.is_none() {
            return job.clone();
        }
        let mut job = HpcJobSpec::clone(job);
        job.image = job.image.or_else(|| image.clone());
        if let Some(mut template) = template.clone() {
            template.overlay(job.template.unwrap_or_default());
            job.template = Some(template);
        }
        if let Some(bytes) = self.default_memory(task_cpu(&job))
            && !job.resources_per_node.contains_key("memory")
        {
            job.resources.entry("memory".into()).or_insert(quantity::quantity("memory", bytes));
        }
        Arc::new(job)
    }

    fn specs(&self) -> impl DoubleEndedIterator<Item = &QueueSpec> {
        self.queues.iter().map(|queue| &queue.spec)
    }

    pub(super) fn per_job(&self) -> impl Iterator<Item = &PerJob> {
        self.specs().filter_map(|spec| spec.per_job.as_ref())
    }
}
