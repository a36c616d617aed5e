//! Nodes that exist only in the API, with kubelets that run nothing.

mod kubelet;
mod node;
pub(crate) mod status;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use futures::channel::mpsc;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;
use kube::api::{Patch, PatchParams, PostParams};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use self::kubelet::Kubelets;
pub use self::kubelet::{EXIT_WITH, RUN_FOR};
pub use self::node::SimulatedNode;
use self::status::Ending;
use crate::control_plane::unless_there;
use crate::{ControlPlane, wait_for};

/// Plays the kubelet of each of its nodes, through the real API, until it is dropped.
///
/// A bound pod runs until it is deleted, passes its `activeDeadlineSeconds`, or is told to finish
/// by a call or by [`RUN_FOR`].
pub struct SimulatedNodes {
    kubelets: Arc<Kubelets>,
    changed: mpsc::UnboundedSender<()>,
    task: JoinHandle<()>,
}

impl SimulatedNodes {
    pub async fn start(
        plane: &ControlPlane,
        nodes: impl IntoIterator<Item = SimulatedNode>,
    ) -> Result<Self> {
        let kubelets = Arc::new(Kubelets::new(plane.client()));
        let (changed, changes) = mpsc::unbounded();
        let task = tokio::spawn(kubelets.clone().run(changes));
        let this = Self { kubelets, changed, task };
        stream::iter(nodes).map(Ok).try_for_each_concurrent(32, |node| this.add(node)).await?;
        Ok(this)
    }

    /// Adds a node, which is ready when this returns.
    pub async fn add(&self, node: SimulatedNode) -> Result<()> {
        unless_there(self.nodes().create(&PostParams::default(), &node.manifest()?).await)?;
        // Admission taints every new node as not ready, and no controller is here to undo that.
        let taints = Patch::Merge(json!({"spec": {"taints": node.taints}}));
        self.nodes().patch(&node.name, &PatchParams::default(), &taints).await?;
        self.thaw(&node.name);
        Ok(())
    }

    /// Ends the pod's containers with `exit_code`.
    pub async fn finish(&self, pod: &Pod, exit_code: i32) -> Result<()> {
        self.end(pod, |pod| status::ended(pod, Ending::Exited(exit_code), Timestamp::now())).await
    }

    /// Refuses the pod as kubelet admission does, with a reason such as `OutOfcpu`.
    /// Freeze its node beforehand, or the pod will be seen running first.
    pub async fn reject(&self, pod: &Pod, reason: &str) -> Result<()> {
        self.end(pod, |_| status::rejected(reason, Timestamp::now())).await
    }

    /// Refuses the next pod that reaches any node.
    pub fn reject_next(&self) {
        self.kubelets.settings().rejects_next = true;
    }

    /// From now on, every pod succeeds by itself once it has run this long.
    pub fn finish_pods_after(&self, run_time: Duration) {
        self.kubelets.settings().run_time = Some(run_time);
        self.look_again();
    }

    /// Makes that time some times as long on one node.
    pub fn slow_down(&self, node: &str, factor: u32) {
        self.kubelets.settings().slowdowns.insert(node.into(), factor);
        self.look_again();
    }

    /// Stops the node's kubelet, so that its pods stay as they are: pending, running or terminating.
    pub fn freeze(&self, node: &str) {
        self.kubelets.settings().awake.remove(node);
    }

    pub fn thaw(&self, node: &str) {
        self.kubelets.settings().awake.insert(node.to_owned());
        self.look_again();
    }

    /// Sets the node's `Ready` condition and nothing else. To cut a node off, freeze it too.
    pub async fn set_ready(&self, node: &str, ready: bool) -> Result<()> {
        let patch = Patch::Strategic(json!({"status": {"conditions": [node::readiness(ready)]}}));
        self.nodes().patch_status(node, &PatchParams::default(), &patch).await?;
        Ok(())
    }

    async fn end(&self, pod: &Pod, status: impl Fn(&Pod) -> Value) -> Result<()> {
        let name = pod.name_any();
        wait_for(&format!("pod {name} to end"), || async {
            let latest = self.kubelets.pods_beside(pod).get(&name).await?;
            ensure!(!status::has_ended(&latest), "it had ended already");
            Ok(self.kubelets.report(&latest, status(&latest)).await?.then_some(()))
        })
        .await
    }

    fn look_again(&self) {
        // The receiver goes only with the runtime.
        let _ = self.changed.unbounded_send(());
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.kubelets.client.clone())
    }
}

impl Drop for SimulatedNodes {
    fn drop(&mut self) {
        self.task.abort();
    }
}
