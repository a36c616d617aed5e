//! Other controllers' pods that name Berth as their scheduler.

use anyhow::Result;
use berth_crds::{AccountStatus, Phase, QueueStatus, Reason, labels};
use berth_lab::{SimulatedNode, wait_for};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::nodes;

/// `marks` are annotations, each without its prefix.
async fn guest(site: &Site, name: &str, marks: &str, cpu: u32, spec: &str) -> Result<()> {
    let marks = marks.split_whitespace().filter_map(|it| it.split_once('='));
    let marks: Vec<_> = marks.map(|(key, value)| format!("berth.dev/{key}: '{value}'")).collect();
    let pod = format!(
        "metadata: {{annotations: {{{}}}}}, spec: {{schedulerName: berth, restartPolicy: Never,
         containers: [{{name: app, image: app, resources: {{requests: {{cpu: {cpu}}}}}}}], {spec}}}",
        marks.join(", ")
    );
    site.apply("v1", "Pod", name, &pod).await
}

async fn has_phase(site: &Site, pod: &str, phase: &str) -> Result<Pod> {
    let is_in = |pod: &Pod| pod.status.as_ref().and_then(|it| it.phase.as_deref()) == Some(phase);
    wait_for(&format!("pod {pod} to be {phase}"), || async {
        Ok(Some(site.pods.get(pod).await?).filter(is_in))
    })
    .await
}

async fn finish(site: &Site, pod: &str) -> Result<()> {
    site.nodes.finish(&has_phase(site, pod, "Running").await?, 0).await
}

#[tokio::test]
async fn a_plain_job_starts_whole_and_later_pods_one_by_one() -> Result<()> {
    let site = Site::new(2).await?;
    let _controller = site.plane.start_controllers("job", &[])?;
    let blocker = site.run("blocker", "resources: {cpu: 4}").await?;
    let job = "spec: {parallelism: 2, completions: 3, template: {spec: {schedulerName: berth, restartPolicy: Never,
               containers: [{name: app, image: app, resources: {requests: {cpu: 3}}}]}}}";
    site.apply("batch/v1", "Job", "plain", job).await?;
    let selector = ListParams::default().labels("job-name=plain");
    let pods = async |count| {
        wait_for("the Job's pods", || async {
            Ok(Some(site.pods.list(&selector).await?.items).filter(|it| it.len() == count))
        })
        .await
    };
    let gang: Vec<_> = pods(2).await?.iter().map(Pod::name_any).collect();
    for pod in &gang {
        site.unscheduled(pod, "Waiting for cpu").await?;
    }
    site.reports("queue/default", |it: &QueueStatus| (it.waiting_jobs, it.running_jobs) == (1, 1))
        .await?;

    site.finish_all(&blocker, 0).await?;
    assert_ne!(site.bound(&gang[0]).await?, site.bound(&gang[1]).await?);
    site.reports("queue/default", |it: &QueueStatus| {
        (it.waiting_jobs, it.running_jobs) == (0, 1) && it.used["cpu"] == "6"
    })
    .await?;
    site.held("behind", "resources: {cpu: 2}, tasks: 2", Reason::Resources).await?;
    site.delete("behind").await?;

    site.nodes.finish_pods_after(std::time::Duration::from_secs(2));
    site.kubectl("wait job/plain --for=condition=Complete --timeout=100s").await?;
    wait_for("the pods to be let go", || async {
        Ok(pods(3).await?.iter().all(|it| it.finalizers().is_empty()).then_some(()))
    })
    .await?;
    site.reports("account/default", |it: &AccountStatus| it.core_hours >= 0.003).await?;
    let charges = site
        .operator
        .log()
        .lines()
        .filter(|it| it.contains("charged an attempt") && it.contains("plain"))
        .count();
    assert_eq!(charges, 3);
    Ok(())
}

#[tokio::test]
async fn a_named_gang_waits_for_all_its_pods_and_says_what_is_wrong() -> Result<()> {
    let site = Site::new(2).await?;
    let gang = "gang-name=g gang-size=2";
    guest(&site, "a", gang, 3, "").await?;
    guest(&site, "b", gang, 3, "schedulingGates: [{name: example.com/hold}]").await?;
    site.unscheduled("a", "Waiting for all 2 pods of its gang.").await?;
    site.kubectl(r#"patch pod b --type=merge -p {"spec":{"schedulingGates":null}}"#).await?;
    assert_eq!([site.bound("a").await?, site.bound("b").await?], ["n1", "n2"]);
    guest(&site, "late", gang, 1, "").await?;
    site.bound("late").await?;
    assert_eq!(site.pods.get("a").await?.annotations()[labels::SAFE_TO_EVICT], "false");

    guest(&site, "x", "gang-name=odd gang-size=2 queue=one", 0, "").await?;
    guest(&site, "w", "gang-name=half gang-size=2 walltime=1h", 0, "").await?;
    let claim = "resourceClaims: [{name: gpu, resourceClaimName: gpu}]";
    let has_dra = site.kubectl("api-versions").await?.contains("resource.k8s.io/v1\n");
    let cases = [
        ("y", "gang-name=odd gang-size=2 queue=two", "", "differ in berth.dev/queue"),
        (
            "z",
            "gang-name=half gang-size=2",
            "",
            "Only some pods of its gang have a berth.dev/walltime",
        ),
        ("sizeless", "gang-name=sizeless", "", "give it a berth.dev/gang-size"),
        ("wordy", "gang-size=two", "", "berth.dev/gang-size cannot be read"),
        ("soon", "walltime=soon", "", "berth.dev/walltime cannot be read"),
        ("lost", "queue=absent", "", "There is no Queue named absent"),
        ("poor", "account=absent", "", "absent"),
        ("picky", "", "nodeSelector: {disk: ssd}", "2 nodes by nodeSelector"),
        (
            "diskless",
            "",
            "volumes: [{name: a, persistentVolumeClaim: {claimName: a}}]",
            "does not exist",
        ),
    ];
    for (name, marks, spec, message) in
        cases.into_iter().chain(has_dra.then_some(("device", "", claim, "use an HpcJob")))
    {
        guest(&site, name, marks, 0, spec).await?;
        site.unscheduled(name, message).await?;
    }
    site.events_until("lost", "QueueNotFound").await?;
    site.kubectl("annotate pod soon --overwrite berth.dev/walltime=1h").await?;
    site.bound("soon").await.map(drop)
}

#[tokio::test]
async fn a_launcher_rides_with_its_workers_on_a_tainted_pool() -> Result<()> {
    let tainted = plain_nodes(2).map(|node| node.taint("hpc", "yes", "NoSchedule"));
    let site = Site::with(tainted, &[]).await?;
    site.set_up("NodeClass", "pool", "tolerations: [{key: hpc, operator: Exists}]").await?;
    let gang = "gang-name=mpi gang-size=3";
    guest(&site, "launcher", gang, 1, "").await?;
    guest(&site, "worker-0", gang, 4, "").await?;
    guest(&site, "worker-1", gang, 4, "").await?;
    site.unscheduled("worker-0", "Waiting for room for pod launcher").await?;
    let passing = site.run("passing", "tasks: 8").await?;
    site.finish_all(&passing, 0).await?;

    site.nodes.add(SimulatedNode::new("small").allocatable("cpu", 1)).await?;
    assert_eq!(site.bound("launcher").await?, "small");
    assert_eq!([site.bound("worker-0").await?, site.bound("worker-1").await?], ["n1", "n2"]);
    assert!(
        site.kubectl("get pod worker-0 -o jsonpath={.spec.tolerations[*].key}")
            .await?
            .contains("hpc")
    );
    Ok(())
}

#[tokio::test]
async fn workers_leave_their_head_the_only_node_that_suits_it() -> Result<()> {
    let site = Site::new(2).await?;
    let gang = "gang-name=ray gang-size=2";
    guest(&site, "head", gang, 2, "nodeSelector: {kubernetes.io/hostname: n1}").await?;
    guest(&site, "worker", gang, 4, "").await?;
    assert_eq!([site.bound("head").await?, site.bound("worker").await?], ["n1", "n2"]);
    Ok(())
}

#[tokio::test]
async fn only_a_declared_walltime_or_preemption_stops_a_guest() -> Result<()> {
    let site = Site::new(1).await?;
    site.set_up("Queue", "default", "defaults: {walltime: 1s}, preemptible: {}").await?;
    site.set_up("Queue", "urgent", "priority: 10").await?;
    guest(&site, "endless", "", 2, "").await?;
    guest(&site, "timed", "walltime=4s", 2, "").await?;
    let stopped = has_phase(&site, "timed", "Failed").await?;
    assert_eq!(stopped.status.unwrap().reason.as_deref(), Some("DeadlineExceeded"));
    let endless = has_phase(&site, "endless", "Running").await?;
    assert_eq!(endless.spec.unwrap().active_deadline_seconds, None);

    site.run("urgent", "queue: urgent, resources: {cpu: 4}").await?;
    has_phase(&site, "endless", "Failed").await.map(drop)
}

#[tokio::test]
async fn a_gang_keeps_its_promise_across_a_restart() -> Result<()> {
    let mut site = Site::with(plain_nodes(2), &[LEASE]).await?;
    site.set_up("Queue", "default", "reserveAfter: 0s").await?;
    guest(&site, "running", "walltime=1h", 4, "").await?;
    site.bound("running").await?;
    for name in ["a", "b"] {
        guest(&site, name, "gang-name=wide gang-size=2 walltime=1h", 4, "").await?;
    }
    site.unscheduled("a", "It will start by").await?;

    site.kill_operator().await?;
    site.define("Queue", "default", "reserveAfter: 1d").await?;
    site.define("Queue", "high", "priority: 10").await?;
    site.submit("long", "queue: high, walltime: 3h").await?;
    site.start_operator().await?;
    site.waits("long", Reason::Priority).await?;
    let short = site.run("short", "walltime: 10m").await?;
    assert_eq!(nodes(&short), ["n2"]);
    site.delete("long").await?;
    site.finish_all(&short, 0).await?;
    finish(&site, "running").await?;
    assert_ne!(site.bound("a").await?, site.bound("b").await?);
    Ok(())
}

#[tokio::test]
async fn no_part_of_a_gang_is_bound_while_another_is_refused() -> Result<()> {
    let site = Site::new(2).await?;
    let rule = "apiGroups: [''], resources: [pods], operations: [UPDATE]";
    site.refuse(rule, "object.metadata.name == 'b' && has(object.metadata.finalizers)").await?;
    for name in ["a", "b"] {
        guest(&site, name, "gang-name=g gang-size=2", 4, "").await?;
    }
    site.unscheduled("a", "Berth may not place pod b").await?;
    assert!(site.pods.get("a").await?.finalizers().is_empty());
    site.submit("other", "tasks: 8").await?;
    site.reaches("other", Phase::Running).await.map(drop)
}

#[tokio::test]
async fn a_gang_that_may_not_be_bound_gives_up_its_nodes() -> Result<()> {
    let site = Site::new(1).await?;
    site.refuse("apiGroups: [''], resources: [pods/binding], operations: [CREATE]", "true").await?;
    guest(&site, "a", "", 4, "").await?;
    site.unscheduled("a", "Berth may not bind").await?;
    site.run("other", "tasks: 4").await.map(drop)
}

#[tokio::test]
async fn a_successor_binds_the_rest_of_a_gang() -> Result<()> {
    let mut site = Site::with(plain_nodes(2), &[LEASE]).await?;
    let rule = "apiGroups: [''], resources: [pods/binding], operations: [CREATE]";
    site.refuse(rule, "object.metadata.name == 'b'").await?;
    for name in ["a", "b"] {
        guest(&site, name, "gang-name=g gang-size=2", 4, "").await?;
    }
    assert_eq!(site.bound("a").await?, "n1");
    site.kill_operator().await?;
    site.start_operator().await?;
    site.held("other", "tasks: 1", Reason::Resources).await?;
    site.kubectl("delete validatingadmissionpolicybinding site").await?;
    assert_eq!(site.bound("b").await?, "n2");
    Ok(())
}
