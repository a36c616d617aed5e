//! The writes to other controllers' pods.

use berth_crds::labels;
use k8s_openapi::api::{
    core::v1::{Binding, Pod},
    events::v1::Event,
};
use kube::{
    ResourceExt,
    api::{Patch, PatchParams, PostParams},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Error, Executor, Lane, PodResult, concurrently, unless_gone};
use crate::model::pod::{PodId, RawPod};

impl Executor {
    pub(super) async fn seat(
        &self,
        namespace: &str,
        patches: Vec<(PodId, Value)>,
    ) -> Vec<PodResult> {
        let seat = |(pod, patch): (PodId, Value)| async move {
            let patched = self.patch_pod(namespace, &pod, patch).await;
            (pod.name, patched)
        };
        concurrently(patches, seat).await
    }

    pub(super) async fn unseat(
        &self,
        namespace: &str,
        pod: &PodId,
    ) -> Result<Option<RawPod>, Error> {
        let patch = json!({"metadata": {
            "$deleteFromPrimitiveList/finalizers": [labels::FINALIZER],
            "labels": {labels::JOB_UID: null, labels::ATTEMPT: null},
            "annotations": {labels::TICKET: null},
        }});
        self.patch_pod(namespace, pod, patch).await
    }

    /// The names of the pods that need no more binding.
    pub(super) async fn bind(
        &self,
        namespace: &str,
        bindings: Vec<Binding>,
    ) -> Vec<Result<String, Error>> {
        let (api, params) = (&self.api::<Pod>(namespace), &PostParams::default());
        let bind = |binding: Binding| async move {
            let pod = binding.name_any();
            let request =
                api.create_subresource::<_, IgnoredAny>("binding", &pod, params, &binding);
            // A conflict need not mean that it is bound: the server reports etcd's errors so too.
            unless_gone(self.gate.send(namespace, Lane::Work, request).await).map(|_| pod)
        };
        concurrently(bindings, bind).await
    }

    pub(super) async fn tell(
        &self,
        namespace: &str,
        pod: &str,
        patch: Value,
        news: Option<Box<Event>>,
    ) -> Result<Option<RawPod>, Error> {
        let (api, params, patch) =
            (self.api(namespace), PatchParams::default(), Patch::Strategic(patch));
        let told =
            self.gate.send(namespace, Lane::Reports, api.patch_status(pod, &params, &patch)).await;
        if let Some(event) = news.filter(|_| told.is_ok()) {
            self.publish(*event).await;
        }
        unless_gone(told)
    }
}
