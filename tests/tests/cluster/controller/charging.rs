//! What a job is charged for, and that each attempt is charged once.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use berth_crds::{
    AccountStatus, Phase,
    account::{Ledger, Period},
};
use berth_lab::{SimulatedNode, wait_for};
use kube::api::ListParams;
use serde_json::Value;
use tokio::time::sleep;

use super::{LEASE, Site, plain_nodes};

const JSON: &str = "--log-format=json";

fn records(log: &str) -> impl Iterator<Item = Value> {
    let lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    lines.filter(|line| line["target"] == "berth::accounting")
}

impl Site {
    /// Once it has been charged for some attempts, and their pods have been let go.
    async fn ledger(&self, attempts: u64) -> Result<Ledger> {
        let is_done = |it: &Ledger| it.attempts >= attempts && it.settling.is_empty();
        let status = self.reports("account/default", |it: &AccountStatus| {
            it.ledger.as_ref().is_some_and(is_done)
        });
        Ok(status.await?.ledger.unwrap())
    }
}

#[tokio::test]
async fn a_job_pays_for_the_largest_of_its_cores_memory_and_devices() -> Result<()> {
    let gpu = SimulatedNode::new("gpu").label("kind", "gpu").allocatable("nvidia.com/gpu", 2);
    let site = Site::with(plain_nodes(3).chain([gpu]), &[JSON]).await?;
    site.define("NodeClass", "gpu", "nodeSelector: {matchLabels: {kind: gpu}}, chargeRate: 1.5")
        .await?;
    site.set_up("Queue", "default", "charge: {memoryPerCpu: 2Gi, weights: {nvidia.com/gpu: 8}}")
        .await?;
    let mut pods = Vec::new();
    for (job, spec, cores) in [
        ("cores", "tasks: 2, resources: {memory: 1Gi}", 2.0),
        ("memory", "resources: {memory: 9Gi}", 4.5),
        ("device", "resources: {nvidia.com/gpu: 1}", 12.0),
        ("exclusive", "placement: {exclusive: true}", 8.0),
    ] {
        pods.extend(site.run(job, spec).await?);
        assert_eq!(site.status(job).await?.charge.unwrap().cores, cores, "{job}");
    }
    sleep(Duration::from_secs(1)).await;
    site.finish_all(&pods, 0).await?;

    let ledger = site.ledger(4).await?;
    let mut total = 0;
    for record in records(&site.operator.log()) {
        let status = site.reaches(record["job"].as_str().unwrap(), Phase::Succeeded).await?;
        let (charge, seconds) = (
            status.charge.unwrap(),
            record["end"].as_f64().unwrap() - record["start"].as_f64().unwrap(),
        );
        assert!(
            seconds >= 1.0 && charge.core_seconds == (seconds * charge.cores).round() as u64,
            "{record}"
        );
        assert_eq!(
            (&record["core_seconds"], &record["outcome"]),
            (&charge.core_seconds.into(), &"Completed".into())
        );
        total += charge.core_seconds;
    }
    assert_eq!(
        (ledger.core_seconds[&Period::Total], ledger.users["namespace/default"].core_seconds),
        (total, total)
    );
    Ok(())
}

#[tokio::test]
async fn each_attempt_is_charged_once_across_crashes_and_deletions() -> Result<()> {
    const ROUNDS: u64 = 6;
    let mut site = Site::with(plain_nodes(12), &[LEASE, JSON]).await?;
    let (mut random, mut log) = (fastrand::Rng::with_seed(7), String::new());
    for round in 0..ROUNDS {
        let [retried, deleted, missed] =
            ["retried", "deleted", "missed"].map(|it| format!("{it}-{round}"));
        let first = site.run(&retried, "retries: 1").await?;
        site.run(&deleted, "tasks: 2").await?;
        site.submit(&missed, "array: {indices: 1-2}").await?;
        site.indices(&missed, [1, 2]).await?;
        site.finish_all(&first, 1).await?;
        site.delete(&deleted).await?;
        sleep(Duration::from_millis(random.u64(0..250))).await;
        site.kill_operator().await?;
        log += &site.operator.log();
        site.delete(&missed).await?;
        site.operator = site.plane.start_operator(&[LEASE, JSON]).await?;
        site.finish_all(&site.running(&retried, 2).await?, 0).await?;
    }
    wait_for("the last finalizer", || async {
        let pods = site.pods.list(&ListParams::default()).await?.items;
        Ok(pods.iter().all(|it| it.metadata.finalizers.is_none()).then_some(()))
    })
    .await?;
    let ledger = site.ledger(5 * ROUNDS).await?;

    let mut charges = BTreeMap::new();
    for record in records(&(log + &site.operator.log())) {
        let before =
            charges.insert(record["id"].to_string(), record["core_seconds"].as_u64().unwrap());
        assert!(before.is_none() || record["may_repeat"] == true, "{record}");
    }
    assert_eq!((ledger.attempts, charges.len() as u64), (5 * ROUNDS, 5 * ROUNDS));
    assert_eq!(ledger.core_seconds[&Period::Total], charges.values().sum::<u64>());
    Ok(())
}

#[tokio::test]
async fn a_charge_that_cannot_be_written_waits_and_delays_no_job() -> Result<()> {
    let site = Site::new(1).await?;
    site.set_up("Account", "default", "").await?;
    site.refuse(
        "apiGroups: [berth.dev], resources: [accounts/status], operations: [UPDATE]",
        "true",
    )
    .await?;
    site.finish_all(&site.run("first", "tasks: 4").await?, 0).await?;
    site.run("second", "tasks: 4").await?;
    site.delete("first").await?;
    assert_eq!(site.pods_of("first").await?.len(), 4);

    site.kubectl("delete validatingadmissionpolicybinding site").await?;
    assert_eq!(site.ledger(1).await?.attempts, 1);
    site.has_pods("first", 0).await.map(drop)
}
