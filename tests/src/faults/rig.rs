//! A small site whose every write is recorded.
//!
//! It has two API servers on one etcd. The operator reaches one through the proxy. Users, kubelets
//! and the recorder have the other, so that the world goes on while the operator cannot see it.

use std::cell::Cell;
use std::fmt::Write;
use std::fs;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use berth_checker::{Verdict, check};
use berth_crds::HpcJob;
use itertools::Itertools;
use kube::Api;
use kube::api::{ApiResource, DynamicObject, PostParams};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::sleep;

use super::{load, proxy::Proxy, recorder::Recorder};
use crate::control_plane::kubeconfig;
use crate::host::{daemon::Daemon, port::ReservedPort};
use crate::{Component, ControlPlane, Operator, SimulatedNode, SimulatedNodes};

pub const NODES: u32 = 24;
const LEASE: &str = "--lease-duration=3s";

/// With a number after it, the namespace that is the next to be deleted.
pub const FLEETING_NAMESPACE: &str = "course-";

/// Events would otherwise stay for an hour, which is longer than any run.
const EVENT_TTL: &str = "--event-ttl=2m";

/// Longer than the jobs' run times, and than the operator's and the controllers' pauses.
const REST: Duration = Duration::from_secs(4);
const PATIENCE: Duration = Duration::from_mins(2);
const LONGEST_DRAIN: Duration = Duration::from_mins(15);

pub struct Rig {
    pub nodes: SimulatedNodes,
    pub(super) recorder: Recorder,
    pub proxy: Proxy,
    api_server: Mutex<Daemon>,
    api_port: ReservedPort,
    _controllers: Component,
    fleeting: Cell<u32>,
    /// In core-hours.
    pub(super) budget: Cell<u64>,
    pub plane: ControlPlane,
}

pub fn node_name(number: u32) -> String {
    format!("n{number}")
}

pub fn node(number: u32) -> SimulatedNode {
    let pool = if number < NODES / 2 { "a" } else { "b" };
    SimulatedNode::new(node_name(number)).allocatable("cpu", 8).label("pool", pool)
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let plane = ControlPlane::start_with_flags(&["--watch-cache=false", EVENT_TTL]).await?;
        plane.install_chart(&[]).await?;
        let api_port = ReservedPort::new()?;
        let api_server = plane.start_api_server(api_port.address, &[EVENT_TTL]).await?;
        let mut upstream = kubeconfig::read(plane.kubeconfig()).await?;
        upstream.cluster_url = format!("https://{}", api_port.address).parse()?;
        let rig = Self {
            recorder: Recorder::start(&plane.client()),
            nodes: SimulatedNodes::start(&plane, (0..NODES).map(node)).await?,
            proxy: Proxy::start(upstream).await?,
            api_server: api_server.into(),
            api_port,
            _controllers: plane.start_controllers("garbagecollector,namespace,podgc", &[])?,
            fleeting: Cell::new(0),
            budget: Cell::new(0),
            plane,
        };
        for namespace in ["physics", "grant", &rig.fleeting_namespace()] {
            rig.plane.create_namespace(namespace).await?;
        }
        rig.define().await?;
        rig.raise_budget().await?;
        Ok(rig)
    }

    pub async fn start_operator(&self) -> Result<Operator> {
        persist(async || Operator::start(&self.plane, &self.proxy.url(), &[LEASE]).await).await
    }

    pub(super) async fn restart_api_server(&self) -> Result<()> {
        let mut server = self.api_server.lock().await;
        server.kill().await?;
        *server = self.plane.start_api_server(self.api_port.address, &[EVENT_TTL]).await?;
        Ok(())
    }

    /// Applies the site's queues, classes and the like, and so brings back any that was deleted.
    pub(super) async fn define(&self) -> Result<()> {
        persist(async || self.plane.apply(include_str!("site.yaml")).await.map(drop)).await
    }

    /// By a core-hour.
    pub(super) async fn raise_budget(&self) -> Result<()> {
        self.budget.update(|hours| hours + 1);
        let spec = json!({"namespaces": ["grant"], "budget": {"coreHours": self.budget.get(), "period": "Total"}});
        let account = json!({"apiVersion": "berth.dev/v1alpha1", "kind": "Account", "metadata": {"name": "grant"}, "spec": spec});
        persist(async || self.plane.apply(&account.to_string()).await.map(drop)).await
    }

    /// So that every job can end.
    pub(super) async fn lift_budget(&self) -> Result<()> {
        self.budget.set(1_000_000);
        self.raise_budget().await
    }

    pub(super) fn fleeting_namespace(&self) -> String {
        format!("{FLEETING_NAMESPACE}{}", self.fleeting.get())
    }

    /// Makes the next fleeting namespace, and returns the number of the last.
    pub(super) async fn open_namespace(&self) -> Result<u32> {
        let next = format!("{FLEETING_NAMESPACE}{}", self.fleeting.get() + 1);
        persist(async || self.plane.create_namespace(&next).await).await?;
        Ok(self.fleeting.replace(self.fleeting.get() + 1))
    }

    pub async fn submit(&self, namespace: &str, name: &str, spec: Value) -> Result<()> {
        let kind = ApiResource::erase::<HpcJob>(&());
        let jobs = Api::<DynamicObject>::namespaced_with(self.plane.client(), namespace, &kind);
        let job = serde_json::from_value(load::manifest(name, spec))?;
        persist(async || match jobs.create(&PostParams::default(), &job).await {
            // An earlier try made it, or its namespace is being deleted.
            Err(kube::Error::Api(status))
                if status.is_already_exists()
                    || (status.is_forbidden() && namespace.starts_with(FLEETING_NAMESPACE)) =>
            {
                Ok(())
            }
            created => Ok(created.map(drop)?),
        })
        .await
    }

    pub(super) fn writes(&self) -> usize {
        self.recorder.history().map_or(0, |history| history.writes())
    }

    /// Checks the history whenever nothing has been written for a while, until the verdict is as
    /// awaited or the silence has lasted too long.
    pub async fn verdict_at_rest(&self, is_awaited: impl Fn(&Verdict) -> bool) -> Result<Verdict> {
        let (mut writes, mut written_at) = (self.writes(), Instant::now());
        let began = written_at;
        loop {
            sleep(REST).await;
            let history = self.recorder.history()?;
            if began.elapsed() > LONGEST_DRAIN {
                bail!(
                    "the writes do not end, with {}",
                    check(&history).breaches.iter().take(40).join("\n")
                );
            } else if writes != history.writes() {
                (writes, written_at) = (history.writes(), Instant::now());
                continue;
            }
            let verdict = check(&history);
            if is_awaited(&verdict) || written_at.elapsed() > PATIENCE {
                return Ok(verdict);
            }
        }
    }

    /// The breaches, and for the first of each rule all that the history and the logs say.
    pub fn explain(&self, verdict: &Verdict) -> Result<String> {
        let breaches = &verdict.breaches;
        let tally = breaches.iter().counts_by(|it| it.rule);
        let mut text = format!("{tally:?}\n{}\n", breaches.iter().take(40).join("\n"));
        let mut logs = Vec::new();
        for file in fs::read_dir(self.plane.dir())? {
            let (path, name) =
                file.map(|it| (it.path(), it.file_name().to_string_lossy().into_owned()))?;
            if name.starts_with("operator-") && name.ends_with(".log") {
                logs.extend(
                    fs::read_to_string(path)?.lines().map(|line| format!("{line} [{name}]")),
                );
            }
        }
        logs.sort();
        for breach in breaches.iter().unique_by(|it| it.rule) {
            let quoted = format!("job=\"{}\"", breach.subject);
            let logged = logs.iter().filter(|line| line.contains(&quoted)).take(100).join("\n");
            let story = self.recorder.history()?.story(&breach.subject).iter().take(300).join("\n");
            write!(text, "\n{breach}\n{story}\n{logged}\n")?;
        }
        Ok(text)
    }
}

/// Tries again through an outage of etcd.
pub async fn persist<T>(request: impl AsyncFn() -> Result<T>) -> Result<T> {
    let began = Instant::now();
    loop {
        match request().await {
            Ok(answer) => return Ok(answer),
            Err(error) if began.elapsed() > PATIENCE => bail!(error),
            Err(_) => sleep(Duration::from_millis(250)).await,
        }
    }
}
