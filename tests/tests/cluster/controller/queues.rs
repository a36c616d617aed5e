//! A Queue's limits, defaults and switches.

use anyhow::Result;
use berth_crds::{Phase, QueueStatus, Reason};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::{assert_mentions, main_container};

#[tokio::test]
async fn a_job_over_a_hard_limit_says_so_at_once() -> Result<()> {
    let site = Site::new(3).await?;
    let limits = "perJob: {max: {memory: 8Gi}, maxNodes: 2}, defaults: {memoryPerCpu: 1Gi}, quota: {cpu: 10}";
    site.set_up("Queue", "default", limits).await?;
    site.set_up("Queue", "staff", "namespaceSelector: {matchLabels: {staff: 'yes'}}").await?;
    let small = "resources: {memory: 1Mi}";
    for (number, (spec, reason, words)) in [
        ("tasks: 9".into(), Reason::QueueLimit, "8Gi memory at most, and this one asks for 9Gi"),
        ("tasks: 3, tasksPerNode: 1".into(), Reason::QueueLimit, "2 nodes at most"),
        (
            format!("tasks: 9, {small}"),
            Reason::Unschedulable,
            "on 2 nodes (the queue's perJob.maxNodes)",
        ),
        (
            format!("tasks: 5, {small}, resourcesPerNode: {{memory: 5Gi}}"),
            Reason::Unschedulable,
            "on 1 node (the queue's perJob.max)",
        ),
        (
            "template: {spec: {containers: [{name: side, image: a, resources: {limits: {memory: 8Gi}}}]}}".into(),
            Reason::QueueLimit,
            "asks for 9Gi memory with all its containers",
        ),
        ("image: null".into(), Reason::Invalid, "no default image"),
        ("output: /data/out, script: a".into(), Reason::Invalid, "on no volume"),
        ("script: a, signal: {}, walltime: 40s".into(), Reason::Invalid, "set signal.before below"),
        ("licenses: {a: 1}".into(), Reason::Licenses, "no License named a"),
        ("queue: staff".into(), Reason::QueueLimit, "does not admit jobs from this namespace"),
    ]
    .into_iter()
    .enumerate()
    {
        assert_mentions(&site.held(&format!("job-{number}"), &spec, reason).await?, words);
    }
    site.define("Queue", "crossed", "perJob: {min: {cpu: 4}, max: {cpu: 2}}").await?;
    site.reports("queue/crossed", |it: &QueueStatus| it.state == "Faulty").await?;
    site.kubectl("label namespace default staff=yes").await?;
    site.running("job-9", 1).await.map(drop)
}

#[tokio::test]
async fn defaults_fill_in_what_a_job_leaves_out() -> Result<()> {
    let site = Site::new(1).await?;
    let template = "{metadata: {labels: {site: a, team: none}}, spec: {volumes: [{name: home, emptyDir: {}}], \
                    containers: [{name: main, volumeMounts: [{name: home, mountPath: /home}]}]}}";
    site.set_up(
        "Queue",
        "default",
        &format!("defaults: {{image: site, memoryPerCpu: 2Gi, template: {template}}}"),
    )
    .await?;
    let own = "image: null, resources: {cpu: 1500m}, script: a, output: /home/%j-%t.out, template: {metadata: {labels: {team: b}}}";
    let pod = &site.run("plain", own).await?[0];
    let (main, labels) = (main_container(pod), pod.metadata.labels.as_ref().unwrap());
    assert_eq!(
        (main.image.as_deref(), &*labels["site"], &*labels["team"]),
        (Some("site"), "a", "b")
    );
    assert_eq!(main.resources.as_ref().unwrap().limits.as_ref().unwrap()["memory"].0, "3Gi");
    assert!(main.command.as_ref().unwrap().contains(&"--output=/home/plain-0.out".into()));
    Ok(())
}

#[tokio::test]
async fn a_job_that_a_cap_holds_blocks_nobody_and_idles_no_node() -> Result<()> {
    let site = Site::new(2).await?;
    site.set_up("Queue", "default", "reserveAfter: 0s, quota: {cpu: 7}, perUser: {max: {cpu: 4}}")
        .await?;
    let first = site.run("first", "tasks: 2, walltime: 1h").await?;
    let message = site.held("capped", "tasks: 3, walltime: 1h", Reason::Quota).await?;
    assert_mentions(&message, "its user's cap in Queue default, of 4 cpu in all");

    let other = site.tenant("other").await?;
    other.run("endless", "tasks: 4").await?;
    let third = site.tenant("third").await?;
    assert_mentions(
        &third.held("over", "tasks: 2", Reason::Quota).await?,
        "the quota of Queue default",
    );
    let status: QueueStatus =
        site.reports("queue/default", |it: &QueueStatus| it.waiting_jobs == 2).await?;
    assert_eq!((status.running_jobs, &*status.used["cpu"]), (2, "6"));
    assert_eq!(
        status.waiting_since,
        site.jobs.jobs.get("capped").await?.metadata.creation_timestamp
    );

    third.delete("over").await?;
    site.finish_all(&first, 0).await?;
    site.running("capped", 1).await.map(drop)
}

#[tokio::test]
async fn closing_stopping_tightening_or_deleting_a_queue_kills_and_loses_nothing() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.set_up("Queue", "q", "").await?;
    let running = site.run("running", "queue: q, tasks: 4").await?;
    site.held("early", "queue: q", Reason::Resources).await?;

    site.set_up("Queue", "q", "accepting: false, starting: false, quota: {cpu: 1}").await?;
    site.waits("early", Reason::QueueStopped).await?;
    site.kill_operator().await?;
    site.submit("late", "queue: q").await?;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    site.start_operator().await?;
    site.waits("late", Reason::QueueClosed).await?;
    site.define("Queue", "q", "accepting: false").await?;
    site.waits("early", Reason::Resources).await?;
    assert_eq!(site.status("late").await?.reason, Some(Reason::QueueClosed));

    site.kubectl("delete queue q").await?;
    site.waits("early", Reason::QueueNotFound).await?;
    site.finish_all(&running, 0).await?;
    assert_eq!(site.reaches("running", Phase::Succeeded).await?.attempts, 1);
    site.define("Queue", "q", "").await?;
    site.running("early", 1).await?;
    site.running("late", 1).await.map(drop)
}

#[tokio::test]
async fn freed_nodes_go_to_a_long_queue_of_like_jobs_before_any_job_behind_it() -> Result<()> {
    const LIKE: usize = 30;
    let site = Site::new(1).await?;
    let blocker = site.run("blocker", "resources: {cpu: 4}").await?;
    for number in 0..LIKE {
        site.submit(&format!("like-{number}"), "resources: {cpu: 200m}").await?;
    }
    site.held("behind", "priority: -1, resources: {cpu: 200m}", Reason::Resources).await?;

    site.finish_all(&blocker, 0).await?;
    for number in 0..LIKE - 20 {
        site.finish_all(&site.running(&format!("like-{number}"), 1).await?, 0).await?;
    }
    site.running(&format!("like-{}", LIKE - 1), 1).await?;
    assert_eq!(site.status("behind").await?.attempts, 0);
    Ok(())
}
