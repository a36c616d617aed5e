//! Where gangs go, and why they wait: guarantees 1, 2 and 4.

use anyhow::Result;
use berth_crds::Reason;
use berth_lab::SimulatedNode;

use super::Site;
use crate::jobs::{assert_mentions, main_container, nodes};

#[tokio::test]
async fn of_two_whole_cluster_jobs_one_has_every_pod_and_the_other_none() -> Result<()> {
    let site = Site::new(3).await?;
    site.submit("first", "tasks: 12").await?;
    site.held("second", "tasks: 12", Reason::Resources).await?;
    let pods = site.running("first", 1).await?;
    assert_eq!(pods.len(), 12);

    let table = site.kubectl("get hpcjobs").await?;
    let words: Vec<_> = table.split_whitespace().collect();
    assert_mentions(
        &words.join(" "),
        "NAME PHASE QUEUE TASKS NODES ARRAY REASON AGE first Running default 12 n[1-3]",
    );
    assert_mentions(&words.join(" "), "second Pending default 12 Resources");

    for pod in &pods {
        site.nodes.finish(pod, 0).await?;
    }
    assert_eq!(site.running("second", 1).await?.len(), 12);
    Ok(())
}

#[tokio::test]
async fn every_resource_is_counted() -> Result<()> {
    let node = SimulatedNode::new;
    let gpus =
        node("gpu").allocatable("example.com/gpu", 2).allocatable("cpu", 64).allocatable("pods", 3);
    let site = Site::with([node("n1"), node("n2"), gpus], &[]).await?;

    let on_gpus = "resources: {example.com/gpu: 1}";
    assert_eq!(nodes(&site.run("gpus", &format!("tasks: 2, {on_gpus}")).await?), ["gpu", "gpu"]);
    assert_mentions(&site.held("third-gpu", on_gpus, Reason::Resources).await?, "example.com/gpu");
    site.delete("third-gpu").await?;

    let large = "tasks: 2, resources: {cpu: 8}";
    assert_mentions(&site.held("fourth-pod", large, Reason::Resources).await?, "pods");
    site.delete("fourth-pod").await?;

    let port =
        "template: {spec: {containers: [{name: main, ports: [{containerPort: 1, hostPort: 80}]}]}}";
    site.foreign_pod("web", "gpu", "ports: [{containerPort: 1, hostPort: 80}]").await?;
    assert_eq!(nodes(&site.run("ports", &format!("tasks: 2, {port}")).await?), ["n1", "n2"]);
    assert_mentions(&site.held("third-port", port, Reason::Resources).await?, "host port 80/TCP");
    site.delete("third-port").await?;

    assert_eq!(
        nodes(&site.run("memory", "tasks: 2, resources: {memory: 9Gi}").await?),
        ["n1", "n2"]
    );
    Ok(())
}

#[tokio::test]
async fn other_schedulers_pods_count_until_they_have_stopped() -> Result<()> {
    let site = Site::new(1).await?;
    site.nodes.freeze("n1");
    site.foreign_pod("service", "n1", "resources: {limits: {cpu: 3}}").await?;
    assert_mentions(&site.held("job", "tasks: 2", Reason::Resources).await?, "no deadline");

    site.kubectl("delete pod service --wait=false").await?;
    let status = site.until("job", |status| !status.message.contains("no deadline")).await?;
    assert_eq!((status.reason, status.attempts), (Some(Reason::Resources), 0));

    site.nodes.thaw("n1");
    assert_eq!(site.running("job", 1).await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn taints_cordons_readiness_and_selectors_rule_nodes_out() -> Result<()> {
    let node = |name, rack| SimulatedNode::new(name).label("rack", rack);
    let tainted = node("n1", "1").taint("team", "a", "NoSchedule");
    let site =
        Site::with([tainted, node("n2", "2"), node("n3", "3"), node("n4", "4")], &[]).await?;
    site.kubectl("cordon n2").await?;
    site.nodes.set_ready("n3", false).await?;
    let in_rack = |rack| format!("template: {{spec: {{nodeSelector: {{rack: '{rack}'}}}}}}");

    let message = site.held("tainted", &in_rack(1), Reason::Unschedulable).await?;
    assert_mentions(&message, "3 nodes by nodeSelector, 1 node by taints");
    site.held("cordoned", &in_rack(2), Reason::NodesUnavailable).await?;
    site.held("unready", &in_rack(3), Reason::NodesUnavailable).await?;
    assert_eq!(nodes(&site.run("anywhere", "").await?), ["n4"]);

    let below_two = "{matchExpressions: [{key: rack, operator: Lt, values: ['2']}]}";
    let affinity = format!(
        "{{nodeAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: {{nodeSelectorTerms: [{below_two}]}}}}}}"
    );
    let tolerant = format!(
        "template: {{spec: {{affinity: {affinity}, tolerations: [{{key: team, value: a}}]}}}}"
    );
    assert_eq!(nodes(&site.run("tolerant", &tolerant).await?), ["n1"]);

    site.kubectl("taint node n1 team-").await?;
    site.kubectl("uncordon n2").await?;
    site.nodes.set_ready("n3", true).await?;
    for (job, node) in [("tainted", "n1"), ("cordoned", "n2"), ("unready", "n3")] {
        assert_eq!(nodes(&site.running(job, 1).await?), [node]);
    }
    Ok(())
}

#[tokio::test]
async fn a_queue_and_its_classes_may_arrive_after_the_job() -> Result<()> {
    let node =
        |name| SimulatedNode::new(name).label("pool", "hpc").taint("hpc", "only", "NoSchedule");
    let site =
        Site::with([SimulatedNode::new("n1"), node("n2"), node("n3").label("size", "big")], &[])
            .await?;

    site.held("job", "queue: hpc", Reason::QueueNotFound).await?;
    site.define("Queue", "hpc", "nodeClasses: [hpc], perJob: {maxWalltime: 2h}").await?;
    assert_mentions(
        &site.waits("job", Reason::Unschedulable).await?.message,
        "no NodeClass named hpc",
    );
    let class =
        "nodeSelector: {matchLabels: {pool: hpc}}, tolerations: [{key: hpc, operator: Exists}]";
    site.define("NodeClass", "hpc", class).await?;

    let pods = site.running("job", 1).await?;
    assert_eq!(nodes(&pods), ["n2"]);
    let spec = pods[0].spec.as_ref().unwrap();
    assert!(spec.tolerations.iter().flatten().any(|it| it.key.as_deref() == Some("hpc")));
    assert!(spec.active_deadline_seconds.is_some_and(|seconds| (7000..=7201).contains(&seconds)));

    site.define("NodeClass", "big", "nodeSelector: {matchLabels: {size: big}}").await?;
    assert_eq!(
        nodes(&site.run("big", "queue: hpc, placement: {nodeClasses: [big]}").await?),
        ["n3"]
    );
    assert_mentions(
        &site.held("long", "queue: hpc, walltime: 3h", Reason::QueueLimit).await?,
        "2h at most",
    );
    Ok(())
}

#[tokio::test]
async fn a_job_that_can_never_run_says_so_and_holds_nothing() -> Result<()> {
    let site = Site::new(2).await?;
    for (name, spec, expected) in [
        ("wide", "tasks: 9", "cannot hold 9 tasks of 1 cpu"),
        ("spread", "tasks: 3, tasksPerNode: 1", "it needs 3 nodes"),
        ("gpu", "resources: {example.com/gpu: 1}", "example.com/gpu"),
        ("huge", "tasks: 64, resources: {cpu: 0, memory: 1Ei}", "1Ei memory"),
    ] {
        assert_mentions(&site.held(name, spec, Reason::Unschedulable).await?, expected);
    }
    assert_eq!(site.run("fits", "tasks: 8").await?.len(), 8);

    site.delete("spread").await?;
    site.nodes.add(SimulatedNode::new("n3").allocatable("cpu", 9)).await?;
    assert_eq!(site.running("wide", 1).await?.len(), 9);
    Ok(())
}

#[tokio::test]
async fn only_short_jobs_pass_a_blocked_one() -> Result<()> {
    let site = Site::new(1).await?;
    let first = site.run("first", "walltime: 1h").await?;
    site.held("wide", "tasks: 4, walltime: 10m", Reason::Resources).await?;
    site.held("long", "walltime: 2h", Reason::Priority).await?;
    let short = site.run("short", "walltime: 10m").await?;

    site.nodes.finish(&first[0], 0).await?;
    site.nodes.finish(&short[0], 0).await?;
    site.running("wide", 1).await?;
    site.waits("long", Reason::Resources).await.map(drop)
}

#[tokio::test]
async fn host_lists_pin_a_job_and_an_exclusive_one_shares_only_with_daemons() -> Result<()> {
    let site = Site::new(3).await?;
    let daemon = "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: logs, uid: a}]}, \
                  spec: {nodeName: n2, containers: [{name: app, image: app}]}";
    site.apply("v1", "Pod", "daemon", daemon).await?;
    site.foreign_pod("service", "n1", "").await?;
    let alone = site
        .run("alone", "resources: {memory: 1Gi}, placement: {exclusive: true, exclude: n3}")
        .await?;
    assert_eq!(nodes(&alone), ["n2"]);
    assert_eq!(main_container(&alone[0]).resources.as_ref().unwrap().limits, None);

    let message =
        site.held("pinned", "placement: {include: 'n[2,7-8]'}", Reason::Resources).await?;
    assert_eq!(
        message,
        "Waiting for room that no exclusive job holds on its 1 suitable node. \
         Ruled out: 2 nodes by placement.include. No node is named n[7-8]."
    );
    site.nodes.finish(&alone[0], 0).await?;
    assert_eq!(nodes(&site.running("pinned", 1).await?), ["n2"]);
    Ok(())
}
