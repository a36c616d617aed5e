//! The indices of an array, each as a job of its own.
//!
//! Their statuses are stored in the array's, with all left out that a successor can do without.

use std::{fmt::Write, ops::Range, sync::Arc, time::Duration};

use berth_crds::{
    HpcJobSpec, HpcJobStatus, Phase, Reason,
    hpc_job::{Charge, Cohort, NodeShare, Placed},
};
use indexmap::IndexMap;
use itertools::Itertools;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};
use serde_json::json;

use super::{Key, job::Job};

/// A start is stored rounded down, and its deadlines are rounded up.
const ROUNDING: Duration = Duration::from_secs(1);

impl Key {
    /// Keys sort as their indices do.
    #[must_use]
    pub fn of_index(&self, index: u32) -> Self {
        Self::new(&self.namespace, &format!("{}/{index:07}", self.id))
    }

    /// The keys of all indices of this array.
    pub fn indices(&self) -> Range<Self> {
        self.of_index(0)..self.of_index(9_999_999)
    }

    /// For the key of an index, its array's and its number.
    pub fn in_array(&self) -> Option<(Self, u32)> {
        let (uid, index) = self.id.split_once('/')?;
        Some((Self::new(&self.namespace, uid), index.parse().ok()?))
    }

    pub fn uid(&self) -> &str {
        self.id.split_once('/').map_or(&self.id, |(uid, _)| uid)
    }
}

impl Job {
    pub fn at_index(&self, index: u32, status: HpcJobStatus) -> Self {
        // Some indices are gone, so a cancellation cannot be taken back for the rest.
        let is_cancelled = self.status.as_ref().and_then(|it| it.reason) == Some(Reason::Cancelled);
        let spec = self.spec.clone().map(|spec| match is_cancelled && !spec.cancel {
            true => Arc::new(HpcJobSpec { cancel: true, ..(*spec).clone() }),
            false => spec,
        });
        Self {
            key: self.key.of_index(index),
            name: self.name.clone(),
            index: Some(index),
            nameless: self.nameless.clone(),
            resource_version: String::new(),
            spec,
            party: None,
            status: Some(status),
            ..*self
        }
    }

    /// An index that is offered to the planner, and that only this process knows of.
    pub fn is_draft(&self) -> bool {
        self.index.is_some() && self.status.as_ref().is_some_and(|status| status.attempts == 0)
    }
}

/// An index's status as it comes back from being stored.
pub fn as_stored(status: &HpcJobStatus) -> HpcJobStatus {
    let (mut state, max_walltime) = essence(status);
    restore(&mut state, max_walltime);
    state
}

pub fn store<'a>(members: impl Iterator<Item = (u32, &'a HpcJobStatus)>) -> Vec<Cohort> {
    let (mut cohorts, mut last) = (IndexMap::<String, Cohort>::new(), 0);
    for (index, status) in members {
        let (mut state, max_walltime) = essence(status);
        let member = take_own(&mut state);
        let is_like = |it: &Cohort| (&it.state, it.max_walltime) == (&state, max_walltime);
        if !cohorts.get_index(last).is_some_and(|(_, cohort)| is_like(cohort)) {
            let entry = cohorts.entry(json!([state, max_walltime]).to_string());
            last = entry.index();
            entry.or_insert(Cohort { state, max_walltime, members: String::new() });
        }
        let members = &mut cohorts[last].members;
        let gap = if members.is_empty() { "" } else { " " };
        write!(members, "{gap}{index}@{member}").expect("a string can grow");
    }
    cohorts.into_values().collect()
}

pub fn load(cohorts: &[Cohort]) -> impl Iterator<Item = (u32, HpcJobStatus)> {
    cohorts.iter().flat_map(|Cohort { state, max_walltime, members }| {
        members.split(' ').filter_map(move |member| {
            let (index, rest) = member.split_once('@')?;
            let (own_times, nodes) = rest.split_once('=')?;
            let mut status = state.clone();
            for (time, text) in times(&mut status).into_iter().zip(own_times.split(',')) {
                *time = text.parse().ok().and_then(|it| Timestamp::from_second(it).ok()).map(Time);
            }
            for (node, tasks) in nodes.split(',').filter_map(|share| share.split_once('*')) {
                match tasks.parse().ok()? {
                    0 => status.avoided_nodes.push(node.into()),
                    tasks => status.allocation.push(NodeShare { node: node.into(), tasks }),
                }
            }
            restore(&mut status, *max_walltime);
            Some((index.parse().ok()?, status))
        })
    })
}

/// Takes out what would give nearly every index a cohort to itself, and returns it as text.
fn take_own(state: &mut HpcJobStatus) -> String {
    let seconds = times(state).map(|time| time.take().map(|it| it.0.as_second().to_string()));
    let avoided = state.avoided_nodes.drain(..).map(|node| NodeShare { node, tasks: 0 });
    let shares = state.allocation.drain(..).chain(avoided);
    format!(
        "{}={}",
        seconds.map(Option::unwrap_or_default).join(",").trim_end_matches(','),
        shares.format_with(",", |it, write| write(&format_args!("{}*{}", it.node, it.tasks)))
    )
}

/// In the order in which they are stored.
fn times(status: &mut HpcJobStatus) -> [&mut Option<Time>; 6] {
    let HpcJobStatus {
        started_at,
        resumed_at,
        not_before,
        stopping_since,
        preempted_at,
        deadline,
        ..
    } = status;
    [started_at, resumed_at, not_before, stopping_since, preempted_at, deadline]
}

/// What a successor needs of an index, and how far its deadline can be extended.
fn essence(status: &HpcJobStatus) -> (HpcJobStatus, Option<u32>) {
    let is_waiting = status.phase == Phase::Pending;
    let spilled = status.placement.iter().map(|it| &it.spilled_onto).find(|it| !it.is_empty());
    let refusals =
        status.conditions.iter().filter(|it| crate::lifecycle::conditions::is_refusal(it));
    let state = HpcJobStatus {
        phase: status.phase,
        reason: status
            .reason
            .filter(|&it| status.stopping_since.is_some() || it == Reason::Suspended),
        queue: status.queue.clone(),
        routed_by: status.routed_by.clone(),
        user: status.user.clone(),
        charge: status.charge.clone().map(|charge| Charge { core_seconds: 0, ..charge }),
        resumed_at: status.resumed_at.clone(),
        placement: spilled.map(|it| Placed { spilled_onto: it.clone(), ..Placed::default() }),
        allocation: status.allocation.clone(),
        started_at: status
            .started_at
            .as_ref()
            .and_then(|at| Timestamp::from_second(at.0.as_second()).ok())
            .map(Time),
        attempts: status.attempts,
        failures: status.failures,
        disruptions: status.disruptions,
        requeues: status.requeues,
        preemptions: status.preemptions,
        preempted_at: status.preempted_at.clone(),
        avoided_nodes: status.avoided_nodes.clone(),
        retired_tasks: status.retired_tasks.clone(),
        key_secret: status.key_secret.clone(),
        walltime: status.walltime,
        deadline: status.preempted_at.as_ref().and(status.deadline.clone()),
        stopping_since: status.stopping_since.clone(),
        not_before: status.not_before.clone(),
        exit_code: status.exit_code.filter(|_| !is_waiting),
        conditions: refusals.filter(|_| !is_waiting).cloned().collect(),
        ..HpcJobStatus::default()
    };
    let ends = status.started_at.as_ref().zip(status.max_deadline.as_ref());
    let longest = ends.map(|(start, end)| (end.0 - ROUNDING).as_second() - start.0.as_second());
    (state, longest.map(|seconds| seconds.try_into().unwrap_or(0)))
}

/// Puts back the deadlines that follow from the start.
fn restore(status: &mut HpcJobStatus, max_walltime: Option<u32>) {
    let Some(Time(start)) = status.started_at else { return };
    let after = |seconds: u32| Time(start + Duration::from_secs(seconds.into()) + ROUNDING);
    status.deadline = status.deadline.take().or(status.walltime.map(|it| after(it.seconds())));
    status.max_deadline = max_walltime.map(after);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::from_json;

    #[test]
    fn like_indices_are_stored_together_and_come_back_whole() {
        let running = |second: u32, node: &str| -> HpcJobStatus {
            let at = |hour: u32, late| format!("2030-01-01T0{hour}:00:0{}Z", second + late);
            from_json(json!({
                "phase": "Running", "attempts": 1, "walltime": "1h",
                "resumedAt": at(0, 0), "avoidedNodes": [format!("old-{node}")],
                "startedAt": at(0, 0), "deadline": at(1, 1), "maxDeadline": at(2, 1),
                "allocation": [{"node": node, "tasks": 2}, {"node": "n9.example", "tasks": 1}],
            }))
        };
        let retrying = as_stored(&HpcJobStatus { attempts: 1, failures: 1, ..Default::default() });
        let indices = [(3, running(0, "n1")), (4, retrying), (7, running(5, "n2"))];
        let cohorts = store(indices.iter().map(|(index, status)| (*index, status)));
        assert_eq!(cohorts.len(), 2);
        assert_eq!(load(&cohorts).sorted_by_key(|it| it.0).collect_vec(), indices);
    }
}
