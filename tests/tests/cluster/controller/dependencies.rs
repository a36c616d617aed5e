//! `spec.after`.

use anyhow::Result;
use berth_crds::{Phase, Reason};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::assert_mentions;

#[tokio::test]
async fn each_outcome_releases_its_followers_and_dooms_the_rest() -> Result<()> {
    let site = Site::new(1).await?;
    for outcome in ["Started", "Succeeded", "Failed", "Finished"] {
        let spec = format!("after: [{{job: first, outcome: {outcome}}}]");
        let message = site.held(&outcome.to_lowercase(), &spec, Reason::Dependency).await?;
        assert_mentions(&message, "There is no such job yet.");
    }
    site.held("grandchild", "after: [{job: succeeded}]", Reason::Dependency).await?;
    let first = site.run("first", "").await?;
    site.running("started", 1).await?;
    site.finish_all(&first, 1).await?;
    site.running("failed", 1).await?;
    assert!(site.reaches("finished", Phase::Running).await?.resumed_at.is_some());
    assert_mentions(
        &site.waits("succeeded", Reason::DependencyFailed).await?.message,
        "it ended as Failed",
    );
    assert_mentions(
        &site.waits("grandchild", Reason::DependencyFailed).await?.message,
        "its own dependencies",
    );

    site.delete("first").await?;
    site.has_pods("first", 0).await?;
    site.finish_all(&site.run("first", "").await?, 0).await?;
    site.running("succeeded", 1).await.map(drop)
}

#[tokio::test]
async fn a_cycle_is_reported_and_holds_nothing() -> Result<()> {
    let site = Site::new(1).await?;
    site.set_up("Queue", "default", "reserveAfter: 0s").await?;
    for (job, other) in [("a", "b"), ("b", "a"), ("vain", "vain")] {
        site.submit(job, &format!("tasks: 4, after: [{{job: {other}}}]")).await?;
    }
    for job in ["a", "b", "vain"] {
        assert_mentions(&site.waits(job, Reason::DependencyFailed).await?.message, "cycle");
    }
    site.finish_all(&site.run("free", "tasks: 4").await?, 0).await?;
    site.edit("a", "after: null").await?;
    site.running("a", 1).await?;
    site.waits("b", Reason::Dependency).await.map(drop)
}

#[tokio::test]
async fn a_met_dependency_outlasts_its_job_and_the_operator() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.held("last", "after: [{job: first}, {job: second}], suspend: true", Reason::Suspended)
        .await?;
    site.finish_all(&site.run("first", "").await?, 0).await?;
    site.reaches("first", Phase::Succeeded).await?;
    site.delete("first").await?;
    site.held("late", "after: [{job: first}]", Reason::Dependency).await?;
    site.until("last", |it| it.met_dependencies.len() == 1).await?;

    site.kill_operator().await?;
    site.start_operator().await?;
    site.edit("last", "suspend: false").await?;
    site.finish_all(&site.run("second", "").await?, 0).await?;
    site.running("last", 1).await.map(drop)
}

#[tokio::test]
async fn in_the_example_each_index_follows_its_own() -> Result<()> {
    let site = Site::new(2).await?;
    site.plane.apply(include_str!("../../../../examples/pipeline.yaml")).await?;
    site.waits("solve", Reason::Dependency).await?;
    site.edit("solve", "retries: 0").await?;
    site.finish_all(&site.running("mesh", 1).await?, 0).await?;
    let [one, two] = site.indices("solve", [1, 2]).await?;
    site.finish_all(&two, 0).await?;
    site.indices("plot", [2]).await?;

    site.finish_all(&one, 1).await?;
    site.finish_all(&site.indices("solve", [3, 4]).await?.concat(), 0).await?;
    site.finish_all(&site.indices("plot", [2, 3, 4]).await?.concat(), 0).await?;
    let is_over =
        |it: &berth_crds::HpcJobStatus| it.array.as_ref().is_some_and(|it| it.succeeded == 3);
    let status =
        site.until("plot", |it| it.reason == Some(Reason::DependencyFailed) && is_over(it)).await?;
    assert_mentions(&status.message, "they ended otherwise: 1.");
    site.edit("plot", "after: null").await?;
    site.indices("plot", [1]).await.map(drop)
}
