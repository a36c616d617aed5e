//! Nodes on which like jobs take several times as long.

use std::time::Duration;

use anyhow::Result;
use berth_crds::{Phase, Reason, node_class::SuspectState};
use berth_lab::{Run, repository, wait_for};
use kube::api::ListParams;

use super::{LEASE, Site, plain_nodes};
use crate::{
    jobs::{Jobs, assert_mentions, node, nodes},
    terminal::Terminal,
};

/// Six nodes that hold one job each. It takes a second, but five on those that are slow.
async fn site_with_slow(slow: &[&str]) -> Result<Site> {
    let site = Site::with(plain_nodes(6).map(|it| it.allocatable("cpu", 1)), &[LEASE]).await?;
    site.nodes.finish_pods_after(Duration::from_secs(1));
    slow.iter().for_each(|node| site.nodes.slow_down(node, 5));
    Ok(site)
}

async fn sweep(jobs: &Jobs, name: &str) -> Result<()> {
    for number in 0..70 {
        jobs.submit(&format!("{name}-{number}"), "command: [work]").await?;
    }
    all_end(jobs).await
}

async fn all_end(jobs: &Jobs) -> Result<()> {
    wait_for("all jobs to end", || async {
        let all = jobs.jobs.list(&ListParams::default()).await?;
        Ok(all
            .iter()
            .all(|job| job.status.as_ref().is_some_and(|it| it.phase.is_final()))
            .then_some(()))
    })
    .await
}

async fn tenant(site: &Site, namespace: &str) -> Result<Jobs> {
    site.kubectl(&format!("create namespace {namespace}")).await?;
    site.kubectl(&format!("create serviceaccount default --namespace {namespace}")).await.ok();
    Ok(Jobs::new(&site.plane, namespace))
}

/// Where a job goes that would take the first node, all else being equal.
async fn first_choice(jobs: &Jobs, name: &str) -> Result<String> {
    jobs.submit(name, "").await?;
    Ok(jobs.reaches(name, Phase::Succeeded).await?.nodes.unwrap_or_default())
}

#[tokio::test]
async fn one_users_evidence_steers_that_user_survives_a_restart_and_can_be_cleared() -> Result<()> {
    let mut site = site_with_slow(&["n1", "n2"]).await?;
    site.define("NodeClass", "all", "").await?;
    sweep(&site, "sweep").await?;
    let pods = site.pods.list(&ListParams::default()).await?.items;
    assert!(pods.iter().filter(|pod| node(pod) == "n1").count() <= 5);

    let status = site.class("all", |it| it.suspects.len() == 2).await?;
    assert_eq!(status.suspect_nodes.as_deref(), Some("n[1-2]"));
    assert_eq!(status.suspects[0].state, SuspectState::AvoidedByWitnesses);
    assert_mentions(&status.suspects[0].message, "5.0 times as long");
    site.events_until("n1", "SlowNode").await?;
    site.events_until("all", "SlowNode").await?;
    assert_eq!(
        site.kubectl("get node n1 --output=jsonpath={.spec.taints}{.spec.unschedulable}").await?,
        ""
    );

    site.kubectl("delete hpcjobs --all --wait=false").await?;
    site.kill_operator().await?;
    site.start_operator().await?;
    assert_eq!(first_choice(&site, "own").await?, "n3");
    assert_eq!(first_choice(&tenant(&site, "other").await?, "others").await?, "n1");
    assert_eq!(nodes(&site.run("pinned", "placement: {include: n2}").await?), ["n2"]);

    site.kubectl("annotate node n1 berth.dev/cleared=yes").await?;
    site.events_until("n1", "InvalidAnnotation").await?;
    let admin = Terminal::of_admin(&site.plane).await?;
    assert_mentions(&admin.run("berth nodes -o wide").await?, "n1 Idle,Suspect");
    assert_eq!(admin.run("berth nodes clear n1").await?, "n1 cleared");
    site.events_until("n1", "SlowNodeCleared").await?;
    assert_eq!(first_choice(&site, "after").await?, "n1");
    Ok(())
}

#[tokio::test]
async fn two_users_evidence_steers_everyone_and_needs_no_class() -> Result<()> {
    let site = site_with_slow(&["n1"]).await?;
    sweep(&site, "first").await?;
    sweep(&tenant(&site, "second").await?, "second").await?;
    let third = tenant(&site, "third").await?;
    assert_eq!(first_choice(&third, "job").await?, "n2");

    site.define("NodeClass", "all", "slowNodes: {detect: false}").await?;
    site.class("all", |_| true).await?;
    assert_eq!(first_choice(&third, "unwatched").await?, "n1");
    Ok(())
}

#[tokio::test]
async fn a_node_that_has_recovered_returns_by_probation() -> Result<()> {
    let site = site_with_slow(&["n1"]).await?;
    site.define("NodeClass", "all", "slowNodes: {probationAfter: 8s}").await?;
    sweep(&site, "sweep").await?;
    site.class("all", |it| {
        it.suspects.first().is_some_and(|it| it.state == SuspectState::Probation)
    })
    .await?;

    site.nodes.slow_down("n1", 1);
    site.submit("again", "command: [work]").await?;
    assert_eq!(site.reaches("again", Phase::Succeeded).await?.nodes.as_deref(), Some("n1"));
    site.class("all", |it| it.suspects.is_empty()).await.map(drop)
}

#[tokio::test]
async fn the_examples_victims_run_again_elsewhere_and_others_are_told_why_they_failed() -> Result<()>
{
    let site = site_with_slow(&[]).await?;
    site.nodes.slow_down("n1", 1000);
    let chart = repository().join("examples/slow-node");
    let jobs = site.plane.helm().arg("template").arg(chart).arg("--set=jobs=80").run().await?;
    site.plane.apply(&jobs.replace("walltime: 45s", "walltime: 6s")).await?;
    all_end(&site).await?;

    let all = site.jobs.jobs.list(&ListParams::default()).await?;
    let statuses: Vec<_> = all.iter().filter_map(|job| job.status.as_ref()).collect();
    assert!(statuses.iter().all(|status| status.phase == Phase::Succeeded));
    let victims = statuses.iter().filter(|status| status.avoided_nodes == ["n1"]).count();
    assert!((1..=5).contains(&victims), "{victims}");

    let mut unwilling = all.items[0].spec.clone();
    (unwilling.requeue_on, unwilling.placement) = (None, serde_saphyr::from_str("include: n1")?);
    site.jobs
        .jobs
        .create(&Default::default(), &berth_crds::HpcJob::new("unwilling", unwilling))
        .await?;
    let status = site.reaches("unwilling", Phase::Failed).await?;
    assert_eq!(status.reason, Some(Reason::Walltime));
    assert_mentions(&status.message, "like jobs finish well within it on other nodes");
    Ok(())
}
