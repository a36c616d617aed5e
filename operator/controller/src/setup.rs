//! What the operator checks or makes before it schedules.

use std::time::Duration;

use anyhow::{Result, bail, ensure};
use berth_crds::{HpcJob, Queue, QueueSpec, manifests, queue};
use k8s_openapi::api::coordination::v1::Lease;
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{ListParams, Patch, PatchParams, PostParams},
};
use serde_json::json;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::{Settings, lease};

/// On the lease once the first start is over, so that a deleted default queue stays deleted.
const FIRST_START_DONE: &str = "berth.dev/initialized";

/// Helm creates the CRDs, the roles and the operator together, so the first tries may fail.
const TRIES: u32 = 10;
const RETRY: Duration = Duration::from_millis(500);

/// An API server that has just started refuses everyone until it has read the roles.
const REFUSALS: u32 = 60;

/// It outlasts an outage of the API server, as a pod that crashes is restarted ever more slowly.
pub async fn check_crds(client: &Client) -> Result<()> {
    let (wanted, mut tries, mut refusals) = (manifests::plurals(), 0, 0);
    while tries < TRIES {
        let listed = client.list_api_group_resources(&HpcJob::api_version(&())).await;
        match listed {
            Ok(served)
                if wanted.iter().all(|it| served.resources.iter().any(|kind| kind.name == *it)) =>
            {
                return Ok(());
            }
            Ok(_) => tries += 1,
            Err(kube::Error::Api(status)) if status.is_not_found() => tries += 1,
            Err(kube::Error::Api(status)) if matches!(status.code, 401 | 403) => {
                let refusal =
                    format!("the Kubernetes API refuses the operator: {}", status.message);
                refusals += 1;
                ensure!(refusals < REFUSALS, refusal);
                warn!("{refusal}");
            }
            Err(error) => warn!(%error, "cannot reach the Kubernetes API, and will try again"),
        }
        sleep(RETRY).await;
    }
    bail!(
        "Berth's CRDs are missing: install the Helm chart, or run `kubectl apply -f crds/manifests`"
    )
}

/// Scheduling goes on without it, if a policy or a missing right keeps the queue from being made.
pub async fn ensure_first_queue(client: &Client, settings: &Settings) {
    for _ in 0..TRIES {
        let Err(error) = first_start(client, settings).await else { return };
        warn!(%error, "cannot set up the default queue");
        sleep(RETRY).await;
    }
}

async fn first_start(client: &Client, settings: &Settings) -> kube::Result<()> {
    let leases = Api::<Lease>::namespaced(client.clone(), &settings.namespace);
    if leases.get(lease::NAME).await?.annotations().contains_key(FIRST_START_DONE) {
        return Ok(());
    }
    let queues = Api::<Queue>::all(client.clone());
    if settings.create_default_queue
        && queues.list_metadata(&ListParams::default().limit(1)).await?.items.is_empty()
    {
        queues
            .create(&PostParams::default(), &Queue::new(queue::DEFAULT, QueueSpec::default()))
            .await?;
        info!(queue = queue::DEFAULT, "created the first queue");
    }
    let done = json!({"metadata": {"annotations": {FIRST_START_DONE: "true"}}});
    leases.patch(lease::NAME, &PatchParams::default(), &Patch::Merge(done)).await.map(drop)
}
