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
    let (state, max_walltime) = common(status);
    let start = status.started_at.as_ref().map_or(0, |at| at.0.as_second());
    restore(&state, max_walltime, start, status.allocation.clone())
}

pub fn store<'a>(members: impl Iterator<Item = (u32, &'a HpcJobStatus)>) -> Vec<Cohort> {
    let (mut cohorts, mut last) = (IndexMap::<String, Cohort>::new(), 0);
    for (index, status) in members {
        let (state, max_walltime) = common(status);
        let is_like = |it: &Cohort| (&it.state, it.max_walltime) == (&state, max_walltime);
        if !cohorts.get_index(last).is_some_and(|(_, cohort)| is_like(cohort)) {
            let entry = cohorts.entry(json!([state, max_walltime]).to_string());
            last = entry.index();
            entry.or_insert(Cohort { state, max_walltime, members: String::new() });
        }
        let start = status.started_at.as_ref().map_or(0, |at| at.0.as_second());
        let shares = status
            .allocation
            .iter()
            .format_with(",", |it, write| write(&format_args!("{}*{}", it.node, it.tasks)));
        let members = &mut cohorts[last].members;
        let gap = if members.is_empty() { "" } else { " " };
        write!(members, "{gap}{index}@{start}={shares}").expect("a string can grow");
    }
    cohorts.into_values().collect()
}

pub fn load(cohorts: &[Cohort]) -> impl Iterator<Item = (u32, HpcJobStatus)> {
    cohorts.iter().flat_map(|Cohort { state, max_walltime, members }| {
        members.split(' ').filter_map(move |member| {
            let (index, rest) = member.split_once('@')?;
            let (start, shares) = rest.split_once('=')?;
            let allocation = shares.split(',').filter_map(|share| {
                let (node, tasks) = share.split_once('*')?;
                Some(NodeShare { node: node.into(), tasks: tasks.parse().ok()? })
            });
            let status = restore(state, *max_walltime, start.parse().ok()?, allocation.collect());
            Some((index.parse().ok()?, status))
        })
    })
}

/// What an index may have in common with others, and how far its deadline can be extended.
fn common(status: &HpcJobStatus) -> (HpcJobStatus, Option<u32>) {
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

fn restore(
    state: &HpcJobStatus,
    max_walltime: Option<u32>,
    start: i64,
    allocation: Vec<NodeShare>,
) -> HpcJobStatus {
    let start = Timestamp::from_second(start).unwrap_or_default();
    let after = |seconds: u32| Time(start + Duration::from_secs(seconds.into()) + ROUNDING);
    HpcJobStatus {
        started_at: Some(Time(start)),
        deadline: state.deadline.clone().or(state.walltime.map(|it| after(it.seconds()))),
        max_deadline: max_walltime.map(after),
        allocation,
        ..state.clone()
    }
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
