//! How long nothing is placed after the leader's node is lost.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use tokio::time::sleep;

use super::{hpc_job, summary, time_placed};
use crate::{Cluster, Run, progress};

const RUNS: usize = 5;

pub async fn time() -> Result<()> {
    progress("Timing failovers on real kubelets");
    let mut cluster = Cluster::start(2).await?;
    cluster.install_berth(&["--set=replicas=2"]).await?;
    let mut seconds = Vec::new();
    for run in 0..RUNS {
        // So that each loss falls at another point between two renewals.
        sleep(Duration::from_millis(5000 + 370 * run as u64)).await;
        let (node, name) = (cluster.leaders_node().await?, format!("job-{run}"));
        let mut job = hpc_job(&name, 1);
        job["spec"]["placement"]["exclude"] = node.clone().into();
        let placed = time_placed(cluster.client(), 1).await?;
        let lost = Instant::now();
        cluster.cut_off(&node).await?;
        cluster.apply(&job.to_string()).await?;
        seconds.push((placed.await?? - lost).as_secs_f64());
        cluster.reconnect(&node).await?;
        cluster.kubectl().args(["delete", "hpcjob", &name, "--cascade=foreground"]).run().await?;
    }
    println!("\n| Failover, {RUNS} runs | Seconds |\n|---|---|");
    println!(
        "| From the loss of the leader's node until a new job is placed | {} |",
        summary(seconds.clone(), 1)
    );
    ensure!(seconds.iter().all(|&it| it < 20.0), "a failover took 20 s or more");
    Ok(())
}
