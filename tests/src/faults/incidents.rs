//! What nodes, users and administrators do, mostly just as a job starts.

use std::time::Duration;

use anyhow::Result;
use berth_checker::{DOOMED, Start};
use berth_crds::{HpcJob, NodeClass, Queue};
use fastrand::Rng;
use k8s_openapi::api::core::v1::{Namespace, Node, Pod};
use kube::api::{DeleteParams, ListParams, Patch, PatchParams};
use kube::{Api, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::sleep;

use super::rig::{self, FLEETING_NAMESPACE, NODES, Rig, persist};

#[derive(Clone, Copy, Debug)]
pub enum Incident {
    VanishedNode,
    UnreadyNode,
    EvictedPod,
    RejectedPod,
    DeletedJob,
    CancelledJob,
    SuspendedJob,
    EditedWalltime,
    StoppedQueue,
    DeletedQueue,
    EditedClass,
    DeletedClass,
    DeletedNamespace,
    RaisedBudget,
}

impl Incident {
    pub const ALL: [Self; 14] = [
        Self::VanishedNode,
        Self::UnreadyNode,
        Self::EvictedPod,
        Self::RejectedPod,
        Self::DeletedJob,
        Self::CancelledJob,
        Self::SuspendedJob,
        Self::EditedWalltime,
        Self::StoppedQueue,
        Self::DeletedQueue,
        Self::EditedClass,
        Self::DeletedClass,
        Self::DeletedNamespace,
        Self::RaisedBudget,
    ];

    pub async fn strike(self, rig: &Rig, random: &mut Rng) -> Result<()> {
        let client = || rig.plane.client();
        let (queues, classes) = (Api::<Queue>::all(client()), Api::<NodeClass>::all(client()));
        let (number, pool) = (random.u32(..NODES), if random.bool() { "a" } else { "b" });
        let node = rig::node_name(number);
        let spell = Duration::from_millis(random.u64(200..2500));
        let Start { namespace, job } = rig.recorder.next_start().await;

        let jobs = Api::<HpcJob>::namespaced(client(), &namespace);
        let edit = async |spec| patch(&jobs, &job, json!({"spec": spec})).await;
        match self {
            Self::VanishedNode => {
                rig.nodes.freeze(&node);
                delete(&Api::<Node>::all(client()), &node).await?;
                sleep(spell).await;
                persist(async || rig.nodes.add(rig::node(number)).await).await
            }
            Self::UnreadyNode => {
                persist(async || rig.nodes.set_ready(&node, false).await).await?;
                sleep(spell).await;
                persist(async || rig.nodes.set_ready(&node, true).await).await
            }
            Self::EvictedPod => evict_a_pod(rig, random).await,
            Self::RejectedPod => {
                rig.nodes.reject_next();
                Ok(())
            }
            Self::DeletedJob => {
                patch(&jobs, &job, json!({"metadata": {"labels": {DOOMED: ""}}})).await?;
                delete(&jobs, &job).await
            }
            Self::CancelledJob => edit(json!({"cancel": true})).await,
            Self::SuspendedJob => {
                edit(json!({"suspend": true})).await?;
                sleep(spell).await;
                edit(json!({"suspend": false})).await
            }
            Self::EditedWalltime => {
                edit(json!({"walltime": format!("{}s", random.u32(1..600))})).await
            }
            Self::StoppedQueue => {
                patch(&queues, pool, json!({"spec": {"starting": false}})).await?;
                sleep(spell).await;
                patch(&queues, pool, json!({"spec": {"starting": true}})).await
            }
            Self::DeletedQueue => {
                delete(&queues, pool).await?;
                sleep(spell).await;
                rig.define().await
            }
            Self::EditedClass => {
                patch(&classes, pool, json!({"spec": {"weight": random.i32(0..3)}})).await
            }
            Self::DeletedClass => {
                delete(&classes, pool).await?;
                sleep(spell).await;
                rig.define().await
            }
            Self::DeletedNamespace => {
                let old = rig.open_namespace().await?;
                delete(&Api::<Namespace>::all(client()), &format!("{FLEETING_NAMESPACE}{old}"))
                    .await
            }
            Self::RaisedBudget => rig.raise_budget().await,
        }
    }
}

async fn evict_a_pod(rig: &Rig, random: &mut Rng) -> Result<()> {
    let (pods, running) =
        (Api::<Pod>::all(rig.plane.client()), ListParams::default().fields("status.phase=Running"));
    let pods = persist(async || Ok(pods.list_metadata(&running).await?)).await?;
    let Some(pod) = random.choice(pods.items) else { return Ok(()) };
    let api = Api::<Pod>::namespaced(rig.plane.client(), &pod.namespace().unwrap_or_default());
    persist(async || unless_too_late(api.evict(&pod.name_any(), &Default::default()).await)).await
}

async fn patch<K>(api: &Api<K>, name: &str, change: Value) -> Result<()>
where
    K: Resource + Clone + DeserializeOwned + std::fmt::Debug,
{
    persist(async || {
        unless_too_late(api.patch(name, &PatchParams::default(), &Patch::Merge(&change)).await)
    })
    .await
}

pub async fn delete<K>(api: &Api<K>, name: &str) -> Result<()>
where
    K: Clone + DeserializeOwned + std::fmt::Debug,
{
    persist(async || unless_too_late(api.delete(name, &DeleteParams::default()).await)).await
}

/// The object may be gone, or on its way out with its namespace, and a job may have ended.
fn unless_too_late<T>(answer: kube::Result<T>) -> Result<()> {
    match answer {
        Err(kube::Error::Api(status)) if status.is_not_found() || status.is_forbidden() => Ok(()),
        Err(kube::Error::Api(status)) if status.message.contains("until the job ends") => Ok(()),
        answer => Ok(answer.map(drop)?),
    }
}
