//! Clean-up for when the operator is removed.

use berth_crds::labels;
use futures::{StreamExt, stream};
use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};
use tracing::info;

use crate::{
    executor::{Error, remove_finalizer, unless_gone},
    lease,
};

/// Takes Berth's finalizer off its pods, which run on, and deletes the lease in the client's
/// namespace, so that the next install is a fresh one.
pub async fn clean_up(client: Client) -> Result<(), Error> {
    let ours = ListParams::default().labels(labels::JOB_UID);
    let mut pods = Api::<Pod>::all(client.clone()).list_metadata(&ours).await?.items;
    pods.retain(|pod| pod.finalizers().iter().any(|finalizer| finalizer == labels::FINALIZER));
    let release = async |namespace: String, name: String| {
        let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
        let (params, patch) = (PatchParams::default(), Patch::Strategic(remove_finalizer()));
        unless_gone(pods.patch_metadata(&name, &params, &patch).await.map_err(Error::from))
            .map(drop)
    };
    let releases =
        pods.iter().map(|pod| release(pod.namespace().unwrap_or_default(), pod.name_any()));
    // A pod that cannot be patched must not keep the finalizer on the others.
    let answers: Vec<_> = stream::iter(releases).buffer_unordered(32).collect().await;
    answers.into_iter().collect::<Result<(), _>>()?;
    info!(pods = pods.len(), "took the finalizer off Berth's pods");

    let deleted = Api::<Lease>::default_namespaced(client)
        .delete(lease::NAME, &DeleteParams::default())
        .await;
    unless_gone(deleted.map_err(Error::from)).map(drop)
}
