//! How a pod ended, and whose doing that was.
//!
//! An exit code does not say: a program that saves its work on SIGTERM exits 0, and has not
//! succeeded.

use std::time::Duration;

use berth_agent::contract::FAILURE_PREFIX;
use berth_crds::{Reason, hpc_job::MAIN_CONTAINER};
use k8s_openapi::{
    api::core::v1::{ContainerStateTerminated, ContainerStatus, PodStatus},
    jiff::Timestamp,
};
use kube::api::ObjectMeta;

use crate::gang::AGENT_CONTAINER;

/// How long after a deleted pod's last exit its kubelet may confirm the deletion.
const CONFIRMATION_LAG: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq)]
pub enum End {
    Exited(Exit),
    /// The kubelet enforced the walltime.
    Expired,
    /// Someone deleted the pod, possibly Berth.
    Deleted,
    /// The cluster ended it. The text completes "Pod x on node y ...".
    Disrupted(Reason, String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Exit {
    pub container: String,
    pub code: i32,
    pub at: Option<Timestamp>,
    pub started: Option<Timestamp>,
    /// The runtime's words, as when the command does not exist.
    pub detail: Option<String>,
}

impl End {
    pub fn of(meta: &ObjectMeta, status: &PodStatus) -> Option<Self> {
        let failed = status.phase.as_deref() == Some("Failed");
        let mut conditions = status.conditions.iter().flatten();
        let target = conditions.find(|it| it.type_ == "DisruptionTarget" && it.status == "True");
        let evictor = target.map(|it| it.reason.as_deref().unwrap_or("no detail"));
        let words = status
            .message
            .as_deref()
            .or(target.and_then(|it| it.message.as_deref()))
            .unwrap_or("no detail");
        let evicted = |why| Self::Disrupted(Reason::PodLost, format!("was evicted ({why})"));

        match (status.reason.as_deref().filter(|_| failed), evictor) {
            (Some("DeadlineExceeded"), _) => return Some(Self::Expired),
            (Some("Evicted"), None) if words.contains("limit") => {
                return Some(over_disk_limit(words));
            }
            // After an exit with 0, this condition is the only trace of the kubelet's eviction.
            (Some("Evicted"), _) | (_, Some("TerminationByKubelet")) => {
                return Some(evicted(words));
            }
            (Some(reason), _) => {
                let what = format!("was rejected by its kubelet ({reason}: {words})");
                return Some(Self::Disrupted(Reason::PodRejected, what));
            }
            (None, _) => {}
        }

        let main = containers(status).find(|it| it.name == MAIN_CONTAINER);
        let mut inits = status.init_container_statuses.iter().flatten().filter(|_| failed);
        let failed_init =
            inits.find(|init| real_exit(init).is_some_and(|exit| exit.exit_code != 0));
        let exited = main.and_then(exited).or_else(|| failed_init.and_then(exited));
        // An eviction's time is never overwritten. It only rules out, as a deletion may precede it.
        let evicted_at = target.and_then(|it| it.last_transition_time.as_ref()).map(|it| it.0);
        let is_in_time = |end: &Self| matches!(end, Self::Exited(exit) if evicted_at.is_none_or(|it| exit.at <= Some(it)) && precedes_deletion(exit, meta, status));
        if meta.deletion_timestamp.is_some() {
            exited.filter(is_in_time).or(evictor.map(evicted)).or(Some(Self::Deleted))
        } else {
            exited.or_else(|| {
                failed.then(|| Self::Disrupted(Reason::PodLost, "was lost by its kubelet".into()))
            })
        }
    }
}

pub fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

pub fn main_exit(status: &PodStatus) -> Option<&ContainerStateTerminated> {
    containers(status).find(|it| it.name == MAIN_CONTAINER).and_then(real_exit)
}

/// The killed process need not be a container's first, so the exit code may even be 0.
pub fn ran_out_of_memory(status: &PodStatus) -> bool {
    containers(status).filter_map(real_exit).any(|exit| exit.reason.as_deref() == Some("OOMKilled"))
}

/// The kubelet makes up exit codes for containers that it lost, as in a reboot.
fn real_exit(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    let exit = container.state.as_ref()?.terminated.as_ref();
    exit.filter(|exit| {
        !matches!(exit.reason.as_deref(), Some("ContainerStatusUnknown" | "Unknown"))
    })
}

fn exited(container: &ContainerStatus) -> Option<End> {
    let exit = real_exit(container)?;
    let detail = exit.message.as_deref().map(str::trim).filter(|_| exit.exit_code != 0);
    if container.name == AGENT_CONTAINER || detail.is_some_and(|it| it.starts_with(FAILURE_PREFIX))
    {
        let words = detail.unwrap_or("the agent could not be installed");
        return Some(End::Disrupted(Reason::StartFailed, format!("could not start ({words})")));
    }
    Some(End::Exited(Exit {
        container: container.name.clone(),
        code: exit.exit_code,
        started: exit.started_at.as_ref().map(|at| at.0),
        at: exit.finished_at.as_ref().map(|time| time.0),
        detail: detail.map(Into::into),
    }))
}

/// Filling more than its own ephemeral storage is the program's failure, and would recur.
fn over_disk_limit(words: &str) -> End {
    const KILLED: i32 = 137;
    End::Exited(Exit {
        container: MAIN_CONTAINER.into(),
        code: KILLED,
        at: None,
        started: None,
        detail: Some(words.into()),
    })
}

/// For when the operator saw neither happen. In doubt it says no: a rerun beats a false success.
fn precedes_deletion(exit: &Exit, meta: &ObjectMeta, status: &PodStatus) -> bool {
    let before = |time: Option<Timestamp>, margin| {
        let deletion =
            meta.deletion_timestamp.as_ref().and_then(|it| it.0.checked_sub(margin).ok());
        time.zip(deletion).is_some_and(|(time, deletion)| time < deletion)
    };
    match meta.deletion_grace_period_seconds {
        Some(grace @ 1..) => before(exit.at, Duration::from_secs(grace.unsigned_abs())),
        // A kubelet's confirmation overwrites the time of the request. But the request raised the
        // generation, and from Kubernetes 1.34 a status says which generation it has seen.
        _ => match status.observed_generation {
            Some(observed) => Some(observed) < meta.generation,
            None => {
                let exits = containers(status)
                    .filter_map(|it| Some(real_exit(it)?.finished_at.as_ref()?.0));
                before(exits.max(), CONFIRMATION_LAG)
            }
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::from_json;

    fn end_of(metadata: Value, mut status: Value, terminated: Value) -> End {
        status["containerStatuses"] =
            json!([{"name": "main", "state": {"terminated": terminated}}]);
        End::of(&from_json(metadata), &from_json(status)).unwrap()
    }

    /// Whether an exit with 0 at a second of the minute before the deletion time is a success.
    fn succeeds(second: u32, grace: u32, observed_generation: Option<u32>) -> bool {
        let deleted = json!({"deletionTimestamp": "2030-01-01T00:01:00Z", "deletionGracePeriodSeconds": grace, "generation": 2});
        let status = json!({"phase": "Succeeded", "observedGeneration": observed_generation});
        let exit = json!({"exitCode": 0, "finishedAt": format!("2030-01-01T00:00:{second}Z")});
        end_of(deleted, status, exit) != End::Deleted
    }

    #[test]
    fn exit_zero_is_success_only_before_the_pod_was_deleted() {
        assert_eq!([succeeds(29, 30, None), succeeds(31, 30, None)], [true, false]);
        assert_eq!([succeeds(59, 0, Some(1)), succeeds(10, 0, Some(2))], [true, false]);
        assert_eq!([succeeds(50, 0, None), succeeds(58, 0, None)], [true, false]);
    }

    #[test]
    fn an_evictions_own_time_outranks_a_late_confirmation() {
        let end = |exit| {
            let deleted = json!({"deletionTimestamp": "2030-01-01T00:01:00Z", "deletionGracePeriodSeconds": 0});
            let target = json!({"type": "DisruptionTarget", "status": "True", "lastTransitionTime": "2030-01-01T00:00:30Z"});
            let status = json!({"phase": "Succeeded", "conditions": [target]});
            end_of(deleted, status, json!({"exitCode": 0, "finishedAt": exit}))
        };
        assert!(matches!(end("2030-01-01T00:00:29Z"), End::Exited(_)));
        assert!(matches!(end("2030-01-01T00:00:40Z"), End::Disrupted(Reason::PodLost, _)));
    }

    #[test]
    fn exit_zero_on_a_node_that_shuts_down_is_no_success() {
        let target =
            json!({"type": "DisruptionTarget", "status": "True", "reason": "TerminationByKubelet"});
        let end = end_of(
            json!({}),
            json!({"phase": "Succeeded", "conditions": [target]}),
            json!({"exitCode": 0}),
        );
        assert!(matches!(end, End::Disrupted(Reason::PodLost, _)));
    }

    #[test]
    fn an_eviction_is_the_programs_failure_only_for_its_own_limit() {
        let evicted = |message| {
            let status = json!({"phase": "Failed", "reason": "Evicted", "message": message});
            end_of(json!({}), status, json!({"exitCode": 143}))
        };
        assert!(matches!(evicted("The node was low on resource: memory."), End::Disrupted(..)));
        assert!(matches!(
            evicted("Container main exceeded its local ephemeral storage limit"),
            End::Exited(_)
        ));
    }

    #[test]
    fn a_reboot_is_not_the_programs_failure() {
        let end = end_of(
            json!({}),
            json!({"phase": "Failed"}),
            json!({"exitCode": 255, "reason": "Unknown"}),
        );
        assert!(matches!(end, End::Disrupted(Reason::PodLost, _)));
    }

    #[test]
    fn the_agents_failure_is_told_from_the_programs_by_its_message() {
        let with = |message| {
            end_of(
                json!({}),
                json!({"phase": "Failed"}),
                json!({"exitCode": 125, "message": message}),
            )
        };
        assert!(matches!(with("berth-agent: no answer"), End::Disrupted(Reason::StartFailed, _)));
        assert!(matches!(with("diverged"), End::Exited(Exit { code: 125, .. })));
    }
}
