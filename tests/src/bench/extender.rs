//! What the extender costs kube-scheduler.

use std::time::Instant;

use anyhow::Result;
use k8s_openapi::api::core::v1::Pod;
use kube::api::PostParams;
use serde_json::json;

use super::{Options, concurrently, idle_cluster, submitter, summary, time_placed};
use crate::{BUSYBOX_IMAGE, Run};

const PODS: u32 = 1000;

pub async fn time(options: &Options) -> Result<()> {
    println!("\n| Ordinary pods placed a second | Without the extender | With it |\n|---|---|---|");
    for nodes in [100, 1000] {
        let plane = idle_cluster(nodes).await?;
        plane.install_chart(&[]).await?;
        let operator = plane.start_operator(&["--extender"]).await?;
        plane.kubectl().args(["wait", "queue/default", "--for=create"]).run().await?;
        let api = submitter::<Pod>(&plane).await?;
        let submit = async |_| {
            let main = json!({"name": "main", "image": BUSYBOX_IMAGE, "resources": {"requests": {"cpu": "100m"}}});
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"generateName": "p-"}, "spec": {"containers": [main]}});
            anyhow::Ok(
                api.create(&PostParams::default(), &serde_json::from_value(pod)?)
                    .await
                    .map(drop)?,
            )
        };
        let mut rates = [Vec::new(), Vec::new()];
        for run in 0..2 * options.runs {
            let _scheduler = if run % 2 == 0 {
                plane.start_scheduler(&[])?
            } else {
                plane.start_advised_scheduler(&operator)?
            };
            let warm = time_placed(plane.client(), 1).await?;
            submit(0).await?;
            warm.await??;
            let (placed, start) =
                (time_placed(plane.client(), PODS as usize).await?, Instant::now());
            concurrently(0..PODS, submit).await?;
            rates[run % 2].push(f64::from(PODS) / (placed.await?? - start).as_secs_f64());
        }
        let [without, with] = rates.map(|rates| summary(rates, 0));
        println!("| {nodes} nodes | {without} | {with} |");
    }
    Ok(())
}
