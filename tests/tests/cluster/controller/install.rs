//! The chart, and the operator as an administrator meets it.

use anyhow::Result;
use berth_crds::Reason;
use berth_lab::{
    ControlPlane, Operator, Program, Run, Signal, SimulatedNode, repository, wait_for,
};

use super::{Site, http, plain_nodes};
use crate::jobs::{assert_mentions, nodes};

async fn is_ok(operator: &Operator, path: &str) -> Result<bool> {
    let response = http(operator.address(), &format!("GET {path}"), "localhost").await?;
    Ok(response.starts_with("HTTP/1.0 200"))
}

#[tokio::test]
async fn the_operator_can_neither_write_a_spec_nor_read_a_secret() -> Result<()> {
    let site = Site::new(1).await?;
    for action in [
        "patch hpcjobs",
        "update hpcjobs",
        "patch queues",
        "patch nodeclasses",
        "patch nodes",
        "get secrets",
        "list secrets",
        "deletecollection secrets",
        "create pods --subresource=exec",
    ] {
        let question = format!("auth can-i {action} --as=system:serviceaccount:berth-system:berth");
        assert_mentions(&site.kubectl(&question).await.expect_err(action).to_string(), "\nno");
    }
    site.run("job", "").await?;
    assert_eq!(site.jobs.jobs.get("job").await?.metadata.generation, Some(1));
    Ok(())
}

#[tokio::test]
async fn the_default_queue_is_made_once() -> Result<()> {
    let mut site = Site::new(1).await?;
    site.run("first", "").await?;
    assert_mentions(&site.kubectl("get queues --as=any-user").await?, "default");
    site.kubectl("delete queue default").await?;
    site.operator.signal(Signal::TERM)?;
    site.operator.wait().await?;
    site.start_operator().await?;
    assert_mentions(
        &site.held("second", "", Reason::QueueNotFound).await?,
        "no Queue named default",
    );
    Ok(())
}

#[tokio::test]
async fn the_default_queue_can_be_declined() -> Result<()> {
    let site = Site::with(plain_nodes(1), &["--create-default-queue=false"]).await?;
    site.held("job", "", Reason::QueueNotFound).await?;
    assert_eq!(site.kubectl("get queues --output=name").await?, "");
    Ok(())
}

#[tokio::test]
async fn the_operator_reports_its_health_and_logs_json() -> Result<()> {
    let site = Site::with(plain_nodes(1), &["--log-format=json"]).await?;
    site.run("job", "").await?;
    assert!(is_ok(&site.operator, "/readyz").await?);
    let lines = site
        .operator
        .log()
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<Vec<serde_json::Value>, _>>()?;
    assert!(lines.iter().any(|line| line["job"] == "job" && line["phase"] == "Starting"));

    site.kubectl("delete rolebinding berth --namespace=berth-system").await?;
    wait_for("it to be unready", || async {
        Ok((!is_ok(&site.operator, "/readyz").await?).then_some(()))
    })
    .await?;
    assert!(is_ok(&site.operator, "/healthz").await?);
    Ok(())
}

#[tokio::test]
async fn a_faulty_install_says_what_is_wrong() -> Result<()> {
    let plane = ControlPlane::start().await?;
    for (value, named) in [("replica=2", "replica"), ("jobs.startTimeout=soon", "startTimeout")] {
        assert_mentions(
            &plane.install_chart(&["--set", value]).await.unwrap_err().to_string(),
            named,
        );
    }
    let mut operator = plane.command(Program::Berth.build().await?);
    let failure = operator.args(["operator", "--listen=127.0.0.1:0"]).run().await.unwrap_err();
    assert_mentions(&failure.to_string(), "kubectl apply -f crds/manifests");
    plane
        .kubectl()
        .args(["apply", "-f", "crds/manifests"])
        .current_dir(repository())
        .run()
        .await
        .map(drop)
}

#[tokio::test]
async fn an_upgrade_brings_the_crds_up_to_date() -> Result<()> {
    let site = Site::new(0).await?;
    let chart = tempfile::tempdir()?;
    site.plane
        .command("cp")
        .arg("-rT")
        .arg(repository().join("charts/berth"))
        .arg(chart.path())
        .run()
        .await?;
    let crd = chart.path().join("templates/crds/queues.yaml");
    std::fs::write(&crd, std::fs::read_to_string(&crd)?.replace("Max Walltime", "Longest"))?;

    site.plane
        .helm()
        .args(["upgrade", "berth", "--namespace=berth-system"])
        .arg(chart.path())
        .run()
        .await?;
    assert_mentions(
        &site.kubectl("get crd queues.berth.dev --output=yaml").await?,
        "name: Longest",
    );
    Ok(())
}

#[tokio::test]
async fn the_example_pool_takes_jobs() -> Result<()> {
    let pool = SimulatedNode::new("n2").label("pool", "hpc").taint("pool", "hpc", "NoSchedule");
    let site = Site::with(plain_nodes(1).chain([pool]), &[]).await?;
    site.plane.apply(include_str!("../../../../examples/pools.yaml")).await?;
    assert_eq!(nodes(&site.run("job", "queue: hpc").await?), ["n2"]);
    assert!(site.status("job").await?.deadline.is_some());
    Ok(())
}
