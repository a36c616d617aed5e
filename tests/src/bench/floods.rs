//! One user's great many jobs: what they cost the operator, and what they cost a newcomer.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use berth_crds::HpcJob;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, PostParams};
use serde_json::json;
use tokio::time::sleep;

use super::{concurrently, hpc_job, idle_cluster, install_berth, submitter, time_placed};
use crate::{ControlPlane, SimulatedNode, SimulatedNodes, progress, wait_for};

const FLOOD: u32 = 50_000;

/// Long enough for the operator to have done all that it will.
const SETTLE: Duration = Duration::from_secs(5);

pub async fn array_memory() -> Result<()> {
    progress("Weighing an array of 1,000,000 indices");
    println!("\n| Indices that start | Operator's MiB before | After | Added |\n|---|---|---|---|");
    for nodes in [1, 4, 16] {
        let plane = idle_cluster(nodes).await?;
        let operator = install_berth(&plane).await?;
        plane.apply(&hpc_job("first", 1).to_string()).await?;
        sleep(SETTLE).await;
        let (before, starting) = (operator.mebibytes()?, nodes as usize * 64 - 1);

        let placed = time_placed(plane.client(), starting).await?;
        let mut array = hpc_job("array", 1);
        array["spec"]["array"] = json!({"indices": "1-1000000"});
        plane.apply(&array.to_string()).await?;
        placed.await??;
        sleep(SETTLE).await;
        let after = operator.mebibytes()?;
        println!("| {starting} | {before:.1} | {after:.1} | {:.1} |", after - before);
    }
    Ok(())
}

pub async fn newcomer() -> Result<()> {
    progress(format_args!("Queueing {FLOOD} jobs ahead of a newcomer"));
    let plane = ControlPlane::start().await?;
    let nodes =
        SimulatedNodes::start(&plane, [SimulatedNode::new("n").allocatable("cpu", 64)]).await?;
    let operator = install_berth(&plane).await?;
    let job = |name: &str, walltime: &str| {
        let mut job = hpc_job(name, 1);
        job["spec"]["walltime"] = walltime.into();
        job
    };
    let api = submitter::<HpcJob>(&plane).await?;
    let submit = async |number| {
        let job = serde_json::from_value(job(&format!("job-{number}"), "1h"))?;
        anyhow::Ok(api.create(&PostParams::default(), &job).await.map(drop)?)
    };
    concurrently(0..FLOOD, submit).await?;

    // Its walltime alone would put it last.
    let mut first = job("first", "2d");
    first["metadata"]["namespace"] = "newcomer".into();
    plane.create_namespace("newcomer").await?;
    plane.apply(&first.to_string()).await?;
    sleep(SETTLE).await;

    let pods = async |namespace| {
        Api::<Pod>::namespaced(plane.client(), namespace).list(&ListParams::default()).await
    };
    let running = pods("default").await?.items;
    let start = Instant::now();
    nodes.finish(running.first().context("no job runs")?, 0).await?;
    wait_for("the newcomer's pod", || async { Ok(pods("newcomer").await?.items.pop()) }).await?;
    let took = start.elapsed();
    ensure!(pods("default").await?.items.len() == running.len(), "another job took a slot");
    println!("\n| Behind {FLOOD} jobs | |\n|---|---|");
    println!(
        "| Milliseconds from the first free core to the newcomer's pod | {} |",
        took.as_millis()
    );
    println!("| The operator's MiB | {:.0} |", operator.mebibytes()?);
    Ok(())
}
