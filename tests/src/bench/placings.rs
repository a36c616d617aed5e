//! Notices each pod that gets a node.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::ObjectMeta;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, JoinSet};

/// No more than is needed, as the benchmark shares its cores with what it measures.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Pod)]
struct Glimpse {
    #[serde(deserialize_with = "name_and_version")]
    metadata: ObjectMeta,
    spec: Spec,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
}

fn name_and_version<'de, D: serde::Deserializer<'de>>(from: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Meta {
        name: Option<String>,
        resource_version: Option<String>,
    }
    let Meta { name, resource_version } = Meta::deserialize(from)?;
    Ok(ObjectMeta { name, resource_version, ..ObjectMeta::default() })
}

pub struct Seen {
    pub pod: String,
    pub node: String,
    pub at: Instant,
}

pub struct Placings {
    seen: mpsc::UnboundedReceiver<Seen>,
    _watch: JoinSet<()>,
}

impl Placings {
    pub async fn from_now(client: Client) -> Result<Self> {
        let pods = Api::<Glimpse>::default_namespaced(client);
        let mut events = watcher(pods, watcher::Config::default()).default_backoff().boxed();
        let mut placed = HashSet::new();
        while let Some(event) = events.try_next().await? {
            match event {
                watcher::Event::InitApply(pod) => {
                    placed.extend(pod.spec.node_name.and(pod.metadata.name))
                }
                watcher::Event::InitDone => break,
                _ => {}
            }
        }
        let ((sender, seen), mut watch) = (mpsc::unbounded_channel(), JoinSet::new());
        watch.spawn(async move {
            // The server drops a watcher that falls behind, and the stream then resumes by itself.
            let mut pods = events.applied_objects().filter_map(async |pod| pod.ok()).boxed();
            while let Some(Glimpse { metadata, spec }) = pods.next().await {
                if let Some((pod, node)) = metadata.name.zip(spec.node_name)
                    && placed.insert(pod.clone())
                {
                    sender.send(Seen { pod, node, at: Instant::now() }).ok();
                }
            }
        });
        Ok(Self { seen, _watch: watch })
    }

    pub async fn next(&mut self) -> Result<Seen> {
        self.seen.recv().await.context("the watch ended")
    }
}

/// Watches from now on, for the time at which `count` more pods have a node.
pub async fn time_placed(client: Client, count: usize) -> Result<JoinHandle<Result<Instant>>> {
    let mut placings = Placings::from_now(client).await?;
    Ok(tokio::spawn(async move {
        for _ in 1..count {
            placings.next().await?;
        }
        Ok(placings.next().await?.at)
    }))
}
