//! What an attempt says about the speed of its nodes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};

use berth_crds::{HpcJobSpec, HpcJobStatus, Reason};
use berth_scheduler::Time;
use k8s_openapi::jiff::Timestamp;

use super::{job::Job, resource::named_amounts};

/// Users are namespaces, and nodes are names.
pub type Lap = berth_scheduler::Lap<String, String>;

/// The attempt that a change to a job closes, if it succeeded or used up its walltime. A failure
/// can take any time.
pub fn closed(before: Option<&Job>, job: &Job, now: Timestamp) -> Option<Lap> {
    let (spec, status) = (job.spec.as_ref().ok()?, job.status.as_ref()?);
    let before = before.and_then(|job| job.status.as_ref());
    if status.phase.is_active() || before.is_some_and(|it| !it.phase.is_active()) {
        return None;
    }
    let namespace = &job.key.namespace;
    match status.reason? {
        Reason::Completed => lap(namespace, spec, status, status.run_time?.seconds(), false),
        Reason::Walltime => cut_short(namespace, spec, status),
        // A job that is back in its queue no longer lists its nodes.
        Reason::SlowNode => {
            let expired = before.filter(|it| it.deadline.as_ref().is_some_and(|at| at.0 <= now));
            cut_short(namespace, spec, expired?)
        }
        _ => None,
    }
}

/// An attempt as it is once its walltime has ended it.
pub fn cut_short(namespace: &str, spec: &HpcJobSpec, status: &HpcJobStatus) -> Option<Lap> {
    lap(namespace, spec, status, status.walltime?.seconds(), true)
}

fn lap(
    namespace: &str,
    spec: &HpcJobSpec,
    status: &HpcJobStatus,
    seconds: u32,
    is_cut_short: bool,
) -> Option<Lap> {
    let start = Time(status.started_at.as_ref()?.0.as_second());
    let amounts: Vec<_> = named_amounts(Some(&spec.resources)).collect();
    let work = (&spec.image, &spec.command, &spec.script, spec.tasks, spec.tasks_per_node, amounts);
    Some(Lap {
        user: namespace.into(),
        kind: digest(work),
        nodes: status.allocation.iter().map(|share| share.node.clone()).collect(),
        start,
        end: start.plus(seconds),
        is_cut_short,
    })
}

/// The same in every pass. It is never stored.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
