//! What one of Berth's own pods says about its part of a job.

use berth_agent::contract::FAILURE_PREFIX;
use berth_crds::{HpcJob, Reason, hpc_job::MAIN_CONTAINER, labels};
use k8s_openapi::{
    api::core::v1::{ContainerStateTerminated, ContainerStatus, PodSpec, PodStatus},
    jiff::{SignedDuration, Timestamp},
};
use kube::{Resource, api::ObjectMeta};

use super::Key;
use crate::gang::{AGENT_CONTAINER, GANG_ANNOTATION};

/// The deadline that makes a kubelet stop a pod now. Unlike deletion, it keeps the pod's logs.
pub const HALT_DEADLINE_SECONDS: i64 = 1;

#[derive(Debug)]
pub struct Membership {
    pub job: Key,
    pub attempt: u32,
    pub index: u32,
    /// False once the pod has been orphaned.
    pub owned: bool,
    pub has_finalizer: bool,
    pub halted: bool,
    pub knows_gang: bool,
    pub address: Option<String>,
    /// Its `main` container runs or has run.
    pub started: bool,
    pub any_container_runs: bool,
    /// The kubelet's complaint, if it cannot start a container.
    pub obstacle: Option<String>,
    pub exit_code: Option<i32>,
    pub end: Option<End>,
}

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
    pub out_of_memory: bool,
    /// The runtime's words, as when the command does not exist.
    pub detail: Option<String>,
}

impl Membership {
    pub fn of(meta: &ObjectMeta, spec: &PodSpec, status: &PodStatus) -> Option<Self> {
        let owner = meta.owner_references.iter().flatten().find(|owner| {
            owner.kind == HpcJob::kind(&()) && owner.api_version == HpcJob::api_version(&())
        });
        let has_finalizer = meta.finalizers.iter().flatten().any(|it| it == labels::FINALIZER);
        let label = |name| meta.labels.as_ref()?.get(name);
        // Pods of others may name a job as their owner, just to be collected with it.
        if !has_finalizer && (owner.is_none() || label(labels::JOB_UID).is_none()) {
            return None;
        }
        let number = |name| label(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        let uid = owner.map(|owner| &owner.uid).or(label(labels::JOB_UID));
        let main = containers(status).find(|container| container.name == MAIN_CONTAINER);
        let exit = main.and_then(real_exit);
        Some(Self {
            job: Key::new(meta.namespace.as_deref()?, uid.map_or("", String::as_str)),
            attempt: number(labels::ATTEMPT),
            index: number(labels::INDEX),
            owned: owner.is_some(),
            has_finalizer,
            halted: spec.active_deadline_seconds == Some(HALT_DEADLINE_SECONDS),
            knows_gang: meta
                .annotations
                .as_ref()
                .is_some_and(|it| it.contains_key(GANG_ANNOTATION)),
            address: status.pod_ip.clone(),
            started: main.is_some_and(runs) || exit.is_some(),
            any_container_runs: containers(status).any(runs),
            obstacle: containers(status).find_map(obstacle),
            exit_code: exit.map(|exit| exit.exit_code),
            end: end(meta, status, main),
        })
    }

    pub fn exit(&self) -> Option<&Exit> {
        match &self.end {
            Some(End::Exited(exit)) => Some(exit),
            _ => None,
        }
    }
}

fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn runs(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
}

/// The kubelet makes up exit codes for containers that it lost, as in a reboot.
fn real_exit(container: &ContainerStatus) -> Option<&ContainerStateTerminated> {
    let exit = container.state.as_ref()?.terminated.as_ref();
    exit.filter(|exit| {
        !matches!(exit.reason.as_deref(), Some("ContainerStatusUnknown" | "Unknown"))
    })
}

fn obstacle(container: &ContainerStatus) -> Option<String> {
    let waiting = container.state.as_ref()?.waiting.as_ref()?;
    let reason = waiting.reason.as_deref()?;
    match reason {
        "ContainerCreating" | "PodInitializing" => None,
        // The kubelet alternates between these two, with no change in meaning.
        "ErrImagePull" | "ImagePullBackOff" => {
            Some(format!("cannot pull image {}", container.image))
        }
        _ => Some(format!("cannot start ({reason}: {})", waiting.message.as_deref().unwrap_or(""))),
    }
}

fn end(meta: &ObjectMeta, status: &PodStatus, main: Option<&ContainerStatus>) -> Option<End> {
    let failed = status.phase.as_deref() == Some("Failed");
    if let Some(reason) = status.reason.as_deref().filter(|_| failed) {
        let words = format!("({reason}: {})", status.message.as_deref().unwrap_or("no detail"));
        return Some(match reason {
            "DeadlineExceeded" => End::Expired,
            "Evicted" | "Terminated" | "Preempting" => {
                End::Disrupted(Reason::PodLost, format!("was evicted {words}"))
            }
            _ => {
                End::Disrupted(Reason::PodRejected, format!("was rejected by its kubelet {words}"))
            }
        });
    }

    let failed_init = || {
        let mut inits = status.init_container_statuses.iter().flatten().filter(|_| failed);
        inits.find(|init| real_exit(init).is_some_and(|exit| exit.exit_code != 0))
    };
    let exited = main.and_then(exit).or_else(|| failed_init().and_then(exit));
    let deleted_at = meta.deletion_timestamp.as_ref().and_then(|by| {
        by.0.checked_sub(SignedDuration::from_secs(meta.deletion_grace_period_seconds.unwrap_or(0)))
            .ok()
    });
    match (exited, deleted_at) {
        // A program that exits 0 because it was told to stop has not succeeded.
        (Some(End::Exited(exit)), Some(deleted_at))
            if exit.at.is_some_and(|at| at < deleted_at) =>
        {
            Some(End::Exited(exit))
        }
        (_, Some(_)) => Some(deletion(status)),
        (None, None) if failed => {
            Some(End::Disrupted(Reason::PodLost, "was lost by its kubelet".into()))
        }
        (exited, None) => exited,
    }
}

fn exit(container: &ContainerStatus) -> Option<End> {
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
        at: exit.finished_at.as_ref().map(|time| time.0),
        out_of_memory: exit.reason.as_deref() == Some("OOMKilled"),
        detail: detail.map(Into::into),
    }))
}

fn deletion(status: &PodStatus) -> End {
    let mut conditions = status.conditions.iter().flatten();
    match conditions.find(|it| it.type_ == "DisruptionTarget" && it.status == "True") {
        Some(cause) => End::Disrupted(
            Reason::PodLost,
            format!("was evicted ({})", cause.reason.as_deref().unwrap_or("no detail")),
        ),
        None => End::Deleted,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::model::from_json;

    fn end_of(metadata: Value, phase: &str, terminated: Value) -> End {
        let main = json!({"name": "main", "state": {"terminated": terminated}});
        let status: PodStatus = from_json(json!({"phase": phase, "containerStatuses": [main]}));
        end(&from_json(metadata), &status, containers(&status).next()).unwrap()
    }

    #[test]
    fn exit_zero_is_success_only_before_the_pod_was_deleted() {
        let deleted =
            json!({"deletionTimestamp": "2030-01-01T00:01:00Z", "deletionGracePeriodSeconds": 30});
        let at =
            |time| end_of(deleted.clone(), "Succeeded", json!({"exitCode": 0, "finishedAt": time}));
        assert!(matches!(at("2030-01-01T00:00:29Z"), End::Exited(Exit { code: 0, .. })));
        assert_eq!(at("2030-01-01T00:00:31Z"), End::Deleted);
    }

    #[test]
    fn a_reboot_is_not_the_programs_failure() {
        let end = end_of(json!({}), "Failed", json!({"exitCode": 255, "reason": "Unknown"}));
        assert!(matches!(end, End::Disrupted(Reason::PodLost, _)));
    }

    #[test]
    fn the_agents_failure_is_told_from_the_programs_by_its_message() {
        let with =
            |message| end_of(json!({}), "Failed", json!({"exitCode": 125, "message": message}));
        assert!(matches!(with("berth-agent: no answer"), End::Disrupted(Reason::StartFailed, _)));
        assert!(matches!(with("diverged"), End::Exited(Exit { code: 125, .. })));
    }
}
