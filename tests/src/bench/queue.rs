//! The whole operator, promising a start to every job of a long queue on a full cluster.

use std::collections::HashSet;
use std::time::Instant;

use anyhow::{Context, Result};
use berth_crds::HpcJob;
use futures::StreamExt;
use kube::api::{DynamicObject, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};

use super::{concurrently, hpc_job, idle_cluster, install_berth, submitter, time_placed};
use crate::{Run, progress};

const NODES: u32 = 1000;
const JOBS: u32 = 2000;

pub async fn time() -> Result<()> {
    progress(format_args!("Timing promises to {JOBS} jobs on {NODES} full nodes"));
    let plane = idle_cluster(NODES).await?;
    let _operator = install_berth(&plane).await?;
    let every_job = r#"--patch={"spec": {"reserveAfter": "0s"}}"#;
    plane.kubectl().args(["patch", "queue/default", "--type=merge", every_job]).run().await?;
    let api = submitter::<HpcJob>(&plane).await?;
    let submit = async |number: u32, nodes: u32| {
        let mut job = hpc_job(&format!("job-{number}"), nodes * 64);
        job["spec"]["launch"] = "MPI".into();
        job["spec"]["walltime"] =
            format!("{}m", fastrand::Rng::with_seed(number.into()).u32(60..1440)).into();
        let job: DynamicObject = serde_json::from_value(job)?;
        anyhow::Ok(api.create(&PostParams::default(), &job).await.map(drop)?)
    };

    let full = time_placed(plane.client(), NODES as usize).await?;
    for number in 0..NODES / 10 {
        submit(JOBS + number, 10).await?;
    }
    full.await??;

    let start = Instant::now();
    let submitted = async {
        concurrently(0..JOBS, |number| submit(number, 1 << (number % 7))).await?;
        Ok(start.elapsed())
    };
    let (submitted, ()) = tokio::try_join!(submitted, all_answered(Api::all(plane.client())))?;
    println!("\n| {JOBS} jobs on {NODES} full nodes | Seconds |\n|---|---|");
    println!("| All submitted | {:.1} |", submitted.as_secs_f64());
    println!("| All show a promise and an estimate | {:.1} |", start.elapsed().as_secs_f64());
    Ok(())
}

async fn all_answered(api: Api<HpcJob>) -> Result<()> {
    let jobs = watcher(api, watcher::Config::default()).default_backoff().applied_objects();
    let mut jobs = jobs.filter_map(async |job| job.ok()).boxed();
    let mut answered = HashSet::new();
    while answered.len() < JOBS as usize {
        let job = jobs.next().await.context("the watch ended")?;
        let status = job
            .status
            .as_ref()
            .filter(|it| it.reservation.is_some() && it.estimated_start.is_some());
        answered.extend(status.map(|_| job.name_any()));
    }
    Ok(())
}
