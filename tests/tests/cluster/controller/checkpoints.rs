//! `requeueOn`. Real kubelets show that the signal arrives.

use anyhow::Result;
use berth_crds::{Phase, Reason};

use super::Site;
use crate::jobs::assert_mentions;

#[tokio::test]
async fn a_chain_goes_on_after_its_exit_code_or_its_walltime_until_its_maximum() -> Result<()> {
    let site = Site::new(1).await?;
    let chain = "walltime: 3s, requeueOn: {timeout: true, exitCodes: [85], max: 2}";
    site.finish_all(&site.run("chain", chain).await?, 85).await?;
    site.running("chain", 3).await?;
    let status = site.reaches("chain", Phase::Failed).await?;
    assert_eq!((status.reason, status.requeues, status.failures), (Some(Reason::Walltime), 2, 0));
    assert_mentions(&status.message, "requeueOn.max has been reached");

    site.finish_all(&site.run("crash", "requeueOn: {exitCodes: [85]}").await?, 1).await?;
    assert_eq!(site.reaches("crash", Phase::Failed).await?.attempts, 1);
    Ok(())
}

#[tokio::test]
async fn every_task_gets_the_time_to_save_and_old_pods_go() -> Result<()> {
    let site = Site::new(1).await?;
    site.submit(
        "chain",
        "tasks: 2, script: a, walltime: 1h, signal: {}, requeueOn: {exitCodes: [85]}",
    )
    .await?;
    for attempt in 1..=4 {
        let pods = site.running("chain", attempt).await?;
        site.nodes.finish(&pods[0], 85).await?;
        // By now the operator has seen that exit.
        site.held(&format!("marker-{attempt}"), "tasks: 9", Reason::Unschedulable).await?;
        assert_eq!(site.status("chain").await?.stopping_since, None);
        site.nodes.finish(&pods[1], 85).await?;
    }
    site.running("chain", 5).await?;
    site.has_pods("chain", 6).await.map(drop)
}
