//! Arrays.

use std::{collections::BTreeMap, time::Duration};

use anyhow::Result;
use berth_crds::{HpcJobStatus, Phase, Reason, hpc_job::ArrayStatus, labels};
use berth_lab::wait_for;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use tokio::time::sleep;

use super::{LEASE, Site, plain_nodes};
use crate::jobs::{assert_mentions, main_container};

fn progress(status: &HpcJobStatus) -> ArrayStatus {
    status.array.as_deref().cloned().unwrap_or_default()
}

impl Site {
    /// Waits until exactly these indices run, and returns the pods of each.
    pub(super) async fn indices<const N: usize>(
        &self,
        job: &str,
        wanted: [u32; N],
    ) -> Result<[Vec<Pod>; N]> {
        wait_for(&format!("indices {wanted:?} of {job} to run"), || async {
            let mut running = BTreeMap::<u32, Vec<_>>::new();
            for pod in self.pods_of(job).await? {
                match pod.status.as_ref().and_then(|it| it.phase.as_deref()) {
                    Some("Running") => running
                        .entry(pod.labels()[labels::ARRAY_INDEX].parse()?)
                        .or_default()
                        .push(pod),
                    Some("Pending") => return Ok(None),
                    _ => {}
                }
            }
            Ok(running.keys().eq(&wanted).then(|| wanted.map(|it| running.remove(&it).unwrap())))
        })
        .await
    }
}

#[tokio::test]
async fn each_index_is_a_gang_with_its_own_retries() -> Result<()> {
    let site = Site::new(3).await?;
    site.submit("sweep", "array: {indices: '1-5:2,200', parallelism: 2}, tasks: 2, retries: 1")
        .await?;
    let [one, three] = site.indices("sweep", [1, 3]).await?;
    let mut variables = main_container(&three[1]).env.iter().flatten();
    assert!(variables.any(|it| it.name == "BERTH_ARRAY_INDEX" && it.value.as_deref() == Some("3")));
    site.finish_all(&one, 0).await?;
    site.nodes.finish(&three[0], 7).await?;
    site.until("sweep", |it| progress(it).last_failure.is_some()).await?;
    wait_for("index 3 to be tried again", || async {
        Ok(site
            .pods_of("sweep")
            .await?
            .iter()
            .any(|it| it.labels()[labels::ATTEMPT] == "2")
            .then_some(()))
    })
    .await?;

    site.edit("sweep", "array: {parallelism: 9}").await?;
    let refusal = site.edit("sweep", "array: {indices: 1-9}").await.unwrap_err();
    assert_mentions(&refusal.to_string(), "only its parallelism");
    let [three, five, last] = site.indices("sweep", [3, 5, 200]).await?;
    site.nodes.finish(&three[1], 7).await?;
    site.finish_all(&[five, last].concat(), 0).await?;

    let status = site.reaches("sweep", Phase::Failed).await?;
    let ArrayStatus { succeeded, failed_indices, progress, active, .. } = progress(&status);
    assert_eq!((succeeded, &*failed_indices, &*progress, active), (3, "3", "4/4", vec![]));
    assert_mentions(&status.message, "1 of 4 indices failed. Index 3: Pod sweep-");
    assert_eq!(status.exit_code, Some(7));
    site.delete("sweep").await?;
    site.has_pods("sweep", 0).await.map(drop)
}

#[tokio::test]
async fn a_million_indices_can_be_suspended_resumed_and_cancelled() -> Result<()> {
    let site = Site::new(1).await?;
    site.submit(
        "huge",
        "array: {indices: 0-999999}, launch: MPI, command: [a], tasks: 2, walltime: 1h",
    )
    .await?;
    let [first, _] = site.indices("huge", [0, 1]).await?;
    site.finish_all(&first, 0).await?;
    site.indices("huge", [1, 2]).await?;
    let status = site
        .until("huge", |it| it.reason == Some(Reason::Resources) && progress(it).succeeded == 1)
        .await?;
    assert_mentions(
        &status.message,
        "2 running, 1 succeeded, 0 failed, 999997 waiting. Next: Waiting for cpu",
    );

    site.edit("huge", "suspend: true").await?;
    site.waits("huge", Reason::Suspended).await?;
    assert_eq!(site.secrets().await?, []);
    site.edit("huge", "suspend: false, array: {parallelism: 1}").await?;
    site.indices("huge", [1]).await?;
    site.run("other", "tasks: 2").await?;
    site.edit("huge", "cancel: true").await?;
    let status = site.reaches("huge", Phase::Cancelled).await?;
    site.indices("huge", []).await?;
    assert_eq!((progress(&status).succeeded, site.secrets().await?), (1, vec![]));
    Ok(())
}

#[tokio::test]
async fn kills_rerun_no_index_and_failed_pods_outlast_the_rest() -> Result<()> {
    let mut site = Site::with(plain_nodes(10), &[LEASE]).await?;
    site.submit("sweep", "array: {indices: 1-260, parallelism: 1}").await?;
    let [first] = site.indices("sweep", [1]).await?;
    site.finish_all(&first, 1).await?;
    site.indices("sweep", [2]).await?;
    site.nodes.finish_pods_after(Duration::from_millis(200));
    site.edit("sweep", "array: {parallelism: null}").await?;
    let mut random = fastrand::Rng::with_seed(3);
    for ended in [20, 100, 180] {
        site.until("sweep", |it| progress(it).succeeded > ended).await?;
        sleep(Duration::from_millis(random.u64(0..150))).await;
        site.kill_operator().await?;
        site.start_operator().await?;
    }
    let status = progress(&site.reaches("sweep", Phase::Failed).await?);
    assert_eq!((status.succeeded_set.to_string(), &*status.failed_indices), ("2-260".into(), "1"));
    site.has_pods("sweep", 200).await?;
    let left = site.released("sweep").await?;
    assert!(left.iter().any(|pod| pod.name_any() == first[0].name_any()));
    let charged =
        |it: &berth_crds::AccountStatus| it.ledger.as_ref().is_some_and(|it| it.attempts == 260);
    site.reports("account/default", charged).await.map(drop)
}

#[tokio::test]
async fn an_array_waits_is_promised_and_fails_as_one_job() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.set_up("Queue", "default", "reserveAfter: 0s").await?;
    site.run("ahead", "tasks: 4, walltime: 1h").await?;
    let promise = site.promise("sweep", "array: {indices: 1-99}, tasks: 4, walltime: 1h").await?;
    site.kill_operator().await?;
    site.start_operator().await?;
    let next = site.promise("behind", "tasks: 4, walltime: 1h").await?;
    assert_eq!(
        (Some(next.start_by), site.status("sweep").await?.reservation),
        (promise.kept_until.clone(), Some(promise))
    );

    site.define("HpcJob", "vast", "image: a, array: {indices: 0-1000000}").await?;
    let wait =
        "wait hpcjob/vast --for=jsonpath={.status.reason}=Invalid -o jsonpath={.status.message}";
    assert_mentions(&site.kubectl(wait).await?, "1000000 indices at most");
    site.submit("invalid", "array: {indices: 1-99999}, env: [{name: '='}]").await?;
    assert_eq!(site.reaches("invalid", Phase::Failed).await?.reason, Some(Reason::Invalid));
    Ok(())
}
