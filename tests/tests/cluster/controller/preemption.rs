//! Preemption.

use std::time::Duration;

use anyhow::Result;
use berth_crds::{Phase, Reason};
use kube::ResourceExt;
use tokio::time::sleep;

use super::{LEASE, Site, plain_nodes};

async fn site(nodes: u32, preemptible: &str) -> Result<Site> {
    let site = Site::with(plain_nodes(nodes), &[LEASE]).await?;
    site.define("Queue", "urgent", "priority: 10").await?;
    site.set_up("Queue", "spare", preemptible).await?;
    Ok(site)
}

#[tokio::test]
async fn only_jobs_that_opted_in_and_lose_least_are_stopped_and_they_keep_their_age() -> Result<()>
{
    let site = site(3, "preemptible: {}").await?;
    site.run("safe", "tasks: 4").await?;
    site.run("old", "queue: spare, tasks: 4").await?;
    sleep(Duration::from_secs(2)).await;
    site.run("young", "queue: spare, tasks: 4").await?;
    site.held("later", "queue: spare, tasks: 4", Reason::Resources).await?;
    site.held("too-large", "queue: urgent, tasks: 12", Reason::Resources).await?;
    site.delete("too-large").await?;

    let urgent =
        site.run("urgent", "queue: urgent, tasks: 1, placement: {exclusive: true}").await?;
    let status = site
        .until("young", |it| it.preemptions == 1 && it.reason.is_some_and(Reason::is_queueing))
        .await?;
    assert_eq!((status.failures, status.disruptions, status.resumed_at), (0, 0, None));
    site.has_pods("young", 0).await?;
    site.finish_all(&urgent, 0).await?;
    site.running("young", 2).await?;
    for job in ["safe", "old"] {
        site.running(job, 1).await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_job_with_a_signal_gets_notice_that_outlasts_the_operator() -> Result<()> {
    let mut site = site(2, "preemptible: {maxNotice: 10m}").await?;
    let saving = "queue: spare, tasks: 4, script: a, signal: {before: 1h}";
    site.run("other", saving).await?;
    sleep(Duration::from_secs(1)).await;
    let pods = site.run("victim", saving).await?;
    let promise = site.promise("urgent", "queue: urgent, tasks: 4").await?;
    let status = site.until("victim", |it| it.preempted_at.is_some()).await?;
    let (deadline, told) = (status.deadline.unwrap().0, status.preempted_at.unwrap().0);
    assert!(
        (599..=600).contains(&deadline.duration_since(told).as_secs())
            && deadline < promise.start_by.0
    );
    let annotation = r"jsonpath={.metadata.annotations.berth\.dev/deadline}";
    site.kubectl(&format!(
        "wait pod/{} --for={annotation}={}",
        pods[3].name_any(),
        deadline.as_second()
    ))
    .await?;

    site.kill_operator().await?;
    site.start_operator().await?;
    // Having saved its work, it may well exit 0. The first to exit must not cut the others short.
    site.nodes.finish(&pods[0], 85).await?;
    site.held("witness", "tasks: 9", Reason::Unschedulable).await?;
    site.finish_all(&pods[1..], 0).await?;
    site.running("urgent", 1).await?;
    let status = site.reaches("victim", Phase::Pending).await?;
    assert_eq!((status.preemptions, status.failures), (1, 0));
    assert_eq!(site.status("other").await?.preempted_at, None);
    Ok(())
}

#[tokio::test]
async fn only_as_many_indices_of_an_array_go_as_must() -> Result<()> {
    let site = site(1, "preemptible: {}").await?;
    site.submit("sweep", "queue: spare, array: {indices: 1-4}").await?;
    site.indices("sweep", [1, 2, 3, 4]).await?;
    let urgent = site.run("urgent", "queue: urgent, tasks: 3").await?;
    site.until("sweep", |it| {
        it.array.as_ref().is_some_and(|it| (it.running, it.waiting) == (1, 3))
    })
    .await?;
    site.finish_all(&urgent, 0).await?;
    site.indices("sweep", [1, 2, 3, 4]).await.map(drop)
}
