//! The steps of `cargo demo`: a cluster, Berth from its chart, one MPI job, and its output.

use std::cell::RefCell;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use crate::{
    BUSYBOX_IMAGE, Cluster, ControlPlane, Operator, Program, Run, SimulatedNode, SimulatedNodes,
    progress, repository, wait_for,
};

/// Where the job runs. It enforces the `restricted` Pod Security level.
pub const JOB_NAMESPACE: &str = "demo";
pub const JOB: &str = "allreduce";

const MANIFEST: &str = "examples/mpi-allreduce.yaml";
const NODES: u8 = 3;
const SIMULATED_RUN_TIME: Duration = Duration::from_secs(3);

/// A cluster with Berth installed, ready for the example job.
pub enum Demo {
    Real(Box<Cluster>),
    Simulated(Box<Simulation>),
}

pub struct Simulation {
    /// Why the nodes are not real.
    reason: String,
    _operator: Operator,
    _nodes: SimulatedNodes,
    plane: ControlPlane,
}

impl Demo {
    /// On real nodes if this machine can run them, and on simulated ones if not.
    pub async fn start() -> Result<Self> {
        progress("Building Berth");
        Program::Berth.build().await?;
        match real_cluster().await {
            Ok(cluster) => Self::on(cluster).await,
            Err(reason) => Self::simulated(format!("{reason:#}")).await,
        }
    }

    pub async fn on(cluster: Cluster) -> Result<Self> {
        progress("Loading Berth's image and installing its Helm chart");
        cluster.install_berth(&[]).await?;
        Self::Real(Box::new(cluster)).with_namespace().await
    }

    pub async fn simulated(reason: String) -> Result<Self> {
        progress(format_args!("Using a real API server with {NODES} simulated nodes: {reason}"));
        let plane = ControlPlane::start().await?;
        let nodes = (1..=NODES).map(|number| SimulatedNode::new(format!("node{number}")));
        let nodes = SimulatedNodes::start(&plane, nodes).await?;
        nodes.finish_pods_after(SIMULATED_RUN_TIME);
        progress("Installing Berth's Helm chart, and starting the operator on this machine");
        plane.install_chart(&[]).await?;
        let operator = plane.start_operator(&[]).await?;
        ensure!(operator.exit_status()?.is_none(), "the operator exited:\n{}", operator.log());
        let simulation = Simulation { reason, _operator: operator, _nodes: nodes, plane };
        Self::Simulated(Box::new(simulation)).with_namespace().await
    }

    pub fn plane(&self) -> &ControlPlane {
        match self {
            Self::Real(cluster) => cluster,
            Self::Simulated(simulation) => &simulation.plane,
        }
    }

    pub async fn submit(&self) -> Result<()> {
        progress(format_args!("kubectl apply -f {MANIFEST}"));
        self.kubectl(&["apply", "-f", MANIFEST]).current_dir(repository()).run().await.map(drop)
    }

    /// Reports each phase of the job until it ends, and returns whether it succeeded.
    pub async fn wait(&self) -> Result<bool> {
        let query = ["get", "hpcjob", JOB, "--output=jsonpath={.status.phase} {.status.message}"];
        let last = RefCell::new(String::new());
        let ended = wait_for("the job to end", || async {
            let state = self.kubectl(&query).run().await?.trim().to_owned();
            if last.replace(state.clone()) != state {
                progress(state.replacen(' ', ": ", 1));
            }
            Ok(match state.split(' ').next() {
                Some("Succeeded") => Some(true),
                Some("Failed" | "Cancelled") => Some(false),
                _ => None,
            })
        });
        ended.await
    }

    /// What `kubectl get hpcjobs` prints.
    pub async fn jobs(&self) -> Result<String> {
        let args = ["get", "hpcjobs"];
        progress(format_args!("kubectl {}", args.join(" ")));
        self.kubectl(&args).run().await
    }

    /// What the job printed, or why it printed nothing.
    pub async fn output(&self) -> Result<String> {
        if let Self::Simulated(simulation) = self {
            let reason = &simulation.reason;
            return Ok(format!(
                "No program really ran, so there is no output. Berth placed the job and followed \
                 it to its end, but on simulated nodes.\nWhy: {reason}\n"
            ));
        }
        let first_pod = format!("berth.dev/job={JOB},berth.dev/index=0");
        let args = ["logs", "-l", &first_pod, "--tail=-1"];
        progress(format_args!("kubectl {}", args.join(" ")));
        self.kubectl(&args).run().await
    }

    /// A shell command after which `berth`, `kubectl` and `helm` lead to this cluster.
    pub async fn shell_setup(&self) -> Result<String> {
        let programs =
            Program::Plugin.build().await?.parent().context("a program is in a folder")?;
        let plane = self.plane();
        let quoted =
            |path: &Path| format!("'{}'", path.display().to_string().replace('\'', r"'\''"));
        Ok(format!(
            "export KUBECONFIG={} KUBECACHEDIR={} PATH={}:{}:\"$PATH\"",
            quoted(plane.kubeconfig()),
            quoted(&plane.dir().join(".kube/cache")),
            quoted(programs),
            quoted(&plane.tools),
        ))
    }

    /// Makes the job's namespace, and makes it the default of the lab's kubeconfig.
    async fn with_namespace(self) -> Result<Self> {
        self.plane().create_namespace(JOB_NAMESPACE).await?;
        let restricted = "pod-security.kubernetes.io/enforce=restricted";
        self.kubectl(&["label", "namespace", JOB_NAMESPACE, restricted]).run().await?;
        self.kubectl(&["config", "set-context", "--current", "--namespace", JOB_NAMESPACE])
            .run()
            .await?;
        Ok(self)
    }

    fn kubectl(&self, args: &[&str]) -> Command {
        let mut kubectl = self.plane().kubectl();
        kubectl.args(args);
        kubectl
    }
}

/// Some machines let a kubelet start but not a container, so this runs one.
async fn real_cluster() -> Result<Cluster> {
    progress(format_args!("Starting Kubernetes with {NODES} nodes"));
    let cluster = Cluster::start(NODES).await?;
    cluster
        .kubectl()
        .args([
            "run",
            "trial",
            "--image",
            BUSYBOX_IMAGE,
            "--restart=Never",
            "--attach",
            "--rm",
            "--",
            "true",
        ])
        .run()
        .await
        .context("the kubelets started, but cannot run a container")?;
    Ok(cluster)
}
