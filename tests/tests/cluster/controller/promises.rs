//! Promised and estimated starts: guarantee 3.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_crds::{HpcJobStatus, Phase, Reason};
use berth_lab::{Run, SimulatedNode, repository, wait_for};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::{ResourceExt, api::ListParams};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::{assert_mentions, nodes};

/// The default grace period, and the time that a pod then gets to be reported as stopped.
const STOPPING: SignedDuration = SignedDuration::from_secs(30 + 15);

impl Site {
    pub(super) async fn promising(nodes: u32) -> Result<Self> {
        let queue = "reserveAfter: 0s, maxPriority: 5, perJob: {maxWalltime: 9h}";
        Self::with_default_queue(nodes, queue).await
    }

    async fn with_default_queue(nodes: u32, spec: &str) -> Result<Self> {
        let site = Self::with(plain_nodes(nodes), &[LEASE, "--create-default-queue=false"]).await?;
        site.define("Queue", "default", spec).await?;
        Ok(site)
    }

    async fn statuses(&self) -> Result<BTreeMap<String, HpcJobStatus>> {
        let jobs = self.jobs.jobs.list(&ListParams::default()).await?;
        Ok(jobs.into_iter().map(|job| (job.name_any(), job.status.unwrap_or_default())).collect())
    }
}

#[tokio::test]
async fn a_promise_holds_cores_against_later_work_and_across_a_restart() -> Result<()> {
    let mut site = Site::promising(1).await?;
    let first = site.run("first", "tasks: 2, walltime: 1h").await?;
    let promise = site.promise("wide", "tasks: 3, walltime: 8h").await?;
    let deadline = site.status("first").await?.deadline.unwrap().0;
    assert_eq!((promise.start_by.0, promise.nodes.as_str()), (deadline + STOPPING, "n1"));
    site.run("beside", "walltime: 5h").await?;

    site.kill_operator().await?;
    site.submit("urgent", "walltime: 2h, priority: 5").await?;
    site.start_operator().await?;
    let urgent = site.waits("urgent", Reason::Priority).await?;
    assert!(urgent.reservation.unwrap().start_by > promise.start_by);
    let short = site.run("short", "walltime: 30m").await?;
    assert_eq!(site.status("wide").await?.reservation, Some(promise));

    for pod in first.iter().chain(&short) {
        site.nodes.finish(pod, 0).await?;
    }
    let started = site.reaches("wide", Phase::Running).await?;
    assert_eq!((started.reservation, started.estimated_start), (None, None));
    Ok(())
}

#[tokio::test]
async fn a_promise_comes_with_time_or_with_a_priority() -> Result<()> {
    let site = Site::with_default_queue(1, "maxPriority: 1").await?;
    site.define("Queue", "patient", "reserveAfter: 3s").await?;
    site.run("first", "tasks: 4, walltime: 1h").await?;
    site.held("plain", "walltime: 1h", Reason::Resources).await?;
    site.promise("urgent", "walltime: 1h, priority: 1").await?;
    site.promise("patient", "walltime: 1h, queue: patient").await?;
    assert_eq!(site.status("plain").await?.reservation, None);
    assert_mentions(
        &site.held("greedy", "priority: 2", Reason::QueueLimit).await?,
        "priority of 1 at most",
    );
    Ok(())
}

#[tokio::test]
async fn a_promise_that_has_to_move_says_why() -> Result<()> {
    let site = Site::promising(2).await?;
    site.run("short", "tasks: 4, walltime: 1h").await?;
    site.run("long", "tasks: 4, walltime: 2h").await?;
    let first = site.promise("job", "tasks: 4, walltime: 1h").await?;
    site.edit("job", "walltime: 30m, env: [{name: A, value: b}]").await?;
    let kept = site.until("job", |_| true).await?.reservation.unwrap();
    assert_eq!((&kept.start_by, kept.kept_until < first.kept_until), (&first.start_by, true));
    site.kubectl(&format!("cordon {}", first.nodes)).await?;

    let moved = site.until("job", |status| status.reservation_moved.is_some()).await?;
    assert!(moved.reservation.unwrap().start_by > first.start_by);
    assert_mentions(&moved.message, "was given up, as one of its nodes is down");
    assert_mentions(&moved.message, "Ruled out: 1 node by being cordoned or down");
    site.events_until("job", "PromiseMoved").await?;

    site.edit("job", "suspend: true").await?;
    assert_eq!(site.waits("job", Reason::Suspended).await?.reservation, None);
    Ok(())
}

#[tokio::test]
async fn estimates_learn_from_finished_jobs_and_outlast_a_restart() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    let spec = "tasks: 4, walltime: 10h";
    site.run("first", spec).await?;
    site.submit("second", spec).await?;
    let estimate = site.until("second", |it| it.estimated_start.is_some()).await?.estimated_start;
    let hours_until = |at: Timestamp| at.duration_since(Timestamp::now()).as_secs_f64() / 3600.0;
    assert_eq!(hours_until(estimate.unwrap().0).round(), 10.0);
    site.held("never", "tasks: 5", Reason::Unschedulable).await?;

    // The successor finds that such a job has run for two hours.
    site.kill_operator().await?;
    site.submit("old", spec).await?;
    let past = "phase: Succeeded, reason: Completed, user: namespace/default, walltime: 10h, allocation: [{node: n1, tasks: 4}], \
                startedAt: '2020-01-01T00:00:00Z', finishedAt: '2020-01-01T02:00:00Z'";
    site.set_status("hpcjob/old", past).await?;
    site.start_operator().await?;
    let in_two_hours = |it: &HpcJobStatus| {
        it.estimated_start.as_ref().is_some_and(|at| hours_until(at.0).round() == 2.0)
    };
    site.until("second", in_two_hours).await?;
    assert_eq!(site.status("never").await?.estimated_start, None);

    // So does the next, though that job has been deleted.
    site.delete("old").await?;
    site.kubectl("wait configmap/berth-history --namespace=berth-system --for=jsonpath={.data}")
        .await?;
    site.kill_operator().await?;
    site.set_status("hpcjob/second", "estimatedStart: null").await?;
    site.start_operator().await?;
    site.until("second", in_two_hours).await?;
    Ok(())
}

/// The pinned jobs wait for busy hosts, and the rest for the whole cluster.
#[tokio::test]
async fn all_420_jobs_of_the_example_are_promised_a_start_and_get_it() -> Result<()> {
    let node = |number| SimulatedNode::new(format!("node{number:02}")).allocatable("cpu", 48);
    let site = Site::with((1..=20).map(node), &[]).await?;
    let busy = site.run("busy", "launch: MPI, command: [a], tasks: 960, walltime: 2h").await?;
    let chart = repository().join("examples/promises");
    let manifests = site.plane.helm().arg("template").arg(chart).run().await?;
    site.plane.apply(&manifests).await?;

    let promised = wait_for("420 promises", || async {
        let statuses = site.statuses().await?;
        Ok(Some(statuses)
            .filter(|all| all.values().filter(|it| it.reservation.is_some()).count() == 420))
    });
    let promised = promised.await?;
    assert_eq!(promised["pinned-7"].reservation.as_ref().unwrap().nodes, "node07");

    // Each runs as soon as it has started, until all are done.
    site.nodes.finish(&busy[0], 0).await?;
    for pod in &busy[1..] {
        site.nodes.finish(pod, 0).await?;
    }
    let running = ListParams::default().fields("status.phase=Running");
    for _ in 0..420 {
        let pods = wait_for("more jobs to run", || async {
            let pods = site.pods.list(&running).await?.items;
            let is_done =
                pods.is_empty() && site.statuses().await?.values().all(|it| it.phase.is_final());
            Ok(Some(pods).filter(|pods| is_done || !pods.is_empty()))
        });
        let pods = pods.await?;
        futures::future::try_join_all(pods.iter().map(|pod| site.nodes.finish(pod, 0))).await?;
        if pods.is_empty() {
            break;
        }
    }
    for (name, status) in site.statuses().await? {
        let promise = promised[&name].reservation.as_ref();
        assert_eq!((status.phase, status.attempts), (Phase::Succeeded, 1), "{name}");
        assert!(
            promise.is_none_or(|it| status.started_at.as_ref() <= Some(&it.start_by)),
            "{name}"
        );
    }
    assert_eq!(nodes(&site.pods_of("pinned-7").await?), ["node07"]);
    Ok(())
}

/// Here no job ends early, so each promise is put to the test.
#[tokio::test]
async fn jobs_that_run_to_their_walltime_delay_no_promise() -> Result<()> {
    let site = Site::promising(1).await?;
    let spec = |tasks| {
        format!(
            "tasks: {tasks}, walltime: 2s, template: {{spec: {{terminationGracePeriodSeconds: 0}}}}"
        )
    };
    site.run("first", &spec(4).replace("2s", "6s")).await?;
    let mut promises = Vec::new();
    for (name, tasks) in [("a", 3), ("b", 4), ("c", 1), ("d", 2)] {
        promises.push((name, site.promise(name, &spec(tasks)).await?.start_by));
    }
    for (name, promised) in promises {
        let status = site.reaches(name, Phase::Failed).await?;
        assert_eq!(status.reason, Some(Reason::Walltime));
        assert!(status.started_at.unwrap() <= promised, "{name}");
    }
    Ok(())
}
