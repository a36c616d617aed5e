//! What the user of one namespace cannot take, dodge, learn or spoil.

use anyhow::Result;
use berth_crds::{AccountStatus, Phase, Reason, labels};
use berth_lab::{Run, wait_for};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::{assert_mentions, manifest};

impl Site {
    /// In `default`, eve may do anything to jobs, pods and Secrets, as with the `edit` role.
    async fn with_editor(nodes: u32) -> Result<Self> {
        let site = Self::with(plain_nodes(nodes), &[LEASE]).await?;
        site.kubectl(
            "create role all --verb=* --resource=hpcjobs.berth.dev,pods,pods/resize,secrets",
        )
        .await?;
        site.kubectl("create rolebinding all --role=all --user=eve").await?;
        Ok(site)
    }

    async fn create_as_eve(&self, object: &Value) -> Result<String> {
        self.plane
            .kubectl()
            .args(["create", "--as=eve", "--filename=-"])
            .run_with_input(object.to_string())
            .await
    }

    async fn refuses_eve(&self, action: &str, words: &str) {
        let refusal = self.kubectl(&format!("{action} --as=eve")).await.expect_err(action);
        assert_mentions(&refusal.to_string(), words);
    }
}

#[tokio::test]
async fn anothers_queue_reservation_priority_account_and_jobs_are_out_of_reach() -> Result<()> {
    let site = Site::with_editor(2).await?;
    let rich = site.tenant("rich").await?;
    let only_rich = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: rich}}";
    site.set_up("Queue", "express", &format!("{only_rich}, maxPriority: 9")).await?;
    site.set_up("Queue", "either", "routeTo: [express, default]").await?;
    site.set_up("Account", "rich", "namespaces: [rich]").await?;
    let window = "nodes: n2, start: '2020-01-01T00:00:00Z', end: '2200-01-01T00:00:00Z'";
    site.set_up("Reservation", "course", &format!("{window}, namespaces: [rich]")).await?;
    let own = "queue: express, priority: 9, account: rich, placement: {reservation: course}, walltime: 1h";
    site.finish_all(&rich.run("done", own).await?, 0).await?;
    rich.reaches("done", Phase::Succeeded).await?;

    for (job, spec, reason) in [
        ("queue", "queue: express", Reason::QueueLimit),
        ("priority", "priority: 9", Reason::QueueLimit),
        ("routed-priority", "queue: either, priority: 9", Reason::QueueLimit),
        ("account", "account: rich", Reason::Account),
        ("reservation", "placement: {reservation: course}, walltime: 1h", Reason::Reservation),
        ("reserved-node", "placement: {include: n2}, walltime: 1h", Reason::Reservation),
        ("after", "after: [{job: done}]", Reason::Dependency),
    ] {
        site.create_as_eve(&manifest(job, spec)).await?;
        assert_eq!(site.waits(job, reason).await?.attempts, 0, "{job}");
    }
    site.run("routed", "queue: either").await?;
    assert_eq!(site.status("routed").await?.queue.unwrap(), "default");
    site.refuses_eve(
        r#"patch hpcjob routed --type=merge -p {"spec":{"queue":"express"}}"#,
        "only while the job is Pending",
    )
    .await;
    site.refuses_eve(
        r#"patch hpcjob queue --subresource=status --type=merge -p {"status":{"attempts":1}}"#,
        "forbidden",
    )
    .await;
    Ok(())
}

#[tokio::test]
async fn no_status_or_event_that_a_tenant_can_read_names_anothers_job() -> Result<()> {
    let site = Site::new(2).await?;
    let other = site.tenant("covert-group").await?;
    site.set_up("NodeClass", "all", "").await?;
    site.set_up("License", "solver", "count: 1").await?;
    site.set_up("Queue", "default", "maxPriority: 1").await?;
    site.set_up("Queue", "low", "priority: -1, preemptible: {}").await?;
    site.run("victim", "queue: low, tasks: 8, walltime: 1h").await?;
    other.run("covert-running", "tasks: 6, licenses: {solver: 1}, walltime: 1h").await?;
    other.promise("covert-promised", "tasks: 8, priority: 1, walltime: 1h").await?;
    site.until("victim", |it| it.preemptions == 1).await?;
    site.held("licensed", "licenses: {solver: 1}, walltime: 1m", Reason::Licenses).await?;
    site.submit("behind", "walltime: 9h").await?;
    site.until("behind", |it| it.reason.is_some()).await?;
    site.run("short", "walltime: 10m, command: [a]").await?;
    site.edit("short", "walltime: 9h").await?;
    site.until("short", |it| it.message.contains("another job's promised start")).await?;
    site.events_until("short", "WalltimeRefused").await?;
    site.define(
        "Reservation",
        "repairs",
        "nodes: n1, start: '2020-01-01T00:00:00Z', end: '2200-01-01T00:00:00Z', maintenance: true",
    )
    .await?;
    site.reports("reservation/repairs", |it: &Value| it["conflicts"].is_array()).await?;

    site.plane.enrol("eve", "default").await?;
    let kinds = "hpcjobs,pods,events,queues.berth.dev,nodeclasses,licenses.berth.dev,reservations.berth.dev";
    let all = site.kubectl(&format!("get {kinds} --as=eve --output=yaml")).await?;
    assert!(all.contains("Preempted") && !all.contains("covert"), "{all}");
    site.refuses_eve("get hpcjobs --all-namespaces", "forbidden").await;
    site.refuses_eve("get accounts.berth.dev", "forbidden").await;
    Ok(())
}

#[tokio::test]
async fn a_template_cannot_hide_what_a_job_takes() -> Result<()> {
    let site = Site::new(1).await?;
    site.set_up("Queue", "small", "perJob: {max: {cpu: 2}}").await?;
    let init = |name, rest| {
        format!(
            "template: {{spec: {{initContainers: [{{name: {name}, image: a, resources: {{requests: {{cpu: 3}}}}, {rest}}}]}}}}"
        )
    };
    let disguised = init("berth-agent", "restartPolicy: Always");
    site.held("sidecar", &format!("queue: small, {disguised}"), Reason::QueueLimit).await?;
    let mpi = format!("queue: small, launch: MPI, command: [a], {}", init("first", ""));
    site.held("init", &mpi, Reason::QueueLimit).await?;
    site.run("priced", &disguised).await?;
    assert_eq!(site.status("priced").await?.charge.unwrap().cores, 4.0);
    Ok(())
}

#[tokio::test]
async fn no_edit_or_deletion_lets_a_pod_run_unpaid() -> Result<()> {
    let site = Site::with_editor(1).await?;
    let _collector = site.plane.start_controllers("garbagecollector", &[])?;
    let pod = site.run("job", "").await?[0].name_any();
    // So a kubelet shows that it can resize.
    let sized = r#"[{"op":"add","path":"/status/containerStatuses/0/resources","value":{}}]"#;
    site.kubectl(&format!("patch pod {pod} --subresource=status --type=json -p {sized}")).await?;
    for edit in [
        format!(r#"patch pod {pod} --type=merge -p {{"metadata":{{"finalizers":null}}}}"#),
        format!("label pod {pod} berth.dev/job-uid-"),
        format!("label pod {pod} --overwrite berth.dev/index=1"),
        format!(
            r#"patch pod {pod} --subresource=resize -p {{"spec":{{"containers":[{{"name":"main","resources":{{"requests":{{"cpu":3}}}}}}]}}}}"#
        ),
    ] {
        site.refuses_eve(&edit, "Only Berth may write").await;
    }

    site.kubectl("delete hpcjob job --cascade=orphan --as=eve").await?;
    let orphans = site.released("job").await?;
    assert_eq!(orphans[0].status.as_ref().unwrap().phase.as_deref(), Some("Failed"));
    let account: AccountStatus =
        site.reports("account/default", |it: &AccountStatus| it.ledger.is_some()).await?;
    assert_eq!(account.ledger.unwrap().attempts, 1);
    Ok(())
}

#[tokio::test]
async fn a_pod_that_poses_as_a_jobs_own_is_neither_adopted_nor_touched() -> Result<()> {
    let site = Site::with_editor(2).await?;
    site.held("job", "suspend: true", Reason::Suspended).await?;
    let uid = site.jobs.jobs.get("job").await?.uid().unwrap();
    let name = format!("job-{}-1-0", &uid[..8]);
    let owner = json!({"apiVersion": "berth.dev/v1alpha1", "kind": "HpcJob", "name": "job", "uid": uid, "controller": true});
    let marks = json!({labels::JOB_UID: uid, labels::ATTEMPT: "1", labels::INDEX: "0"});
    site.create_as_eve(&json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": marks, "ownerReferences": [owner], "finalizers": [labels::FINALIZER]},
        "spec": {"nodeName": "n1", "restartPolicy": "Never", "containers": [{"name": "main", "image": "a"}]},
    }))
    .await?;
    site.nodes.finish(&site.pods.get(&name).await?, 0).await?;
    let planted: Pod = site.pods.get(&name).await?;

    site.edit("job", "suspend: false").await?;
    site.finish_all(&site.running("job", 2).await?, 0).await?;
    site.reaches("job", Phase::Succeeded).await?;
    site.delete("job").await?;
    site.has_pods("job", 0).await?;
    assert_eq!(site.pods.get(&name).await?, planted);
    Ok(())
}

#[tokio::test]
async fn a_secret_planted_under_a_jobs_name_is_never_used() -> Result<()> {
    let mut site = Site::with_editor(1).await?;
    site.held(
        "job",
        "launch: MPI, command: [a], placement: {include: later}",
        Reason::Unschedulable,
    )
    .await?;
    site.kill_operator().await?;
    // As if the operator had died between recording the start and making the keys.
    let keys = format!(
        "job-{}-1-keys-0123456789abcdef",
        &site.jobs.jobs.get("job").await?.uid().unwrap()[..8]
    );
    site.edit("job", "placement: null").await?;
    site.record_start("job", 1, Some(&keys)).await?;
    site.refuses_eve(&format!("create secret generic {keys}"), "Only Berth may create").await;

    // Even one that gets past the policy.
    site.kubectl(&format!("create secret generic {keys}")).await?;
    site.start_operator().await?;
    site.running("job", 2).await?;
    assert!(!json!(site.pods_of("job").await?).to_string().contains(&keys));
    Ok(())
}

#[tokio::test]
async fn objects_that_cannot_be_parsed_stop_nobody() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    let template = "{metadata: {creationTimestamp: '9999-12-31T23:59:59Z'}, spec: {restartPolicy: Never, containers: [{name: a, image: a}]}}";
    site.apply("batch/v1", "Job", "late", &format!("spec: {{template: {template}}}")).await?;
    if site.kubectl("get --raw /apis/resource.k8s.io/v1").await.is_ok() {
        let nested = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
        let devices = format!(
            r#"{{"config": [{{"opaque": {{"driver": "a.example", "parameters": {nested}}}}}]}}"#
        );
        let claim = format!(
            r#"{{"apiVersion": "resource.k8s.io/v1", "kind": "ResourceClaim", "metadata": {{"name": "deep"}}, "spec": {{"devices": {devices}}}}}"#
        );
        site.plane.apply(&claim).await?;
    }
    site.define(
        "HpcJob",
        "wordy",
        &format!("image: a, resources: {{a.example/{}: 1}}", "a".repeat(400)),
    )
    .await?;
    site.kill_operator().await?;
    site.start_operator().await?;
    site.run("job", "").await?;
    assert_mentions(&site.waits("wordy", Reason::Invalid).await?.message, "at most 317 characters");
    Ok(())
}

#[tokio::test]
async fn a_job_cannot_age_where_it_cannot_run() -> Result<()> {
    let site = Site::new(1).await?;
    let ahead = site.run("ahead", "tasks: 4, walltime: 1h").await?;
    site.held("parked", "queue: none, tasks: 4, walltime: 1h", Reason::QueueNotFound).await?;
    site.held("late", "queue: none", Reason::QueueNotFound).await?;
    site.submit("honest", "tasks: 4, walltime: 1h").await?;
    let submitted = site.jobs.jobs.get("honest").await?.creation_timestamp().unwrap().0;
    wait_for("the next second", || async {
        Ok((k8s_openapi::jiff::Timestamp::now().as_second() > submitted.as_second() + 1)
            .then_some(()))
    })
    .await?;
    site.edit("parked", "queue: default").await?;
    assert!(site.until("parked", |_| true).await?.resumed_at.is_some());
    site.finish_all(&ahead, 0).await?;
    site.running("honest", 1).await?;

    site.set_up("Queue", "closed", "accepting: false").await?;
    site.edit("late", "queue: closed").await?;
    site.waits("late", Reason::QueueClosed).await.map(drop)
}
