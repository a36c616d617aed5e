//! Why a route does not take a job.

use std::collections::BTreeMap;

use berth_crds::{Reason, Walltime, queue::PerJob};
use berth_scheduler::Resources;
use kube::core::SelectorExt;

use super::Route;
use crate::{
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
    for (limits, is_least) in [(min, true), (max, false)] {
        for (name, limit) in resource::named_amounts(Some(limits)) {
            let (id, asked) = (resource::id(name), request.resources.get(resource::id(name)));
            if if is_least { asked < limit } else { asked > limit } {
                let [limit, asked] = [limit, asked].map(|amount| resource::describe(id, amount));
                let bound = if is_least { "at least" } else { "at most" };
                return Some(format!(
                    "takes jobs of {limit} {bound}, and this one asks for {asked}"
                ));
            }
        }
    }
    if let Some(max) = max_walltime.filter(|&max| request.walltime > Some(max)) {
        return Some(format!("allows a walltime of {max} at most: lower spec.walltime"));
    }
    let most = max_nodes.filter(|&most| request.nodes > most)?;
    Some(format!("allows a job {} at most: raise spec.tasksPerNode", count(most as usize, "node")))
}
