//! Those who race, each set up as fast as it can be.

use std::path::PathBuf;

use anyhow::Result;
use berth_crds::HpcJob;
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::Api;
use kube::api::{DynamicObject, PostParams};
use rcgen::CertifiedKey;
use rustix::process::Pid;
use serde_json::{Value, json};

use super::{hpc_job, install_berth, submitter};
use crate::host::port::ReservedPort;
use crate::{BUSYBOX_IMAGE, Component, ControlPlane, Operator, Run};

#[derive(Clone, clap::Args)]
pub struct Kueue {
    /// Kueue's program, to race it too.
    #[arg(long = "kueue", value_name = "FILE", required = false, requires = "crds")]
    program: PathBuf,
    /// The folder of Kueue's CRDs.
    #[arg(long = "kueue-crds", value_name = "FOLDER", required = false, requires = "program")]
    crds: PathBuf,
}

#[derive(Clone, Copy)]
pub enum Contestant<'a> {
    Berth,
    /// The Job controller, with Berth as its pods' scheduler.
    JobsOnBerth,
    KubeScheduler,
    Kueue(&'a Kueue),
    /// No scheduler: the API server's limit.
    PlacedPods,
}

/// What one submission asks for.
#[derive(Clone, Copy)]
pub struct Work {
    pub tasks: u32,
    pub cores: u32,
    pub form: Form,
}

/// What Berth gets. To the Job controller they are all the same.
#[derive(Clone, Copy)]
pub enum Form {
    Gang,
    /// With a walltime, its pods carry the agent.
    TimedGang,
    Array,
}

pub struct Entrant<'a> {
    contestant: Contestant<'a>,
    nodes: u32,
    pub api: Api<DynamicObject>,
    pub operator: Option<Operator>,
    components: Vec<Component>,
}

impl<'a> Contestant<'a> {
    pub fn name(self) -> &'static str {
        match self {
            Self::Berth => "Berth",
            Self::JobsOnBerth => "Job + Berth",
            Self::KubeScheduler => "Job + kube-scheduler",
            Self::Kueue(_) => "Kueue",
            Self::PlacedPods => "API server's limit",
        }
    }

    pub async fn enter(self, plane: &ControlPlane, nodes: u32) -> Result<Entrant<'a>> {
        let (mut operator, mut components) = (None, Vec::new());
        if matches!(self, Self::Berth | Self::JobsOnBerth) {
            operator = Some(install_berth(plane).await?);
        }
        if matches!(self, Self::KubeScheduler | Self::Kueue(_)) {
            components.push(plane.start_scheduler(&[])?);
        }
        if let Self::Kueue(kueue) = self {
            components.push(kueue.start(plane, nodes).await?);
        }
        let api = match self {
            Self::Berth => submitter::<HpcJob>(plane).await?,
            Self::PlacedPods => submitter::<Pod>(plane).await?,
            _ => {
                components.push(plane.start_controllers("job", &["--concurrent-job-syncs=32"])?);
                submitter::<Job>(plane).await?
            }
        };
        Ok(Entrant { contestant: self, nodes, api, operator, components })
    }
}

impl Entrant<'_> {
    pub fn processes(&self) -> Result<Vec<Pid>> {
        self.operator
            .iter()
            .map(Operator::pid)
            .chain(self.components.iter().map(Component::pid))
            .collect()
    }

    /// How many submissions some jobs take.
    pub fn submissions(&self, jobs: u32, work: Work) -> u32 {
        if let Contestant::PlacedPods = self.contestant { jobs * work.tasks } else { jobs }
    }

    pub async fn submit(&self, number: u32, work: Work) -> Result<()> {
        let object = serde_json::from_value(self.manifest(number, work))?;
        Ok(self.api.create(&PostParams::default(), &object).await.map(drop)?)
    }

    fn manifest(&self, number: u32, Work { tasks, cores, form }: Work) -> Value {
        let name = format!("job-{number}");
        let main = json!({"name": "main", "image": BUSYBOX_IMAGE, "command": ["echo", name], "resources": {"requests": {"cpu": cores}}});
        let mut pod = json!({"restartPolicy": "Never", "containers": [main]});
        let batch_job = |pod| {
            let spec =
                json!({"parallelism": tasks, "completions": tasks, "template": {"spec": pod}});
            json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
        };
        match self.contestant {
            Contestant::Berth => {
                let mut job = hpc_job(&name, if let Form::Array = form { 1 } else { tasks });
                job["spec"]["resources"] = json!({"cpu": cores});
                match form {
                    Form::Gang => {}
                    Form::TimedGang => job["spec"]["walltime"] = "1h".into(),
                    Form::Array => job["spec"]["array"] = json!({"indices": format!("1-{tasks}")}),
                }
                job
            }
            Contestant::JobsOnBerth => {
                pod["schedulerName"] = "berth".into();
                batch_job(pod)
            }
            Contestant::KubeScheduler => batch_job(pod),
            Contestant::Kueue(_) => {
                let mut job = batch_job(pod);
                job["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "all"});
                // Its webhook would do this.
                job["spec"]["suspend"] = true.into();
                job
            }
            Contestant::PlacedPods => {
                pod["nodeName"] = format!("n{}", number % self.nodes).into();
                json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod})
            }
        }
    }
}

impl Kueue {
    /// With no webhooks, 32 workers, its rate limit lifted, and a quota of all nodes' cores.
    async fn start(&self, plane: &ControlPlane, nodes: u32) -> Result<Component> {
        const VERSION: &str = "kueue.x-k8s.io/v1beta2";
        plane.kubectl().args(["apply", "--server-side", "-f"]).arg(&self.crds).run().await?;
        plane.kubectl().args(["wait", "crd", "--all", "--for=condition=Established"]).run().await?;
        plane.create_namespace("kueue-system").await?;
        let cores = json!({"name": "cpu", "nominalQuota": nodes * super::CORES});
        let group = json!({"coveredResources": ["cpu"], "flavors": [{"name": "all", "resources": [cores]}]});
        for (kind, spec) in [
            ("ResourceFlavor", json!({})),
            ("ClusterQueue", json!({"namespaceSelector": {}, "resourceGroups": [group]})),
            ("LocalQueue", json!({"clusterQueue": "all"})),
        ] {
            let object = json!({"apiVersion": VERSION, "kind": kind, "metadata": {"name": "all"}, "spec": spec});
            plane.apply(&object.to_string()).await?;
        }

        let CertifiedKey { cert, signing_key } =
            rcgen::generate_simple_self_signed(["localhost".into()])?;
        let certificate = plane.scratch.write("kueue/tls.crt", cert.pem())?;
        plane.scratch.write("kueue/tls.key", signing_key.serialize_pem())?;
        let port = ReservedPort::new()?;
        let config = json!({
            "apiVersion": "config.kueue.x-k8s.io/v1beta2",
            "kind": "Configuration",
            "health": {"healthProbeBindAddress": "0"},
            "metrics": {"bindAddress": "0"},
            "webhook": {"host": port.address.ip(), "port": port.address.port(), "certDir": certificate.parent()},
            "leaderElection": {"leaderElect": false},
            "internalCertManagement": {"enable": false},
            "controller": {"groupKindConcurrency": {"Job.batch": 32, "Workload.kueue.x-k8s.io": 32}},
            "clientConnection": {"qps": 10_000, "burst": 10_000},
            "integrations": {"frameworks": ["batch/job"]},
            "featureGates": {"VisibilityOnDemand": false},
        });
        // It insists on a certificate in /etc too, so it gets an /etc of its own.
        let script = r#"mount -t tmpfs etc /etc && mkdir -p /etc/kueue/metrics &&
                        ln -s "$PWD/kueue" /etc/kueue/metrics/certs && exec "$0" "$@""#;
        let mut command = plane.command("unshare");
        command
            .args(["--map-root-user", "--mount", "sh", "-c", script])
            .arg(std::path::absolute(&self.program)?);
        command.arg("--config").arg(plane.scratch.write("kueue/config.json", config.to_string())?);
        command.arg("--zap-log-level=error");
        let kueue = Component { daemon: plane.scratch.spawn("kueue", &mut command)? };
        let is_active = async || {
            let wait = ["wait", "clusterqueue/all", "--for=condition=Active", "--timeout=1s"];
            plane.kubectl().args(wait).run().await.is_ok()
        };
        kueue.daemon.wait_until(is_active).await.map(|()| kueue)
    }
}
