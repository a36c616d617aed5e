//! How long one job takes to start on an idle cluster.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use berth_crds::HpcJob;
use k8s_openapi::jiff::Timestamp;
use kube::api::{DynamicObject, PostParams};
use serde_json::Value;
use tokio::time::sleep;

use super::{hpc_job, idle_cluster, submitter, summary, time_placed};
use crate::demo::{Demo, JOB};
use crate::{Cluster, Run, progress};

const TASKS: u32 = 4;

/// No two are alike, so that none is spared its dry run.
fn unique_job(name: &str) -> Value {
    let mut job = hpc_job(name, TASKS);
    job["spec"]["image"] = name.into();
    job
}

pub async fn placement() -> Result<()> {
    const RUNS: usize = 21;
    progress("Timing the placement of 4-task jobs");
    let plane = idle_cluster(4).await?;
    let _operator = super::install_berth(&plane).await?;
    let jobs = submitter::<HpcJob>(&plane).await?;

    let (mut by_kubectl, mut by_api, mut kubectl_alone) = (Vec::new(), Vec::new(), Vec::new());
    let millis = |from: Instant, to: Instant| (to - from).as_secs_f64() * 1e3;
    for run in 0..RUNS {
        let placed = time_placed(plane.client(), TASKS as usize).await?;
        sleep(Duration::from_millis(300)).await;
        let start = Instant::now();
        plane.apply(&unique_job(&format!("kubectl-{run}")).to_string()).await?;
        kubectl_alone.push(millis(start, Instant::now()));
        by_kubectl.push(millis(start, placed.await??));

        let placed = time_placed(plane.client(), TASKS as usize).await?;
        let job: DynamicObject = serde_json::from_value(unique_job(&format!("api-{run}")))?;
        sleep(Duration::from_millis(300)).await;
        let start = Instant::now();
        jobs.create(&PostParams::default(), &job).await?;
        by_api.push(millis(start, placed.await??));
    }
    println!("\n| A 4-task job, {RUNS} runs | Milliseconds |\n|---|---|");
    println!("| Start of `kubectl apply` to all pods placed | {} |", summary(by_kubectl, 0));
    println!("| `kubectl apply` itself, start to exit | {} |", summary(kubectl_alone, 0));
    println!("| Start of the API request to all pods placed | {} |", summary(by_api, 0));
    Ok(())
}

pub async fn first_output() -> Result<()> {
    const RUNS: usize = 5;
    const GANGS: [u8; 4] = [1, 2, 4, 8];
    progress("Timing the demo's job on real kubelets");
    let demo = Demo::on(Cluster::start(GANGS[GANGS.len() - 1]).await?).await?;
    let kubectl = async |words: String| demo.plane().kubectl().args(words.split(' ')).run().await;
    let mut job: Value =
        serde_saphyr::from_str(include_str!("../../../examples/mpi-allreduce.yaml"))?;

    println!(
        "\n| Nodes, with 2 Open MPI ranks each | Seconds from `kubectl apply` to the first output |\n|---|---|"
    );
    for nodes in GANGS {
        job["spec"]["tasks"] = (2 * nodes).into();
        let mut seconds = Vec::new();
        for _ in 0..RUNS {
            let start = Timestamp::now();
            demo.plane().apply(&job.to_string()).await?;
            kubectl(format!("wait hpcjob/{JOB} --for=condition=Complete --timeout=2m")).await?;
            // The container runtime stamps each line, by this machine's clock.
            let log =
                kubectl(format!("logs -l berth.dev/job={JOB} --timestamps --tail=-1")).await?;
            let (stamp, _) = log
                .lines()
                .find_map(|line| line.split_once(" rank "))
                .context("no rank printed")?;
            seconds.push(stamp.parse::<Timestamp>()?.duration_since(start).as_secs_f64());
            kubectl(format!("delete hpcjob/{JOB} --cascade=foreground")).await?;
            sleep(Duration::from_secs(2)).await;
        }
        println!("| {nodes} | {} |", summary(seconds, 1));
    }
    Ok(())
}
