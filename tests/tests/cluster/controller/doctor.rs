//! `berth doctor`, on clusters that are broken in one way after another.

use anyhow::Result;
use berth_lab::{ControlPlane, Signal};

use super::Site;
use crate::{jobs::assert_mentions, terminal::Terminal};

#[tokio::test]
async fn it_finds_that_berth_is_not_installed() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let admin = Terminal::of_admin(&plane).await?;
    assert_mentions(&admin.fails("berth doctor").await?, "problem crds missing: HpcJob, Queue");
    for command in ["jobs", "why a", "submit -- a"] {
        assert_mentions(&admin.fails(&format!("berth {command}")).await?, "Berth is not installed");
    }
    Ok(())
}

#[tokio::test]
async fn it_finds_what_matches_nothing_and_what_has_gone() -> Result<()> {
    let site = Site::new(1).await?;
    let admin = Terminal::of_admin(&site.plane).await?;
    site.reports("queue/default", |it: &serde_json::Value| it.is_object()).await?;
    assert!(admin.run("berth doctor").await?.lines().skip(1).all(|line| line.starts_with("ok ")));

    site.set_up("NodeClass", "fat", "nodeSelector: {matchLabels: {size: fat}}").await?;
    site.set_up("Queue", "big", "nodeClasses: [fat], namespaceSelector: {matchLabels: {a: b}}")
        .await?;
    site.set_up("Queue", "router", "routeTo: [absent]").await?;
    site.operator.signal(Signal::TERM)?;
    site.operator.wait().await?;
    site.kubectl("delete clusterrolebinding/berth validatingadmissionpolicybinding/berth-user")
        .await?;
    let report = admin.fails("berth doctor").await?;
    for finding in [
        "problem nodeclass/fat its nodeSelector matches no node",
        "problem queue/big its nodeClasses match no node",
        "problem queue/big its namespaceSelector matches no namespace",
        "problem queue/router Queue router routes to absent",
        "problem operator none leads",
        "may not create pods",
        "problem admission the policy berth-user",
    ] {
        assert_mentions(&report, finding);
    }
    Ok(())
}
