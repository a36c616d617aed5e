//! Benchmarks. Each prints a Markdown table.

mod burst;
mod commands;
mod floods;
mod latency;
mod memory;
mod promises;
mod queue;
mod replays;
mod sharing;
mod slow_nodes;
mod topology;

use std::collections::HashSet;
use std::fmt::Display;
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ApiResource, DynamicObject};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use crate::control_plane::kubeconfig;
use crate::{
    BUSYBOX_IMAGE, ControlPlane, Operator, Program, Run, SimulatedNode, SimulatedNodes, progress,
};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Benchmark {
    /// The planner alone: a promise for every job of a long queue.
    Promises,
    /// From submission until a 4-task job's pods are placed.
    Placement,
    /// From `kubectl apply` until an MPI rank prints, on real kubelets. Needs root.
    FirstOutput,
    /// From submission until every job of a long queue shows a promise and an estimate.
    Queue,
    /// Pods placed per second on 1,000 nodes, beside kube-scheduler and the API server's limit.
    Burst,
    /// The memory that an array of a million indices adds to the operator.
    Array,
    /// How soon a user's first job starts behind 50,000 of another's.
    Newcomer,
    /// The command line and the dashboard, with few jobs and with 10,000 on 1,000 nodes.
    Commands,
    /// Waits on mixed memory, beside other ways to choose nodes. Needs --logs.
    Memory,
    /// The racks that jobs span, beside first-fit. Needs --logs.
    Topology,
    /// How soon slow nodes are avoided, and how many sound ones are. Needs --logs.
    SlowNodes,
    /// Waits behind a routing queue, beside routing to the first match. Needs --logs.
    Routing,
    /// The usage of accounts with shares of 1, 2 and 3. Needs --logs.
    FairShare,
}

pub async fn run(only: Option<Benchmark>, logs: Option<&Path>) -> Result<()> {
    ensure!(!cfg!(debug_assertions), "this build is not optimised: run `cargo bench-lab`");
    let wanted = |benchmark| only.is_none_or(|only| only == benchmark);
    if wanted(Benchmark::Promises) {
        promises::time()?;
    }
    type Replay = fn(&Path) -> Result<()>;
    let replays: [(_, Replay); 5] = [
        (Benchmark::Memory, memory::compare),
        (Benchmark::Topology, topology::compare),
        (Benchmark::SlowNodes, slow_nodes::measure),
        (Benchmark::Routing, sharing::routing),
        (Benchmark::FairShare, sharing::fair_share),
    ];
    for (benchmark, replay) in replays {
        if only == Some(benchmark) || (only.is_none() && logs.is_some()) {
            let logs = logs.context("give the folder of the workload logs with --logs")?.to_owned();
            // On a thread that nothing waits for, so that Ctrl-C ends it.
            let (sender, done) = futures::channel::oneshot::channel();
            std::thread::spawn(move || sender.send(replay(&logs)));
            done.await??;
        }
    }
    let on_clusters = [
        Benchmark::Placement,
        Benchmark::FirstOutput,
        Benchmark::Queue,
        Benchmark::Burst,
        Benchmark::Array,
        Benchmark::Newcomer,
        Benchmark::Commands,
    ];
    if on_clusters.into_iter().any(wanted) {
        progress("Building Berth");
        Program::Berth.build().await?;
        Program::Agent.build().await?;
    }
    if wanted(Benchmark::Placement) {
        latency::placement().await?;
    }
    if wanted(Benchmark::FirstOutput) {
        latency::first_output().await?;
    }
    if wanted(Benchmark::Queue) {
        queue::time().await?;
    }
    if wanted(Benchmark::Burst) {
        burst::race().await?;
    }
    if wanted(Benchmark::Array) {
        floods::array_memory().await?;
    }
    if wanted(Benchmark::Newcomer) {
        floods::newcomer().await?;
    }
    if wanted(Benchmark::Commands) {
        commands::time().await?;
    }
    Ok(())
}

/// A control plane with nodes of 64 cores that no kubelet serves, so that only placing is timed.
async fn idle_cluster(nodes: u32) -> Result<ControlPlane> {
    let plane = ControlPlane::start().await?;
    let node = |number| SimulatedNode::new(format!("n{number}")).allocatable("cpu", 64);
    SimulatedNodes::start(&plane, (0..nodes).map(node)).await?;
    Ok(plane)
}

async fn install_berth(plane: &ControlPlane) -> Result<Operator> {
    plane.install_chart(&[]).await?;
    let operator = plane.start_operator(&[]).await?;
    plane.kubectl().args(["wait", "queue/default", "--for=create"]).run().await?;
    Ok(operator)
}

/// Submits through the operator's kind of connection, so that the benchmark is not the bottleneck.
async fn submitter<K: Resource<DynamicType = ()>>(
    plane: &ControlPlane,
) -> Result<Api<DynamicObject>> {
    let client = berth_controller::connect(kubeconfig::read(plane.kubeconfig()).await?)?;
    Ok(Api::default_namespaced_with(client, &ApiResource::erase::<K>(&())))
}

/// Each has a command of its own, as in a parameter sweep.
fn hpc_job(name: &str, tasks: u32) -> Value {
    json!({
        "apiVersion": "berth.dev/v1alpha1",
        "kind": "HpcJob",
        "metadata": {"name": name},
        "spec": {"image": BUSYBOX_IMAGE, "tasks": tasks, "command": ["echo", name]},
    })
}

/// Watches from now on, for the time at which `count` more pods have a node.
async fn time_placed(client: Client, count: usize) -> Result<JoinHandle<Result<Instant>>> {
    let pods = Api::<Pod>::default_namespaced(client);
    let mut events = watcher(pods, watcher::Config::default()).default_backoff().boxed();
    let mut placed = HashSet::new();
    while let Some(event) = events.try_next().await? {
        match event {
            watcher::Event::InitApply(pod) => drop(placed.insert(pod.name_any())),
            watcher::Event::InitDone => break,
            _ => {}
        }
    }
    let total = placed.len() + count;
    Ok(tokio::spawn(async move {
        // The server drops a watcher that falls behind, and the stream then resumes by itself.
        let mut pods = events.applied_objects().filter_map(async |pod| pod.ok()).boxed();
        while placed.len() < total {
            let pod = pods.next().await.context("the watch ended")?;
            placed.extend(pod.spec.and_then(|spec| spec.node_name).and(pod.metadata.name));
        }
        Ok(Instant::now())
    }))
}

/// The median of some samples, with their range.
fn summary(mut samples: Vec<f64>, decimals: usize) -> impl Display {
    samples.sort_by(f64::total_cmp);
    let [low, median, high] = [0, samples.len() / 2, samples.len() - 1].map(|at| samples[at]);
    format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
}
