//! Each command from its start to its exit, on a small cluster and on a large one that is full.

use std::time::{Duration, Instant};

use anyhow::Result;
use berth_crds::HpcJob;
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{DynamicObject, PostParams};

use super::{hpc_job, install_berth, submitter, summary};
use crate::{
    BUSYBOX_IMAGE, Browser, ControlPlane, Run, Running, SimulatedNode, SimulatedNodes, progress,
    wait_for_within,
};

const RUNS: usize = 5;

/// Nodes and jobs.
const SIZES: [(u32, u32); 2] = [(10, 100), (1000, 10_000)];

const COMMANDS: [&str; 13] = [
    "kubectl get hpcjobs",
    "berth jobs",
    "kubectl get hpcjobs -A",
    "berth jobs -A",
    "kubectl get hpcjobs -o json",
    "berth jobs -o json",
    "berth why LAST",
    "berth nodes",
    "berth queues",
    "berth usage",
    "berth doctor",
    "berth release LAST",
    "berth submit --hold --image IMAGE -- true",
];

pub async fn time() -> Result<()> {
    let mut columns = Vec::new();
    for (nodes, jobs) in SIZES {
        progress(format_args!("Timing commands with {jobs} jobs on {nodes} nodes"));
        columns.push(column(nodes, jobs).await?);
    }
    let [small, large] = SIZES.map(|(nodes, jobs)| format!("{jobs} jobs, {nodes} nodes"));
    println!("\n| Milliseconds | {small} | {large} |\n|---|---|---|");
    let names = COMMANDS.map(|it| format!("`{it}`")).into_iter();
    let names = names.chain(
        ["`berth dashboard`, until it listens", "Its page, until it is painted"].map(String::from),
    );
    for (at, name) in names.enumerate() {
        println!(
            "| {name} | {} | {} |",
            summary(columns[0][at].clone(), 0),
            summary(columns[1][at].clone(), 0)
        );
    }
    Ok(())
}

/// The samples of each command, and then those of the dashboard.
async fn column(nodes: u32, jobs: u32) -> Result<Vec<Vec<f64>>> {
    let plane = ControlPlane::start().await?;
    let node = |at| {
        SimulatedNode::new(format!("n{at}"))
            .allocatable("cpu", 64)
            .label("rack", &format!("r{}", at / 40))
    };
    let _nodes = SimulatedNodes::start(&plane, (0..nodes).map(node)).await?;
    let _operator = install_berth(&plane).await?;
    let last = fill(&plane, jobs).await?;

    let mut samples = vec![Vec::new(); COMMANDS.len() + 2];
    let milliseconds = |since: Instant| since.elapsed().as_secs_f64() * 1000.0;
    for _ in 0..RUNS {
        for (line, samples) in COMMANDS.iter().zip(&mut samples) {
            let line = line.replace("LAST", &last).replace("IMAGE", BUSYBOX_IMAGE);
            let mut command =
                if line.starts_with("berth") { plane.berth().await? } else { plane.kubectl() };
            let start = Instant::now();
            command.args(line.split(' ').skip(1)).run().await?;
            samples.push(milliseconds(start));
        }
    }
    let browser = Browser::start().await?;
    for _ in 0..RUNS {
        browser.goto("about:blank").await?;
        let start = Instant::now();
        let mut dashboard = Running::start(plane.berth().await?.arg("dashboard"))?;
        let address = dashboard.line_with("http://").await?;
        samples[COMMANDS.len()].push(milliseconds(start));

        let start = Instant::now();
        browser.goto(&address).await?;
        browser.execute_async(UNTIL_PAINTED, Vec::new()).await?;
        samples[COMMANDS.len() + 1].push(milliseconds(start));
    }
    Ok(samples)
}

/// The frame after the one that has the bars comes once they have been painted.
const UNTIL_PAINTED: &str = "const done = arguments[0];
    const look = () => requestAnimationFrame(document.querySelector('[data-kind=running]') ? done : look);
    requestAnimationFrame(look);";

/// Returns the job that is expected to start last, once every job has been answered.
async fn fill(plane: &ControlPlane, jobs: u32) -> Result<String> {
    let class = "{apiVersion: berth.dev/v1alpha1, kind: NodeClass, metadata: {name: all}, spec: {topology: [{name: rack, label: rack}]}}";
    plane.apply(&format!("---\n{class}")).await?;
    let api = submitter::<HpcJob>(plane).await?;
    let submit = async |number: u32| {
        let mut random = fastrand::Rng::with_seed(number.into());
        let mut job = hpc_job(&format!("job-{number}"), 8 << random.u32(0..6));
        job["spec"]["launch"] = "MPI".into();
        job["spec"]["walltime"] = format!("{}m", random.u32(60..1440)).into();
        let job: DynamicObject = serde_json::from_value(job)?;
        anyhow::Ok(api.create(&PostParams::default(), &job).await.map(drop)?)
    };
    stream::iter(0..jobs).map(Ok).try_for_each_concurrent(32, submit).await?;

    let listing = wait_for_within(
        Duration::from_mins(20),
        "every job to run or have an estimate",
        || async {
            tokio::time::sleep(Duration::from_secs(10)).await;
            let listing = plane.berth().await?.arg("jobs").run().await?;
            let is_settled =
                listing.lines().skip(1).all(|line| line.contains("Running") || line.contains('~'));
            Ok(is_settled.then_some(listing))
        },
    );
    let listing = listing.await?;
    progress(format_args!("{} of them run", listing.matches("Running").count()));
    Ok(listing.lines().last().and_then(|line| line.split(' ').next()).unwrap_or_default().into())
}
