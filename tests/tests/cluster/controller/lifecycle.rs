//! The ends that a job brings on itself, or that its owner asks for.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use kube::ResourceExt;

use super::Site;
use crate::jobs::assert_mentions;

#[tokio::test]
async fn a_finished_member_is_not_a_lost_member() -> Result<()> {
    let site = Site::new(1).await?;
    let pods = site.run("job", "tasks: 4").await?;
    for pod in &pods[..3] {
        site.nodes.finish(pod, 0).await?;
    }
    assert_eq!(site.run("other", "tasks: 3").await?.len(), 3);

    // As a drain would, which must not have to wait for the last task.
    site.delete_pod(&pods[0]).await?;
    site.has_pods("job", 3).await?;

    site.nodes.finish(&pods[3], 0).await?;
    site.kubectl("wait hpcjob/job --for=condition=Complete").await?;
    let status = site.status("job").await?;
    assert_eq!((status.phase, status.attempts, status.exit_code), (Phase::Succeeded, 1, Some(0)));
    assert_eq!(site.released("job").await?.len(), 3);
    assert_eq!(site.events_until("job", "Succeeded").await?, ["Starting", "Running", "Succeeded"]);
    Ok(())
}

#[tokio::test]
async fn a_failed_task_stops_its_gang_which_runs_again_while_retries_last() -> Result<()> {
    let site = Site::new(1).await?;
    let first = site.run("job", "tasks: 2, retries: 1").await?;
    site.nodes.finish(&first[1], 3).await?;
    let second = site.running("job", 2).await?;
    site.nodes.finish(&second[0], 7).await?;

    site.kubectl("wait hpcjob/job --for=condition=Failed").await?;
    let status = site.status("job").await?;
    assert_eq!((status.reason, status.exit_code), (Some(Reason::Error), Some(7)));
    assert_eq!((status.failures, status.disruptions), (2, 0));
    assert_mentions(
        &status.message,
        &format!("{} on node n1 exited with code 7", second[0].name_any()),
    );

    let kept: Vec<_> = site.released("job").await?.iter().map(ResourceExt::name_any).collect();
    assert_eq!(kept, [&first[1], &second[0], &second[1]].map(ResourceExt::name_any));
    Ok(())
}

#[tokio::test]
async fn passing_the_walltime_fails_whatever_the_exit_code_and_is_not_retried() -> Result<()> {
    let site = Site::new(1).await?;
    let pods = site.run("job", "walltime: 6s, retries: 3").await?;
    site.nodes.freeze("n1");
    let stopping = site.until("job", |status| status.stopping_since.is_some()).await?;
    assert_eq!(stopping.phase, Phase::Running);
    assert!(stopping.stopping_since >= stopping.deadline);

    site.nodes.finish(&pods[0], 0).await?;
    let status = site.reaches("job", Phase::Failed).await?;
    assert_eq!(
        (status.reason, status.exit_code, status.attempts),
        (Some(Reason::Walltime), Some(0), 1)
    );
    assert_eq!(site.released("job").await?.len(), 1);
    Ok(())
}

#[tokio::test]
async fn suspending_frees_the_nodes_and_spends_no_budget() -> Result<()> {
    let site = Site::new(1).await?;
    site.held("job", "tasks: 4, suspend: true", Reason::Suspended).await?;
    site.edit("job", "suspend: false").await?;
    site.running("job", 1).await?;

    site.edit("job", "suspend: true").await?;
    let status = site.waits("job", Reason::Suspended).await?;
    assert_eq!((status.failures, status.disruptions, status.nodes), (0, 0, None));
    site.has_pods("job", 0).await?;

    site.edit("job", "tasks: 2, suspend: false").await?;
    assert_eq!(site.running("job", 2).await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn cancelling_is_final_and_keeps_the_pods() -> Result<()> {
    let site = Site::new(1).await?;
    site.run("running", "tasks: 4").await?;
    site.held("waiting", "", Reason::Resources).await?;
    for job in ["waiting", "running"] {
        site.edit(job, "cancel: true").await?;
        site.reaches(job, Phase::Cancelled).await?;
        site.edit(job, "cancel: false").await?;
    }
    assert_eq!(site.run("later", "tasks: 4").await?.len(), 4);
    assert_eq!(site.reaches("waiting", Phase::Cancelled).await?.attempts, 0);
    assert_eq!(site.reaches("running", Phase::Cancelled).await?.exit_code, Some(143));
    assert_eq!(site.released("running").await?.len(), 4);
    Ok(())
}

#[tokio::test]
async fn deleting_a_job_removes_its_pods_and_its_name_can_be_used_again() -> Result<()> {
    let site = Site::new(1).await?;
    let old = site.run("job", "tasks: 4").await?;
    site.nodes.freeze("n1");
    site.delete("job").await?;
    site.submit("job", "").await?;
    site.waits("job", Reason::Resources).await?;

    site.nodes.thaw("n1");
    site.running("job", 1).await?;
    assert_ne!(site.has_pods("job", 1).await?[0].name_any(), old[0].name_any());
    Ok(())
}
