//! Events, which keep the story that a status overwrites.

use berth_crds::{HpcJobStatus, Phase, Reason};
use k8s_openapi::{
    api::events::v1::Event, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::api::{ObjectMeta, PostParams};
use tracing::{debug, info};

use super::{Executor, Lane};
use crate::model::job::Job;

const REPORTER: &str = "berth.dev/operator";

/// Logs a change of status that is news, and returns its event.
pub fn announcement(job: &Job, status: &HpcJobStatus) -> Option<Event> {
    let before = job.status.as_ref()?;
    // Waiting one's turn is not news, and a long queue would flood the cluster with it.
    let is_queueing = matches!(status.reason, Some(Reason::Resources | Reason::Priority));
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
    let (namespace, attempt) = (&job.key.namespace, status.attempts);
    info!(namespace, job = job.name, phase = %status.phase, reason, attempt, nodes = status.nodes, "{}", status.message);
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
        note: Some(status.message.clone()),
        event_time: Some(MicroTime(Timestamp::now())),
        reporting_controller: Some(REPORTER.into()),
        reporting_instance: Some("leader".into()),
        ..Default::default()
    })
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
