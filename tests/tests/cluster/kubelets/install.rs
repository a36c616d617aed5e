//! Removing Berth and putting it back.

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::Run;

use super::{Site, script};

#[tokio::test]
async fn uninstalling_strands_no_pod_and_loses_no_job() -> Result<()> {
    let Some(site) = Site::new(1, &[]).await? else { return Ok(()) };
    site.run("kept", &script("until [ -e /dev/shm/go ]; do sleep 1; done; echo done")).await?;
    site.run("dropped", &script("sleep 1d")).await?;

    site.cluster.helm().args(["uninstall", "berth", "--namespace=berth-system"]).run().await?;
    site.delete("dropped").await?;
    site.has_pods("dropped", 0).await?;

    let pod = site.released("kept").await?[0].metadata.name.clone().unwrap();
    site.kubectl(&format!("exec {pod} -- touch /dev/shm/go")).await?;
    site.cluster.install_berth(&[]).await?;
    assert_eq!(site.reaches("kept", Phase::Succeeded).await?.attempts, 1);
    assert_eq!(site.output("kept").await?, ["done"]);
    Ok(())
}
