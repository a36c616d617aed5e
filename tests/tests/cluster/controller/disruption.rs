//! Ends that the cluster brings on a job: guarantees 1, 2 and 6.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use kube::{ResourceExt, api::EvictParams};

use super::{Site, plain_nodes};
use crate::jobs::{assert_mentions, nodes};

const ON_TWO_NODES: &str =
    "tasks: 2, tasksPerNode: 1, template: {spec: {terminationGracePeriodSeconds: 1}}";

#[tokio::test]
async fn a_gang_that_loses_a_pod_is_requeued_until_its_own_budget_is_spent() -> Result<()> {
    let site = Site::with(plain_nodes(2), &["--max-disruptions=2"]).await?;
    let pods = site.run("job", ON_TWO_NODES).await?;
    site.delete_pod(&pods[1]).await?;

    let pods = site.running("job", 2).await?;
    site.has_pods("job", 2).await?;
    site.pods.evict(&pods[0].name_any(), &EvictParams::default()).await?;

    let pods = site.running("job", 3).await?;
    site.delete_pod(&pods[0]).await?;
    let status = site.reaches("job", Phase::Failed).await?;
    assert_eq!(
        (status.reason, status.failures, status.exit_code),
        (Some(Reason::PodLost), 0, None)
    );
    assert_mentions(&status.message, "Gave up after 3 disruptions");
    assert_eq!(
        site.events_until("job", "Failed").await?[..4],
        ["Starting", "Running", "PodLost", "Requeued"]
    );
    Ok(())
}

#[tokio::test]
async fn a_kubelets_rejection_moves_the_whole_gang_and_spends_no_retry() -> Result<()> {
    let site = Site::new(3).await?;
    site.nodes.freeze("n1");
    site.submit("job", ON_TWO_NODES).await?;
    site.nodes.reject(&site.has_pods("job", 2).await?[0], "OutOfcpu").await?;

    assert_eq!(nodes(&site.running("job", 2).await?), ["n2", "n3"]);
    let status = site.status("job").await?;
    assert_eq!((status.failures, status.disruptions), (0, 1));
    site.has_pods("job", 2).await.map(drop)
}

#[tokio::test]
async fn a_gang_that_does_not_start_gives_up_its_nodes() -> Result<()> {
    let site = Site::with(plain_nodes(2), &["--start-timeout=4s", "--max-disruptions=0"]).await?;
    site.nodes.freeze("n2");
    site.submit("stuck", &format!("{ON_TWO_NODES}, resources: {{cpu: 4}}")).await?;
    site.has_pods("stuck", 2).await?;

    assert_eq!(nodes(&site.run("next", "").await?), ["n1"]);
    let status = site.reaches("stuck", Phase::Failed).await?;
    assert_eq!(status.reason, Some(Reason::StartFailed));
    assert_mentions(&status.message, "on node n2 did not start in time");
    Ok(())
}

#[tokio::test]
async fn running_work_rides_out_a_short_outage_of_its_node_but_not_its_deletion() -> Result<()> {
    let site = Site::new(3).await?;
    site.run("job", ON_TWO_NODES).await?;
    site.nodes.set_ready("n1", false).await?;
    site.held("witness", "tasks: 12", Reason::NodesUnavailable).await?;
    site.nodes.set_ready("n1", true).await?;
    site.waits("witness", Reason::Resources).await?;
    assert_eq!(site.status("job").await?.stopping_since, None);

    site.nodes.freeze("n2");
    site.kubectl("delete node n2").await?;
    assert_eq!(nodes(&site.running("job", 2).await?), ["n1", "n3"]);
    assert!(site.events_until("job", "Running").await?.contains(&"NodeLost".into()));
    Ok(())
}

#[tokio::test]
async fn pods_on_a_cut_off_node_hold_it_until_they_are_gone() -> Result<()> {
    let site = Site::with(plain_nodes(2), &["--node-timeout=2s"]).await?;
    site.run("job", "tasks: 4").await?;
    site.nodes.freeze("n1");
    site.nodes.set_ready("n1", false).await?;
    assert_eq!(nodes(&site.running("job", 2).await?), ["n2"; 4]);

    site.nodes.set_ready("n1", true).await?;
    site.held("next", "", Reason::Resources).await?;
    site.nodes.thaw("n1");
    assert_eq!(nodes(&site.running("next", 1).await?), ["n1"]);
    site.has_pods("job", 4).await.map(drop)
}

#[tokio::test]
async fn an_mpi_failure_that_a_dead_node_caused_is_not_the_programs() -> Result<()> {
    let site = Site::with(plain_nodes(3), &["--node-timeout=2s"]).await?;
    let pods = site.run("job", "launch: MPI, tasks: 8, command: [mpirun, a]").await?;
    site.nodes.freeze("n2");
    site.nodes.finish(&pods[0], 1).await?;
    site.until("job", |status| status.reason == Some(Reason::Error)).await?;
    site.nodes.set_ready("n2", false).await?;

    assert_eq!(nodes(&site.running("job", 2).await?), ["n1", "n3"]);
    assert_eq!((site.status("job").await?.failures, site.secrets().await?.len()), (0, 1));
    Ok(())
}
