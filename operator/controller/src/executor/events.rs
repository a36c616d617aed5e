//! Events, which keep the story that a status overwrites.

use berth_crds::{HpcJobStatus, Phase, Reason, labels, node_class::SuspectState};
use k8s_openapi::{
    api::{core::v1::ObjectReference, events::v1::Event},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{
    api::{ObjectMeta, PostParams},
    core::SelectorExt,
};
use tracing::{debug, info};

use super::{Executor, Lane};
use crate::{
    index::Index,
    lifecycle::conditions::{walltime_change, walltime_refusal},
    model::{job::Job, node::Node},
    schedule::Turn,
};

const REPORTER: &str = "berth.dev/operator";

/// In bytes, by the API's rule.
const MAX_NOTE: usize = 1024;

/// Logs a change of status that is news, and returns its event.
pub fn announcement(job: &Job, status: &HpcJobStatus) -> Option<Event> {
    let (reason, is_normal, note) = news(job.status.as_ref()?, status)?;
    let (namespace, attempt) = (&job.key.namespace, status.attempts);
    info!(namespace, job = job.name, phase = %status.phase, reason, attempt, nodes = status.nodes, "{note}");
    let name = format!("{}.{}", job.key.id, job.resource_version);
    let metadata =
        ObjectMeta { namespace: Some(namespace.clone()), name: Some(name), ..Default::default() };
    let action = Some(status.phase.to_string());
    Some(Event { metadata, action, ..event(job.reference(), &reason, is_normal, note) })
}

/// Logs what has become of a node, and returns an event for it and for each of its classes.
pub fn of_turn(turn: &Turn, node: &Node, index: &Index) -> Vec<Event> {
    let cleared = format!("Node {} is no longer suspected of being slow.", node.name);
    let (reason, is_normal, note) = match &turn.report {
        Some(it) if it.state == SuspectState::Probation => ("SlowNodeProbation", true, &it.message),
        Some(it) => ("SlowNode", false, &it.message),
        None => ("SlowNodeCleared", true, &cleared),
    };
    info!(node = node.name, reason, "{note}");
    let classes = index.classes.values().filter(|class| class.selector.matches(&node.labels));
    let subjects = classes.map(|class| class.reference.clone()).chain([node.reference()]);
    subjects.map(|subject| event(subject, reason, is_normal, note)).collect()
}

pub fn of_waiting_guests(job: &Job, reason: Reason, message: &str) -> Event {
    let is_normal = reason.is_queueing() || reason == Reason::Dependency;
    let mut event = event(job.reference(), &reason.to_string(), is_normal, message);
    event.metadata.namespace = Some(job.key.namespace.clone());
    event
}

pub fn of_unreadable_clearance(node: &Node) -> Option<Event> {
    let text = node.cleared.as_ref()?.as_ref().err()?;
    let note = format!(
        "Its annotation {} has no effect: {:?} is not a time, such as 2027-03-01T08:00:00Z.",
        labels::CLEARED,
        &text[..text.floor_char_boundary(64)],
    );
    Some(event(node.reference(), "InvalidAnnotation", false, &note))
}

/// The events of an object that has no namespace go in `default`.
fn event(regarding: ObjectReference, reason: &str, is_normal: bool, note: &str) -> Event {
    Event {
        metadata: ObjectMeta {
            namespace: Some("default".into()),
            generate_name: Some("berth-".into()),
            ..Default::default()
        },
        regarding: Some(regarding),
        type_: Some(if is_normal { "Normal" } else { "Warning" }.into()),
        action: Some("Scheduling".into()),
        reason: Some(reason.into()),
        note: Some(note[..note.floor_char_boundary(MAX_NOTE)].into()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(REPORTER.into()),
        reporting_instance: Some("leader".into()),
        ..Default::default()
    }
}

/// What has happened in a word, whether that is as it should be, and a sentence.
fn news<'a>(before: &HpcJobStatus, status: &'a HpcJobStatus) -> Option<(String, bool, &'a str)> {
    if let Some(moved) = status
        .reservation_moved
        .as_ref()
        .filter(|&it| before.reservation_moved.as_ref() != Some(it))
    {
        return Some(("PromiseMoved".into(), false, moved));
    }
    let last_change = walltime_change(before).map(|it| &it.message);
    if let Some(change) = walltime_change(status).filter(|it| last_change != Some(&it.message)) {
        let is_granted = walltime_refusal(status).is_none();
        let reason = if is_granted { "WalltimeChanged" } else { "WalltimeRefused" };
        return Some((reason.into(), is_granted, &change.message));
    }

    if status.preempted_at.is_some() && before.preempted_at.is_none() {
        return Some(("Preempting".into(), true, "It must make way for a job of a higher queue."));
    }

    // Waiting one's turn is not news, and a long queue would flood the cluster with it.
    let is_queueing = status.reason.is_some_and(|it| it.is_queueing() || it == Reason::Dependency)
        || (status.array.is_some()
            && before.phase == status.phase
            && status.reason.is_none_or(|it| it == Reason::Quota));
    if is_queueing || (before.phase, before.reason) == (status.phase, status.reason) {
        return None;
    }
    let reason = match status.reason {
        Some(_) if before.stopping_since.is_some() && status.phase == Phase::Pending => {
            "Requeued".into()
        }
        Some(_) if status.phase.is_final() => status.phase.to_string(),
        Some(reason) => reason.to_string(),
        None => status.phase.to_string(),
    };
    let is_normal = matches!(
        status.reason,
        None | Some(Reason::Completed | Reason::Cancelled | Reason::Suspended | Reason::Checkpoint)
    );
    Some((reason, is_normal, &status.message))
}

impl Executor {
    /// An event that cannot be written is dropped: the status and the log have the facts.
    pub async fn publish(&self, event: Event) {
        let namespace = event.metadata.namespace.as_deref().unwrap_or_default();
        if let Err(error) = self
            .gate
            .send(
                namespace,
                Lane::Reports,
                self.api(namespace).create(&PostParams::default(), &event),
            )
            .await
        {
            debug!(namespace, %error, "dropped an event");
        }
    }
}
