//! The operator dying, freezing and being replaced: guarantee 5.

use std::{collections::BTreeSet, time::Duration};

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::{Operator, Signal, wait_for};
use k8s_openapi::jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};
use tokio::time::sleep;

use super::{LEASE, Site, plain_nodes};
use crate::jobs::nodes;

async fn logs(operator: &Operator, text: &str) -> Result<()> {
    wait_for(text, || async { Ok(operator.log().contains(text).then_some(())) }).await
}

#[tokio::test]
async fn what_happens_during_an_outage_is_not_lost() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    let done = site.run("done", "").await?;
    let evicted = site.run("evicted", "").await?;
    site.run("deleted", "").await?;
    // Simulated kubelets run no agent, and know only the deadline at the queue's maximum.
    // It is long enough for Kubernetes 1.33 to show that a pod ended before it was deleted.
    site.define("Queue", "brief", "perJob: {maxWalltime: 9s}").await?;
    site.run("overdue", "queue: brief").await?;
    site.kill_operator().await?;

    site.nodes.finish(&done[0], 0).await?;
    site.delete_pod(&evicted[0]).await?;
    site.delete("deleted").await?;
    site.submit("new", "").await?;
    site.kubectl("wait pods -l berth.dev/job=overdue --for=jsonpath={.status.phase}=Failed")
        .await?;
    site.delete_pod(&done[0]).await?;
    site.start_operator().await?;

    assert_eq!(site.reaches("done", Phase::Succeeded).await?.attempts, 1);
    assert_eq!(site.reaches("overdue", Phase::Failed).await?.reason, Some(Reason::Walltime));
    site.running("evicted", 2).await?;
    site.running("new", 1).await?;
    site.has_pods("deleted", 0).await?;
    site.has_pods("done", 0).await.map(drop)
}

#[tokio::test]
async fn a_successor_finishes_a_recorded_placement_and_keeps_others_off_it() -> Result<()> {
    let mut site = Site::with(plain_nodes(2), &[LEASE]).await?;
    site.held("witness", "tasks: 9", Reason::Unschedulable).await?;
    site.kill_operator().await?;
    site.submit("rival", "tasks: 4").await?;
    site.submit("placed", "tasks: 4").await?;
    site.record_start("placed", 4, None).await?;
    site.start_operator().await?;

    assert_eq!(nodes(&site.running("placed", 1).await?), ["n1"; 4]);
    assert_eq!(nodes(&site.running("rival", 1).await?), ["n2"; 4]);
    Ok(())
}

#[tokio::test]
async fn an_operator_outlasts_a_server_that_has_yet_to_read_its_roles() -> Result<()> {
    let site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.kill_operator().await?;
    site.kubectl("delete clusterrolebinding system:discovery").await?;
    let allow = async {
        sleep(Duration::from_secs(3)).await;
        let binding = "--clusterrole=system:discovery --group=system:authenticated";
        site.kubectl(&format!("create clusterrolebinding discovery {binding}")).await
    };
    let (operator, _) = tokio::try_join!(site.plane.start_operator(&[LEASE]), allow)?;
    site.run("job", "").await?;
    logs(&operator, "refuses the operator").await
}

#[tokio::test]
async fn a_recorded_placement_keeps_its_nodes_though_its_queue_is_gone() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.set_up("Queue", "other", "").await?;
    site.held("witness", "tasks: 9", Reason::Unschedulable).await?;
    site.kill_operator().await?;
    site.submit("rival", "tasks: 4, queue: other").await?;
    site.submit("placed", "tasks: 4").await?;
    site.record_start("placed", 4, None).await?;
    site.kubectl("delete queue.berth.dev default").await?;
    // So that it cannot be requeued before the queue is back.
    let statuses = "apiGroups: [berth.dev], resources: [hpcjobs/status], operations: [UPDATE]";
    site.refuse(statuses, "object.metadata.name == 'placed'").await?;
    site.start_operator().await?;

    site.waits("rival", Reason::Resources).await?;
    site.has_pods("rival", 0).await.map(drop)
}

#[tokio::test]
async fn a_placement_that_is_recorded_after_its_nodes_were_given_away_makes_no_pod() -> Result<()> {
    let site = Site::new(1).await?;
    let rival = site.run("rival", "tasks: 4").await?;
    site.held("late", "tasks: 4", Reason::Resources).await?;
    site.record_start("late", 4, None).await?;

    assert_eq!(site.waits("late", Reason::Resources).await?.attempts, 1);
    site.has_pods("late", 0).await?;
    site.finish_all(&rival, 0).await?;
    site.running("late", 2).await.map(drop)
}

#[tokio::test]
async fn kills_at_random_instants_lose_nothing_rerun_nothing_and_leak_nothing() -> Result<()> {
    const ROUNDS: usize = 8;
    let mut site = Site::with(plain_nodes(6), &[LEASE]).await?;
    site.nodes.finish_pods_after(Duration::from_secs(1));
    let mut random = fastrand::Rng::with_seed(5);
    let mut jobs = Vec::new();
    for round in 0..ROUNDS {
        logs(&site.operator, "leading").await?;
        for (kind, spec, pods) in [
            ("each", "tasks: 6", 6..=6),
            // Unlike the agent, a simulated first pod can succeed before the others exist.
            ("mpi", "tasks: 3, tasksPerNode: 1, launch: MPI, command: [a]", 1..=3),
        ] {
            jobs.push((format!("{kind}-{round}"), pods));
            site.submit(&format!("{kind}-{round}"), spec).await?;
        }
        sleep(Duration::from_millis(random.u64(0..150))).await;
        site.kill_operator().await?;
        site.start_operator().await?;
    }

    let mut accounted_for = 0;
    for (job, pods) in &jobs {
        let status = site.reaches(job, Phase::Succeeded).await?;
        // An MPI attempt that has keys but no pods yet is made afresh. Nothing of it has run.
        assert!(status.attempts == 1 || job.starts_with("mpi"), "{status:#?}");
        assert_eq!((status.failures, status.disruptions), (0, 0));
        let left = site.released(job).await?;
        let attempts: BTreeSet<_> =
            left.iter().map(|pod| &pod.labels()["berth.dev/attempt"]).collect();
        assert!(
            pods.contains(&left.len()) && attempts.len() == 1,
            "{job} left {} pods",
            left.len()
        );
        accounted_for += left.len();
    }
    assert_eq!(site.pods.list(&ListParams::default()).await?.items.len(), accounted_for);
    assert_eq!(site.secrets().await?, []);
    Ok(())
}

#[tokio::test]
async fn a_leader_that_was_frozen_steps_down_without_writing() -> Result<()> {
    let site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.run("before", "").await?;
    let standby = site.plane.start_operator(&[LEASE]).await?;
    site.operator.signal(Signal::STOP)?;
    site.run("during", "").await?;

    // With the new leader frozen too, only the old one could start this job.
    standby.signal(Signal::STOP)?;
    site.submit("after", "").await?;
    site.operator.signal(Signal::CONT)?;
    logs(&site.operator, "lost the lease").await?;
    site.running("after", 1).await?;
    let log = site.operator.log();
    assert!(log.find("job=\"after\" phase=Starting") > log.rfind("leading"), "{log}");
    Ok(())
}

#[tokio::test]
async fn a_leader_that_is_told_to_stop_hands_over_at_once() -> Result<()> {
    const ENDLESS_LEASE: &str = "--lease-duration=10m";
    let site = Site::with(plain_nodes(1), &[ENDLESS_LEASE]).await?;
    site.run("before", "").await?;
    site.operator.signal(Signal::TERM)?;
    assert!(site.operator.wait().await?.success());

    let _successor = site.plane.start_operator(&[ENDLESS_LEASE]).await?;
    site.run("after", "").await?;
    assert_eq!(site.running("before", 1).await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn a_job_that_expires_at_once_is_charged_and_frees_its_dependant_first() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    let pods = site.run("mesh", "ttlAfterFinished: 0s").await?;
    site.kill_operator().await?;
    site.finish_all(&pods, 0).await?;
    site.submit("solve", "after: [{job: mesh}]").await?;
    site.start_operator().await?;

    site.running("solve", 1).await?;
    site.has_pods("mesh", 0).await?;
    site.reports("account/default", |it: &serde_json::Value| it["ledger"]["attempts"] == 1)
        .await
        .map(drop)
}

#[tokio::test]
async fn a_success_that_is_heard_of_after_giving_up_still_counts() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    let pods = site.run("job", "walltime: 1h, requeueOn: {timeout: true}").await?;
    site.kill_operator().await?;
    site.finish_all(&pods, 0).await?;
    site.set_status(
        "hpcjob/job",
        &format!("reason: Checkpoint, stoppingSince: '{}'", Timestamp::now()),
    )
    .await?;
    site.start_operator().await?;
    assert_eq!(site.reaches("job", Phase::Succeeded).await?.attempts, 1);
    Ok(())
}
