//! Why a route does not take a job.

use std::collections::BTreeMap;

use berth_crds::{HpcJobSpec, Reason, Walltime, quantity::ResourceList, queue::PerJob};
use berth_scheduler::{Demand, Resources};
use kube::core::SelectorExt;

use super::Route;
use crate::{
    gang::task_cpu,
    model::{queue::Queue, resource},
    schedule::count,
};

/// What queues judge a job by.
pub struct Request<'a> {
    /// The labels of its namespace.
    pub namespace: &'a BTreeMap<String, String>,
    pub has_user: bool,
    /// Over all its tasks.
    pub resources: Resources,
    /// The fewest that its spec allows.
    pub nodes: u32,
    pub walltime: Option<Walltime>,
    pub priority: i32,
}

#[derive(Clone, Debug)]
pub struct Refusal {
    pub reason: Reason,
    pub message: String,
}

impl Route {
    /// Of a job that has this route's defaults.
    pub fn request<'a>(
        &self,
        job: &HpcJobSpec,
        namespace: &'a BTreeMap<String, String>,
        has_user: bool,
    ) -> Request<'a> {
        let nodes = job.fewest_nodes();
        let mut of_task = resource::amounts(Some(&job.resources));
        of_task.raise_to(&Resources::from_iter([(resource::cpu(), task_cpu(job))]));
        let mut resources = of_task.times(job.tasks);
        resources += &resource::amounts(Some(&job.resources_per_node)).times(nodes);
        Request {
            namespace,
            has_user,
            resources,
            nodes,
            walltime: self.walltime(job),
            priority: job.priority,
        }
    }

    pub fn refusal(&self, request: &Request) -> Option<Refusal> {
        let of_queue =
            |queue: &Queue| Some(say(Reason::QueueLimit, queue.name(), limit(queue, request)?));
        let most = self.max_priority();
        let priority = (i64::from(request.priority) > most.into()).then(|| {
            let what = format!("allows a priority of {most} at most: lower spec.priority");
            say(Reason::QueueLimit, self.destination(), what)
        });
        let stopped = || {
            let queue = self.queues.iter().find(|queue| queue.spec.starting == Some(false))?;
            Some(say(Reason::QueueStopped, queue.name(), "is not starting jobs for now".into()))
        };
        let over_limit = self.queues.iter().find_map(|it| of_queue(it)).or(priority);
        // The first queue is closed only to new jobs, and the others to all that are not yet in.
        over_limit.or_else(|| self.closure(1)).or_else(stopped)
    }

    /// For a job's pods as admission leaves them, with their sidecars, on the fewest nodes.
    pub(crate) fn refusal_of_pods(
        &self,
        charge: &Demand,
        tasks: u32,
        nodes: u32,
    ) -> Option<Refusal> {
        self.queues.iter().find_map(|queue| {
            let max = &queue.spec.per_job.as_ref()?.max;
            let mut asked = charge.per_task.times(tasks);
            asked += &charge.per_node.times(nodes);
            asked.raise_to(&charge.floor.times(nodes));
            Some(say(
                Reason::QueueLimit,
                queue.name(),
                beyond(max, false, &asked)? + " with all its containers",
            ))
        })
    }

    /// `None` if `perJob.max` allows a node for each task.
    pub(crate) fn affordable_nodes(&self, charge: &Demand, tasks: u32) -> Option<u32> {
        let limits = self.per_job().flat_map(|it| resource::named_amounts(Some(&it.max)));
        let nodes = limits.filter_map(|(name, limit)| {
            let id = resource::id(name);
            let left = limit.saturating_sub(charge.per_task.get(id).saturating_mul(tasks.into()));
            u32::try_from(left.checked_div(charge.per_node.get(id))?).ok()
        });
        nodes.min().filter(|&nodes| nodes < tasks).map(|nodes| nodes.max(1))
    }

    /// A queue that is not accepting jobs, after the first few.
    pub(crate) fn closure(&self, passed: usize) -> Option<Refusal> {
        let queue = self.queues[passed..].iter().find(|queue| queue.closed_at.is_some())?;
        Some(say(Reason::QueueClosed, queue.name(), "is not accepting jobs".into()))
    }
}

fn say(reason: Reason, queue: &str, what: String) -> Refusal {
    Refusal { reason, message: format!("Queue {queue} {what}.") }
}

/// Words that follow the queue's name.
fn limit(queue: &Queue, request: &Request) -> Option<String> {
    if !queue.namespaces.matches(request.namespace) {
        return Some("does not admit jobs from this namespace".into());
    } else if queue.spec.require_user && !request.has_user {
        return Some(
            "admits only jobs with a spec.user that Berth's admission policy has checked".into(),
        );
    }
    let PerJob { min, max, max_walltime, max_nodes } = queue.spec.per_job.as_ref()?;
    let size =
        beyond(min, true, &request.resources).or_else(|| beyond(max, false, &request.resources));
    if size.is_some() {
        return size;
    }
    if let Some(max) = max_walltime.filter(|&max| request.walltime > Some(max)) {
        return Some(format!("allows a walltime of {max} at most: lower spec.walltime"));
    }
    let most = max_nodes.filter(|&most| request.nodes > most)?;
    Some(format!("allows a job {} at most: raise spec.tasksPerNode", count(most as usize, "node")))
}

fn beyond(limits: &ResourceList, is_least: bool, asked: &Resources) -> Option<String> {
    resource::named_amounts(Some(limits)).find_map(|(name, limit)| {
        let id = resource::id(name);
        let (asked, bound) = (asked.get(id), if is_least { "at least" } else { "at most" });
        (if is_least { asked < limit } else { asked > limit }).then(|| {
            let [limit, asked] = [limit, asked].map(|amount| resource::describe(id, amount));
            format!("takes jobs of {limit} {bound}, and this one asks for {asked}")
        })
    })
}
