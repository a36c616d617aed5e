//! A large site: the operator's memory, and how soon a successor schedules again.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::contestant::{Contestant, Form, Work};
use super::meter::Reading;
use super::{Options, concurrently, idle_cluster, summary, time_placed};
use crate::{Signal, progress, wait_for};

const NODES: u32 = 5000;
const RUNNING: u32 = 5000;
const WAITING: u32 = 20_000;

/// Ten such pods leave a node four cores.
const JOB: Work = Work { tasks: 10, cores: 6, form: Form::Gang };

pub async fn measure(options: &Options) -> Result<()> {
    progress(format_args!("Filling {NODES} nodes, and queueing {WAITING} jobs"));
    let plane = idle_cluster(NODES).await?;
    let mut berth = Contestant::Berth.enter(&plane, NODES).await?;
    let full = time_placed(plane.client(), (RUNNING * JOB.tasks) as usize).await?;
    concurrently(0..RUNNING, |number| berth.submit(number, JOB)).await?;
    full.await??;
    progress("The nodes are full");
    concurrently(RUNNING..RUNNING + WAITING, |number| berth.submit(number, JOB)).await?;
    let first = Reading::when_quiet(&plane, &berth.processes()?, Duration::from_secs(5)).await?;

    let (mut seconds, mut mebibytes) = (Vec::new(), Vec::new());
    let mut placings = super::placings::Placings::from_now(plane.client()).await?;
    for run in 0..options.runs as u32 {
        let leader = berth.operator.take().context("it has an operator")?;
        leader.signal(Signal::TERM)?;
        leader.wait().await?;
        berth.submit(RUNNING + WAITING + run, Work { tasks: 1, cores: 1, ..JOB }).await?;

        let successor = berth.operator.insert(plane.start_operator(&[]).await?);
        wait_for("the lease", || async { Ok(successor.log().contains("leading").then_some(())) })
            .await?;
        let leading = Instant::now();
        seconds.push((placings.next().await?.at - leading).as_secs_f64());
        let quiet =
            Reading::when_quiet(&plane, &berth.processes()?, Duration::from_secs(5)).await?;
        mebibytes.push(quiet.mebibytes);
    }
    println!(
        "\n| {NODES} nodes, {} pods, {WAITING} waiting jobs | |\n|---|---|",
        RUNNING * JOB.tasks
    );
    println!("| Peak MiB of the operator that placed them | {:.0} |", first.mebibytes);
    println!("| Peak MiB of a successor | {} |", summary(mebibytes, 0));
    println!("| Seconds from taking the lease to placing a pod | {} |", summary(seconds, 1));
    Ok(())
}
