//! Clean-up for when the operator is removed.

use berth_crds::labels;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, PatchParams},
};

use crate::executor::remove_finalizer;

/// Takes Berth's finalizer off every pod, and says how many had it. The pods run on.
pub async fn release_pods(client: Client) -> kube::Result<usize> {
    let ours = ListParams::default().labels(labels::JOB_UID);
    let mut pods = Api::<Pod>::all(client.clone()).list_metadata(&ours).await?.items;
    pods.retain(|pod| pod.finalizers().iter().any(|finalizer| finalizer == labels::FINALIZER));
    let release = async |namespace: String, name: String| {
        let pods = Api::<Pod>::namespaced(client.clone(), &namespace);
        match pods.patch_metadata(&name, &PatchParams::default(), &remove_finalizer()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            patched => patched.map(drop),
        }
    };
    let releases =
        pods.iter().map(|pod| release(pod.namespace().unwrap_or_default(), pod.name_any()));
    stream::iter(releases).buffer_unordered(32).try_collect::<()>().await?;
    Ok(pods.len())
}
