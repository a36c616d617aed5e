//! Benchmarks. Each prints a Markdown table.

mod burst;
mod churn;
mod commands;
mod contestant;
mod extender;
mod failover;
mod floods;
mod latency;
mod memory;
mod meter;
mod output;
mod placings;
mod planner;
mod promises;
mod queue;
mod replays;
mod scale;
mod sharing;
mod slow_nodes;
mod topology;

use std::fmt::Display;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject};
use kube::{Api, Resource};
use serde_json::{Value, json};

use self::{contestant::Kueue, placings::time_placed};
use crate::control_plane::kubeconfig;
use crate::{
    BUSYBOX_IMAGE, ControlPlane, Operator, Program, Run, SimulatedNode, SimulatedNodes, progress,
};

/// Of each node.
const CORES: u32 = 64;

/// Submissions, and a stand-in kubelet's writes.
const IN_FLIGHT: usize = 32;

#[derive(clap::Args)]
pub struct Options {
    /// Left out: all.
    #[arg(value_enum)]
    only: Vec<Benchmark>,
    /// The folder of the workload logs that some benchmarks replay.
    #[arg(long, value_name = "FOLDER")]
    logs: Option<PathBuf>,
    #[command(flatten)]
    kueue: Option<Kueue>,
    /// Of each race, and of the planner's cases.
    #[arg(long, default_value_t = 3, value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    runs: usize,
    /// Of those, run only the rows whose "WORK: CONTESTANT" contains one of these.
    #[arg(long, value_name = "TEXT")]
    row: Vec<String>,
}

impl Options {
    fn wants(&self, row: &str) -> bool {
        self.row.is_empty() || self.row.iter().any(|part| row.contains(part))
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Benchmark {
    /// The planner alone, with 10,000 nodes and 100,000 jobs, and on its hard cases.
    Planner,
    /// The planner alone: a promise for every job of a long queue.
    Promises,
    /// From submission until a 4-task job's pods are placed.
    Placement,
    /// From `kubectl apply` until an MPI rank prints, on real kubelets. Needs root.
    FirstOutput,
    /// From the loss of the leader's node until a job is placed, on real kubelets. Needs root.
    Failover,
    /// A program's output through the agent, beside a pipe and `tee`.
    Output,
    /// From submission until every job of a long queue shows a promise and an estimate.
    Queue,
    /// Pods placed per second on 1,000 nodes, beside kube-scheduler, Kueue and the API server's limit.
    Burst,
    /// A full cluster with 10,000 waiting jobs: idling, refilling a node, and jobs finished per second.
    Churn,
    /// The operator's memory and a successor's start, with 5,000 nodes and 50,000 pods.
    Scale,
    /// kube-scheduler's speed with the extender and without.
    Extender,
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

pub async fn run(options: &Options) -> Result<()> {
    let (only, logs) = (&options.only, options.logs.as_deref());
    ensure!(!cfg!(debug_assertions), "this build is not optimised: run `cargo bench-lab`");
    let wanted = |benchmark| only.is_empty() || only.contains(&benchmark);
    if wanted(Benchmark::Planner) {
        planner::time(options);
    }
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
        if only.contains(&benchmark) || (only.is_empty() && logs.is_some()) {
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
        Benchmark::Failover,
        Benchmark::Queue,
        Benchmark::Burst,
        Benchmark::Churn,
        Benchmark::Scale,
        Benchmark::Extender,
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
    if wanted(Benchmark::Failover) {
        failover::time().await?;
    }
    if wanted(Benchmark::Output) {
        output::time().await?;
    }
    if wanted(Benchmark::Queue) {
        queue::time().await?;
    }
    if wanted(Benchmark::Burst) {
        burst::race(options).await?;
    }
    if wanted(Benchmark::Churn) {
        churn::race(options).await?;
    }
    if wanted(Benchmark::Scale) {
        scale::measure(options).await?;
    }
    if wanted(Benchmark::Extender) {
        extender::time(options).await?;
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
    let node = |number| SimulatedNode::new(format!("n{number}")).allocatable("cpu", CORES);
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

async fn concurrently<F: Future<Output = Result<()>>>(
    numbers: Range<u32>,
    submit: impl FnMut(u32) -> F,
) -> Result<()> {
    stream::iter(numbers).map(Ok).try_for_each_concurrent(IN_FLIGHT, submit).await
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// The median of some samples, with their range.
fn summary(mut samples: Vec<f64>, decimals: usize) -> impl Display {
    samples.sort_by(f64::total_cmp);
    let [low, median, high] = [0, samples.len() / 2, samples.len() - 1].map(|at| samples[at]);
    format!("{median:.decimals$} ({low:.decimals$} to {high:.decimals$})")
}
