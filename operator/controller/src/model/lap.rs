//! What an attempt says about the speed of its nodes.

use std::{
    hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash},
    time::Duration,
};

use berth_crds::{HpcJobSpec, HpcJobStatus, Reason};
use berth_scheduler::Time;
use k8s_openapi::jiff::Timestamp;

use super::{job::Job, resource::named_amounts};

/// A status drops the fraction of a second.
const ROUNDING: Duration = Duration::from_secs(1);

/// Users and nodes are names.
pub type Lap = berth_scheduler::Lap<String, String>;

/// The attempt that a change to a job closes, if it succeeded or used up its walltime. A failure
/// can take any time.
pub fn closed(before: Option<&Job>, job: &Job, now: Timestamp) -> Option<Lap> {
    let (spec, status) = (job.spec.as_ref().ok()?, job.status.as_ref()?);
    let before = before.and_then(|job| job.status.as_ref());
    // A timeout counts before its pods have stopped, and so before its node is filled again.
    let is_over = |it: &HpcJobStatus| {
        !it.phase.is_active()
            || (it.stopping_since.is_some() && it.reason != Some(Reason::Completed))
    };
    if !is_over(status) || before.is_some_and(is_over) {
        return None;
    }
    let end = status.finished_at.as_ref().map_or(now, |at| at.0);
    match status.reason? {
        Reason::Completed => lap(spec, status, status.run_time?.seconds(), now),
        Reason::Walltime => cut_short(spec, status, end),
        // A job that is back in its queue no longer lists its nodes.
        Reason::SlowNode => cut_short(spec, before?, now),
        _ => None,
    }
}

/// An attempt that has had its whole walltime. Its owner can have a kubelet end it sooner.
pub fn cut_short(spec: &HpcJobSpec, status: &HpcJobStatus, now: Timestamp) -> Option<Lap> {
    status.deadline.as_ref().filter(|deadline| deadline.0 <= now + ROUNDING)?;
    Some(Lap { is_cut_short: true, ..lap(spec, status, status.walltime?.seconds(), now)? })
}

fn lap(spec: &HpcJobSpec, status: &HpcJobStatus, seconds: u32, now: Timestamp) -> Option<Lap> {
    // How long a link of a chain takes depends on what the last one left to do.
    let is_chain =
        spec.requeue_on.as_ref().is_some_and(|it| it.timeout || !it.exit_codes.is_empty());
    if is_chain || status.preemptions > 0 || status.preempted_at.is_some() {
        return None;
    }
    // A node's clock must not put a run in the future.
    let start =
        Time(status.started_at.as_ref()?.0.as_second().min(now.as_second() - i64::from(seconds)));
    let amounts: Vec<_> = named_amounts(Some(&spec.resources)).collect();
    let work = (&spec.image, &spec.command, &spec.script, spec.tasks, spec.tasks_per_node, amounts);
    Some(Lap {
        user: status.user.clone()?,
        kind: digest(work),
        nodes: status.allocation.iter().map(|share| share.node.clone()).collect(),
        start,
        end: start.plus(seconds),
        is_cut_short: false,
    })
}

/// The same in every pass. It is never stored.
pub fn digest(value: impl Hash) -> u64 {
    BuildHasherDefault::<DefaultHasher>::new().hash_one(value)
}
