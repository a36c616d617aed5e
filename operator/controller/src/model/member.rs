//! What a pod that Berth has placed says about its part of a job.

use berth_crds::{hpc_job::MAIN_CONTAINER, labels};
use berth_scheduler::Resources;
use k8s_openapi::{
    api::core::v1::{ContainerStatus, PodSpec, PodStatus},
    jiff::Timestamp,
};
use kube::api::ObjectMeta;

use super::{
    Key,
    end::{End, Exit, containers, main_exit, ran_out_of_memory},
    policy::Scope,
    ticket::{Seat, Ticket},
    usage::Counter,
};
use crate::gang::{DEADLINE_ANNOTATION, GANG_ANNOTATION};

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
    /// The deadline that it has been told, in seconds since 1970.
    pub deadline: Option<i64>,
    /// What it counts as against the quotas that cover it.
    pub charge: Resources,
    pub scope: Scope,
    pub ticket: Ticket,
    pub address: Option<String>,
    /// Its `main` container runs or has run.
    pub started: bool,
    pub any_container_runs: bool,
    pub obstacle: Option<Obstacle>,
    pub exit_code: Option<i32>,
    /// Its program ended before its kubelet could have been asked to stop it.
    pub ended_unasked: bool,
    pub out_of_memory: bool,
    /// When the last of its containers to end did so.
    pub ended_at: Option<Timestamp>,
    pub end: Option<End>,
}

/// A kubelet's complaint that it cannot start a container, or kube-scheduler's about the pod.
#[derive(Debug)]
pub struct Obstacle {
    pub what: String,
    pub since: Timestamp,
}

impl Membership {
    pub fn of(meta: &ObjectMeta, spec: &PodSpec, status: &PodStatus) -> Option<Self> {
        let label = |name| meta.labels.as_ref()?.get(name);
        let annotation = |name| meta.annotations.as_ref()?.get(name);
        // Anyone can copy names, labels and owners, but the chart's policy guards these two.
        let uid = label(labels::JOB_UID)?;
        let ticket: Ticket = serde_json::from_str(annotation(labels::TICKET)?).ok()?;
        let is_guest = ticket.seat.is_some();
        let number = |name| label(name).and_then(|text| text.parse().ok()).unwrap_or(0);
        let charge = Counter::Quota.pod(spec, Some(status)).peak();
        let exit = main_exit(status);
        let obstacle =
            containers(status).find_map(obstacle).or_else(|| scheduling_obstacle(status));
        let job = Key::new(meta.namespace.as_deref()?, uid);
        let array_index = label(labels::ARRAY_INDEX).and_then(|text| text.parse().ok());
        let halted = spec.active_deadline_seconds == Some(HALT_DEADLINE_SECONDS);
        // Either request raises the generation, and from Kubernetes 1.34 a status says which it saw.
        let requests = i64::from(halted) + i64::from(meta.deletion_timestamp.is_some());
        let is_unheard = status
            .observed_generation
            .zip(meta.generation)
            .is_some_and(|(seen, latest)| seen + requests <= latest);
        Some(Self {
            job: array_index.filter(|_| !is_guest).map_or(job.clone(), |index| job.of_index(index)),
            ticket,
            ended_at: ended_at(status),
            attempt: number(labels::ATTEMPT),
            index: number(labels::INDEX),
            owned: meta.owner_references.iter().flatten().any(|owner| owner.uid == *uid),
            has_finalizer: meta.finalizers.iter().flatten().any(|it| it == labels::FINALIZER),
            halted,
            knows_gang: annotation(GANG_ANNOTATION).is_some(),
            deadline: annotation(DEADLINE_ANNOTATION).and_then(|text| text.parse().ok()),
            scope: Scope::of(spec, &charge),
            charge,
            address: status.pod_ip.clone(),
            started: exit.is_some()
                || containers(status).any(|it| it.name == MAIN_CONTAINER && runs(it)),
            any_container_runs: containers(status).any(runs),
            obstacle: obstacle.map(|what| Obstacle { what, since: Timestamp::now() }),
            exit_code: exit.map(|exit| exit.exit_code),
            ended_unasked: exit.is_some() && (requests == 0 || is_unheard),
            out_of_memory: ran_out_of_memory(status),
            end: End::of(meta, status),
        })
    }

    pub fn inherit(&mut self, previous: &Self, is_deleted: bool) {
        // A later deletion or deadline does not change how the program ended. Anything else may,
        // as a kubelet can report an exit before it reports that it caused it.
        if previous.end.is_some() && (is_deleted || self.end == Some(End::Expired)) {
            self.end.clone_from(&previous.end);
        }
        if let Some((now, before)) = self.obstacle.as_mut().zip(previous.obstacle.as_ref()) {
            now.since = before.since;
        }
    }

    pub fn seat(&self) -> Option<&Seat> {
        self.ticket.seat.as_ref()
    }

    /// Equal for the pods that count as one running job. Each guest has an attempt of its own.
    pub fn run(&self) -> (&Key, u32) {
        (&self.job, if self.seat().is_some() { 0 } else { self.attempt })
    }

    pub fn exit(&self) -> Option<&Exit> {
        match &self.end {
            Some(End::Exited(exit)) => Some(exit),
            _ => None,
        }
    }
}

/// After an eviction, or the loss of its node, only a pod's conditions may tell.
fn ended_at(status: &PodStatus) -> Option<Timestamp> {
    let end = |it: &ContainerStatus| {
        Some(it.state.as_ref()?.terminated.as_ref()?.finished_at.as_ref()?.0)
    };
    let is_known = containers(status).any(|it| it.name == MAIN_CONTAINER && end(it).is_some());
    let conditions = status.conditions.iter().flatten().filter(|_| !is_known);
    let changes = conditions.filter_map(|it| Some(it.last_transition_time.as_ref()?.0));
    containers(status).filter_map(end).chain(changes).max()
}

fn runs(container: &ContainerStatus) -> bool {
    container.state.as_ref().is_some_and(|state| state.running.is_some())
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

fn scheduling_obstacle(status: &PodStatus) -> Option<String> {
    /// These only say that a volume is on its way.
    const PASSING: [&str; 2] = ["waiting for ephemeral volume controller", "unbound immediate"];
    let mut conditions = status.conditions.iter().flatten();
    let refusal = conditions.find(|it| it.type_ == "PodScheduled" && it.status == "False")?;
    let words =
        refusal.message.as_deref().filter(|it| !PASSING.iter().any(|part| it.contains(part)))?;
    // The rest is about preemption, which cannot help a pinned pod.
    let words = words.split(" preemption:").next()?.trim_end_matches(['.', ',']);
    Some(format!("is refused by kube-scheduler ({words})"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::from_json;

    #[test]
    fn a_pod_whose_container_was_lost_ends_with_its_last_condition() {
        let [start, end] = ["2030-01-01T00:00:00Z", "2030-01-03T00:00:00Z"];
        let status = from_json(json!({
            "conditions": [{"type": "Ready", "status": "False", "lastTransitionTime": end}],
            "initContainerStatuses": [{"name": "agent", "state": {"terminated": {"finishedAt": start}}}],
            "containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 137}}}],
        }));
        assert_eq!(ended_at(&status), end.parse().ok());
    }
}
