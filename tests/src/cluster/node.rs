//! A real node: containerd and a kubelet, in a sandbox.

use std::path::{Path, PathBuf};

use anyhow::Result;
use k8s_openapi::api::core::v1 as api;
use kube::Api;
use tokio::process::Command;

use super::cgroups::Cgroups;
use super::network::{self, Switch};
use super::sandbox::Sandbox;
use super::{config, machine};
use crate::debian::NodeFiles;
use crate::host::command::search_path;
use crate::host::daemon::Daemon;
use crate::{ControlPlane, Run};

/// What the nodes of one cluster have in common.
pub struct Site<'a> {
    pub plane: &'a ControlPlane,
    pub switch: &'a Switch,
    pub cgroups: &'a Cgroups,
    pub files: &'a NodeFiles,
    /// Names the API server by its address inside the cluster's network.
    pub kubeconfig: &'a Path,
}

pub struct Node {
    pub name: String,
    pub number: u8,
    pub sandbox: Sandbox,
    ctr: PathBuf,
    kubelet_command: Command,
    kubelet: Option<Daemon>,
    containerd: Daemon,
}

impl Node {
    /// Returns once the node can take pods.
    pub async fn start(site: &Site<'_>, number: u8) -> Result<Self> {
        let name = format!("node{number}");
        let scratch = &site.plane.scratch;
        let sandbox = Sandbox::start(scratch, &name).await?;
        site.switch.connect(&sandbox, number).await?;
        machine::furnish(&sandbox, scratch, &name, number).await?;

        let mut node = Self {
            containerd: start_containerd(site, &sandbox, &name, number)?,
            ctr: site.files.runtime().join("ctr"),
            kubelet_command: kubelet_command(site, &sandbox, &name, number)?,
            kubelet: None,
            sandbox,
            name,
            number,
        };
        node.containerd.wait_until(|| node.containerd_answers()).await?;
        for archive in site.files.images()? {
            node.import(&tokio::fs::read(archive).await?).await?;
        }
        node.start_kubelet(site.plane).await?;
        Ok(node)
    }

    pub async fn import(&self, archive: &[u8]) -> Result<()> {
        self.ctr()?.args(["images", "import", "-"]).run_with_input(archive).await.map(drop)
    }

    pub async fn start_kubelet(&mut self, plane: &ControlPlane) -> Result<()> {
        self.stop_kubelet();
        let kubelet =
            plane.scratch.spawn(&format!("{}-kubelet", self.name), &mut self.kubelet_command)?;
        let nodes = Api::all(plane.client());
        kubelet.wait_until(|| async { nodes.get(&self.name).await.is_ok_and(takes_pods) }).await?;
        self.kubelet = Some(kubelet);
        Ok(())
    }

    pub fn stop_kubelet(&mut self) {
        self.kubelet = None;
    }

    async fn containerd_answers(&self) -> bool {
        async { self.ctr()?.arg("version").run().await }.await.is_ok()
    }

    fn ctr(&self) -> Result<Command> {
        let mut ctr = self.sandbox.command(&self.ctr)?;
        ctr.arg("--namespace=k8s.io");
        Ok(ctr)
    }
}

fn start_containerd(site: &Site, sandbox: &Sandbox, name: &str, number: u8) -> Result<Daemon> {
    let (scratch, runtime) = (&site.plane.scratch, site.files.runtime());
    scratch.write(&format!("{name}/cni/lab.conflist"), network::pod_network(number).to_string())?;
    let config = config::containerd(&runtime, &scratch.path().join(name).join("cni"));
    let config = scratch.write(&format!("{name}/containerd.toml"), config)?;

    let mut containerd = sandbox.command(runtime.join("containerd"))?;
    let path = [runtime.into_os_string(), search_path()].join(":".as_ref());
    containerd.env("PATH", path).arg("--config").arg(config);
    scratch.spawn(&format!("{name}-containerd"), &mut containerd)
}

fn kubelet_command(site: &Site, sandbox: &Sandbox, name: &str, number: u8) -> Result<Command> {
    let config = config::kubelet(site.plane.dir(), &site.cgroups.add(name)?);
    let config = site.plane.scratch.write(&format!("{name}/kubelet.json"), config.to_string())?;
    let mut kubelet = sandbox.command(site.plane.tools.join("kubelet"))?;
    kubelet
        .arg("--config")
        .arg(config)
        .arg("--kubeconfig")
        .arg(site.kubeconfig)
        .arg(format!("--node-ip={}", network::node_address(number)));
    Ok(kubelet)
}

pub fn takes_pods(node: api::Node) -> bool {
    let mut conditions = node.status.into_iter().flat_map(|status| status.conditions).flatten();
    let mut taints = node.spec.into_iter().flat_map(|spec| spec.taints).flatten();
    conditions.any(|condition| condition.type_ == "Ready" && condition.status == "True")
        && !taints.any(|taint| {
            matches!(&*taint.key, "node.kubernetes.io/not-ready" | "node.kubernetes.io/unreachable")
        })
}
