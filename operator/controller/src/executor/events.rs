//! Events, which keep the story that a status overwrites.

use berth_crds::{HpcJobStatus, Phase, Reason};
use k8s_openapi::{
    api::events::v1::Event, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::api::{ObjectMeta, PostParams};
use tracing::{debug, info};

use super::{Executor, Lane};
use crate::{
    lifecycle::conditions::{walltime_change, walltime_refusal},
    model::job::Job,
};

const REPORTER: &str = "berth.dev/operator";

/// Logs a change of status that is news, and returns its event.
pub fn announcement(job: &Job, status: &HpcJobStatus) -> Option<Event> {
    let (reason, is_normal, note) = news(job.status.as_ref()?, status)?;
    let (namespace, attempt) = (&job.key.namespace, status.attempts);
    info!(namespace, job = job.name, phase = %status.phase, reason, attempt, nodes = status.nodes, "{note}");
    Some(Event {
        metadata: ObjectMeta {
            namespace: Some(namespace.clone()),
            name: Some(format!("{}.{}", job.key.id, job.resource_version)),
            ..Default::default()
        },
        regarding: Some(job.reference()),
        type_: Some(if is_normal { "Normal" } else { "Warning" }.into()),
        action: Some(status.phase.to_string()),
        reason: Some(reason),
        note: Some(note.into()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(REPORTER.into()),
        reporting_instance: Some("leader".into()),
        ..Default::default()
    })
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

    // Waiting one's turn is not news, and a long queue would flood the cluster with it.
    let is_queueing = status.reason.is_some_and(Reason::is_queueing);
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
        None | Some(Reason::Completed | Reason::Cancelled | Reason::Suspended)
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
