//! The real kube-scheduler, with Berth as its extender.

use anyhow::Result;
use berth_lab::SimulatedNode;

use super::{Site, http, plain_nodes};
use crate::jobs::{assert_mentions, nodes};

async fn ordinary(site: &Site, name: &str, requests: &str, spec: &str) -> Result<()> {
    let container = format!("{{name: app, image: app, resources: {{requests: {{{requests}}}}}}}");
    site.apply("v1", "Pod", name, &format!("spec: {{containers: [{container}], {spec}}}")).await
}

#[tokio::test]
async fn ordinary_pods_keep_off_exclusive_and_promised_nodes() -> Result<()> {
    let site = Site::with(plain_nodes(2), &["--extender"]).await?;
    let _scheduler = site.plane.start_advised_scheduler(&site.operator)?;
    site.set_up("Queue", "default", "reserveAfter: 0s").await?;
    let whole = site.run("whole", "walltime: 1h, placement: {exclusive: true}").await?;
    assert_eq!(nodes(&whole), ["n1"]);
    site.promise("wide", "tasks: 8, walltime: 1h").await?;

    ordinary(&site, "service", "cpu: 1", "").await?;
    site.unscheduled("service", "1 node is held by an exclusive batch job").await?;
    site.unscheduled("service", "1 node is promised to a batch job").await?;
    ordinary(&site, "brief", "cpu: 1", "activeDeadlineSeconds: 600").await?;
    assert_eq!(site.bound("brief").await?, "n2");
    ordinary(
        &site,
        "vital",
        "cpu: 1",
        "priorityClassName: system-node-critical, nodeSelector: {kubernetes.io/hostname: n1}",
    )
    .await?;
    assert_eq!(site.bound("vital").await?, "n1");

    site.delete("wide").await?;
    site.finish_all(&whole, 0).await?;
    site.bound("service").await?;

    site.kill_operator().await?;
    ordinary(&site, "unadvised", "cpu: 1", "").await?;
    site.bound("unadvised").await.map(drop)
}

#[tokio::test]
async fn ordinary_pods_follow_the_memory_weighting() -> Result<()> {
    let large = SimulatedNode::new("large").allocatable("memory", "128Gi");
    let site = Site::with([large, SimulatedNode::new("small")], &["--extender"]).await?;
    let _scheduler = site.plane.start_advised_scheduler(&site.operator)?;
    site.run("first", "resources: {cpu: 100m}").await?;
    for (name, memory, node) in
        [("a", "2Gi", "small"), ("b", "2Gi", "small"), ("c", "10Gi", "large")]
    {
        ordinary(&site, name, &format!("cpu: 1, memory: {memory}"), "").await?;
        assert_eq!(site.bound(name).await?, node);
    }
    Ok(())
}

#[tokio::test]
async fn the_extender_is_off_unless_asked_for() -> Result<()> {
    let site = Site::new(0).await?;
    assert_mentions(&http(site.operator.address(), "POST /extender/filter", "berth").await?, "404");
    Ok(())
}
