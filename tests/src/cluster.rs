//! A whole Kubernetes cluster, with real kubelets that run real containers.

mod cgroups;
mod config;
mod machine;
mod network;
mod node;
mod sandbox;
#[cfg(test)]
mod tests;
mod tunnel;

use std::ops::Deref;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::future::try_join_all;
use kube::Api;

use self::cgroups::Cgroups;
use self::network::{API_SERVER, Switch};
use self::node::{Node, Site};
use self::tunnel::Tunnel;
use crate::control_plane::kubeconfig::{self, User};
use crate::control_plane::pki;
use crate::debian::NodeFiles;
use crate::host::daemon::Daemon;
use crate::host::is_root;
use crate::host::packages::{self, IPROUTE, MOUNT, UTIL_LINUX};
use crate::host::scratch::Scratch;
use crate::{BERTH_IMAGE, ControlPlane, Image, NAMESPACE, RELEASE, Run, wait_for};

/// A [`ControlPlane`] with a controller manager, a scheduler, and nodes `node1`, `node2` and so on.
///
/// It needs root. Its processes and files go when it is dropped, or when this process dies.
pub struct Cluster {
    nodes: Vec<Node>,
    _controllers: [Daemon; 2],
    _tunnel: Tunnel,
    switch: Switch,
    plane: ControlPlane,
    /// Dropped last, since a control group cannot be removed until its processes are gone.
    _cgroups: Cgroups,
}

impl Cluster {
    /// Whether a test must do without real nodes, which it then says. In CI it never may.
    pub fn is_skipped() -> bool {
        let is_skipped = !is_root() && std::env::var_os("CI").is_none();
        if is_skipped {
            crate::progress("Skipping a test of real kubelets, which need root");
        }
        is_skipped
    }

    pub async fn start(nodes: u8) -> Result<Self> {
        ensure!(is_root(), "real kubelets need root");
        let cgroups = Cgroups::new()?;
        packages::require(&[IPROUTE, MOUNT, UTIL_LINUX]).await?;
        let scratch = Scratch::new()?;
        let switch = Switch::start(&scratch).await?;
        let files = NodeFiles::get().await?;

        let tunnel = Tunnel::open(&switch.sandbox, API_SERVER).await?;
        let launch = |program: &Path| switch.sandbox.on_network(program);
        let plane = ControlPlane::start_with(scratch, launch, API_SERVER, tunnel.entrance).await?;
        let kubeconfig =
            kubeconfig::write(&plane.scratch, "inner.kubeconfig", API_SERVER, User::Admin)?;

        let site = Site {
            plane: &plane,
            switch: &switch,
            cgroups: &cgroups,
            files: &files,
            kubeconfig: &kubeconfig,
        };
        let controllers = start_controllers(&site)?;
        let nodes = try_join_all((1..=nodes).map(|number| Node::start(&site, number))).await?;
        Ok(Self {
            nodes,
            _controllers: controllers,
            _tunnel: tunnel,
            switch,
            plane,
            _cgroups: cgroups,
        })
    }

    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.iter().map(|node| node.name.as_str())
    }

    /// Puts an image on every node.
    pub async fn load_image(&self, image: &Image) -> Result<()> {
        try_join_all(self.nodes.iter().map(|node| node.import(image.archive()))).await.map(drop)
    }

    /// Builds and loads Berth's image, installs the chart with `args` added to `helm install`, and
    /// waits until the operator is ready.
    pub async fn install_berth(&self, args: &[&str]) -> Result<()> {
        self.load_image(&Image::berth(BERTH_IMAGE).await?).await?;
        let (repository, tag) = BERTH_IMAGE.split_once(':').expect("the name has a tag");
        let image =
            format!("--set=image.repository={repository},image.tag={tag},image.pullPolicy=Never");
        let args = [&[&image, "--wait", "--timeout=2m"], args].concat();
        if let Err(error) = self.install_chart(&args).await {
            bail!(
                "{error:#}\nThe operator's log:\n{}",
                self.operator_log().await.unwrap_or_default()
            );
        }
        Ok(())
    }

    /// All that the installed operator has printed so far.
    pub async fn operator_log(&self) -> Result<String> {
        let deployment = format!("deployment/{RELEASE}");
        self.kubectl()
            .args(["logs", &deployment, "--all-pods", "--namespace", NAMESPACE])
            .run()
            .await
    }

    /// Kills a node's kubelet. Its containers run on, and the node soon stops being ready.
    pub fn stop_kubelet(&mut self, node: &str) -> Result<()> {
        find(&mut self.nodes, node).map(Node::stop_kubelet)
    }

    /// Starts a node's kubelet again, and waits until the node is ready.
    pub async fn start_kubelet(&mut self, node: &str) -> Result<()> {
        find(&mut self.nodes, node)?.start_kubelet(&self.plane).await
    }

    /// Cuts a node off from all others and from the API server. All that is on it runs on.
    pub async fn cut_off(&mut self, node: &str) -> Result<()> {
        self.switch.set_plugged(find(&mut self.nodes, node)?.number, false).await
    }

    /// Returns once the node takes pods again.
    pub async fn reconnect(&mut self, node: &str) -> Result<()> {
        self.switch.set_plugged(find(&mut self.nodes, node)?.number, true).await?;
        let nodes = Api::all(self.client());
        wait_for("the node to be back", || async {
            Ok(node::takes_pods(nodes.get(node).await?).then_some(()))
        })
        .await
    }

    /// The node of the operator's pod that holds the lease.
    pub async fn leaders_node(&self) -> Result<String> {
        let get = async |object: &str, path: &str| {
            let output = format!("--output=jsonpath={{{path}}}");
            self.kubectl().args(["get", object, "--namespace", NAMESPACE, &output]).run().await
        };
        let holder = get(&format!("lease/{RELEASE}"), ".spec.holderIdentity").await?;
        let (pod, _) = holder.rsplit_once('-').context("no replica leads")?;
        get(&format!("pod/{pod}"), ".spec.nodeName").await
    }

    /// Cuts a node's power, for good. Its Node object stays behind.
    pub async fn stop_node(&mut self, node: &str) -> Result<()> {
        find(&mut self.nodes, node)?.sandbox.stop().await?;
        self.nodes.retain(|other| other.name != node);
        Ok(())
    }
}

impl Deref for Cluster {
    type Target = ControlPlane;

    fn deref(&self) -> &ControlPlane {
        &self.plane
    }
}

fn find<'n>(nodes: &'n mut [Node], name: &str) -> Result<&'n mut Node> {
    let node = nodes.iter_mut().find(|node| node.name == name);
    node.with_context(|| format!("no node named {name} is running"))
}

fn start_controllers(site: &Site) -> Result<[Daemon; 2]> {
    let start = |program: &str, args: &[&str]| {
        let mut command = site.switch.sandbox.on_network(site.plane.tools.join(program))?;
        command.arg("--kubeconfig").arg(site.kubeconfig);
        command.args(["--leader-elect=false", "--secure-port=0"]).args(args);
        site.plane.scratch.spawn(program, &mut command)
    };
    let manager = [
        &format!("--root-ca-file={}", pki::AUTHORITY),
        &format!("--service-account-private-key-file={}", pki::TOKEN_SIGNING_KEY),
        // By default it makes a folder under /usr/libexec.
        "--flex-volume-plugin-dir=volume-plugins",
        // So that a test need not wait a minute for a lost node to be noticed.
        "--node-monitor-period=1s",
        "--node-monitor-grace-period=20s",
    ];
    Ok([start("kube-controller-manager", &manager)?, start("kube-scheduler", &[])?])
}
