//! What a namespace's rules do to a job: guarantees 1, 2, 6 and 7.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::SimulatedNode;
use serde_json::json;

use super::Site;
use crate::jobs::{assert_mentions, main_container, nodes};

const POD_CREATES: &str = "apiGroups: [''], resources: [pods], operations: [CREATE]";

impl Site {
    /// Does the quota controller's part too, as none runs here.
    async fn set_quota(&self, hard: &str, used: &str) -> Result<()> {
        self.apply("v1", "ResourceQuota", "team", &format!("spec: {{hard: {{{hard}}}}}")).await?;
        self.set_status("resourcequota/team", &format!("hard: {{{hard}}}, used: {{{used}}}")).await
    }
}

#[tokio::test]
async fn a_job_may_do_only_what_a_pod_in_its_namespace_may() -> Result<()> {
    let site = Site::new(1).await?;
    site.kubectl("label namespace default pod-security.kubernetes.io/enforce=baseline").await?;
    let escape = "tasks: 4, template: {spec: {volumes: [{name: root, hostPath: {path: /}}]}}";
    assert_mentions(
        &site.held("escape", escape, Reason::AdmissionDenied).await?,
        "violates PodSecurity",
    );

    let borrow = "template: {spec: {serviceAccountName: berth}}";
    assert_mentions(&site.held("borrow", borrow, Reason::AdmissionDenied).await?, "default/berth");
    assert_eq!(site.run("honest", "").await?.len(), 1);

    site.kubectl("create serviceaccount berth").await?;
    site.running("borrow", 1).await.map(drop)
}

#[tokio::test]
async fn invalid_pods_fail_the_job_in_the_servers_words() -> Result<()> {
    let site = Site::new(1).await?;
    let mount = "template: {spec: {containers: [{name: main, volumeMounts: [{name: typo, mountPath: /a}]}]}}";
    site.submit("job", mount).await?;
    let status = site.reaches("job", Phase::Failed).await?;
    assert_eq!((status.reason, status.attempts), (Some(Reason::Invalid), 0));
    assert_mentions(&status.message, "Not found: \"typo\"");
    Ok(())
}

#[tokio::test]
async fn what_admission_adds_to_a_pod_is_planned_for() -> Result<()> {
    let sandboxed = |name| SimulatedNode::new(name).label("sandbox", "vm");
    let site =
        Site::with([SimulatedNode::new("n1"), sandboxed("n2"), sandboxed("n3")], &[]).await?;
    let runtime =
        "handler: vm, overhead: {podFixed: {cpu: 1}}, scheduling: {nodeSelector: {sandbox: vm}}";
    site.apply("node.k8s.io/v1", "RuntimeClass", "vm", runtime).await?;
    let in_vm = "template: {spec: {runtimeClassName: vm}}";

    assert_eq!(nodes(&site.run("each", &format!("tasks: 3, {in_vm}")).await?), ["n2", "n2", "n3"]);
    site.delete("each").await?;
    site.has_pods("each", 0).await?;
    let mpi = |tasks| format!("launch: MPI, command: [a], tasks: {tasks}, {in_vm}");
    site.held("seven", &mpi(7), Reason::Unschedulable).await?;
    assert_eq!(nodes(&site.run("six", &mpi(6)).await?), ["n2", "n3"]);

    let defaults = "spec: {limits: [{type: Container, default: {cpu: 500m, memory: 9Gi}}]}";
    site.apply("v1", "LimitRange", "defaults", defaults).await?;
    assert_mentions(
        &site.held("defaulted", "tasks: 4, resources: {cpu: 0}", Reason::Unschedulable).await?,
        "9Gi memory",
    );
    let pods = site.run("limited", "").await?;
    assert_eq!(json!(main_container(&pods[0]).resources)["limits"]["cpu"], "1");
    Ok(())
}

#[tokio::test]
async fn mpi_pods_are_no_larger_than_a_limit_range_allows() -> Result<()> {
    let site = Site::new(2).await?;
    site.apply("v1", "LimitRange", "small", "spec: {limits: [{type: Container, max: {cpu: 2}}]}")
        .await?;
    let mpi = |size| format!("launch: MPI, command: [a], {size}");
    assert_eq!(nodes(&site.run("four", &mpi("tasks: 4")).await?), ["n1", "n2"]);
    assert_mentions(
        &site.held("five", &mpi("tasks: 5"), Reason::Unschedulable).await?,
        "needs 3 nodes",
    );
    site.held("fixed", &mpi("tasks: 3, tasksPerNode: 3"), Reason::AdmissionDenied).await.map(drop)
}

#[tokio::test]
async fn a_gang_waits_for_all_of_its_quota_and_blocks_nobody() -> Result<()> {
    let site = Site::new(2).await?;
    site.set_quota("requests.cpu: 4, limits.cpu: 4", "requests.cpu: 0, limits.cpu: 0").await?;
    assert_mentions(&site.held("never", "tasks: 5", Reason::Quota).await?, "team allows 4");
    site.run("first", "tasks: 2").await?;
    assert_mentions(
        &site.held("partial", "tasks: 3", Reason::Quota).await?,
        "team, of 4 limits.cpu in all, to have 3",
    );
    site.run("small", "tasks: 2").await?;
    // The quota is now so full that even its dry run is refused.
    site.held("late", "", Reason::Quota).await?;

    site.set_quota("requests.cpu: 8, limits.cpu: 8", "requests.cpu: 4, limits.cpu: 4").await?;
    site.running("partial", 1).await?;
    site.running("late", 1).await.map(drop)
}

#[tokio::test]
async fn when_one_pod_is_refused_the_others_go() -> Result<()> {
    let site = Site::with(super::plain_nodes(1), &["--max-disruptions=1"]).await?;
    site.refuse(POD_CREATES, "object.metadata.name.endsWith('-3')").await?;
    site.submit("job", "tasks: 4").await?;
    let status = site.reaches("job", Phase::Failed).await?;
    assert_eq!((status.reason, status.attempts), (Some(Reason::StartFailed), 2));
    assert_mentions(&status.message, "site policy");

    assert_eq!(site.run("next", "tasks: 2, resources: {cpu: 2}").await?.len(), 2);
    Ok(())
}

#[tokio::test]
async fn a_job_waits_for_its_volume_and_then_runs_where_that_is() -> Result<()> {
    let site = Site::new(2).await?;
    let spec =
        "template: {spec: {volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]}}";
    assert_mentions(&site.held("job", spec, Reason::Volume).await?, "does not exist");

    let on_n2 = "{matchExpressions: [{key: kubernetes.io/hostname, operator: In, values: [n2]}]}";
    let volume = format!(
        "spec: {{capacity: {{storage: 1Gi}}, accessModes: [ReadWriteOnce], local: {{path: /data}}, \
         nodeAffinity: {{required: {{nodeSelectorTerms: [{on_n2}]}}}}}}"
    );
    site.apply("v1", "PersistentVolume", "disk", &volume).await?;
    let claim = "spec: {volumeName: disk, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}";
    site.apply("v1", "PersistentVolumeClaim", "data", claim).await?;
    site.until("job", |status| status.message.contains("is not bound")).await?;

    site.set_status("pvc/data", "phase: Bound").await?;
    assert_eq!(nodes(&site.running("job", 1).await?), ["n2"]);

    let spread = format!("tasks: 2, tasksPerNode: 1, {spec}");
    assert_mentions(&site.held("spread", &spread, Reason::Volume).await?, "ReadWriteMany");
    let wide = format!("tasks: 5, {spec}");
    assert_mentions(&site.held("wide", &wide, Reason::Unschedulable).await?, "on one node");
    Ok(())
}

#[tokio::test]
async fn one_bad_job_delays_no_other() -> Result<()> {
    let site = Site::new(1).await?;
    // Kubernetes reads this as a quantity, and Berth does not.
    assert_mentions(
        &site.held("unreadable", "resources: {cpu: '.'}", Reason::Invalid).await?,
        "amount of cpu",
    );

    site.edit("unreadable", "cancel: true").await?;
    site.reaches("unreadable", Phase::Cancelled).await?;

    let status_writes = "apiGroups: [berth.dev], resources: [hpcjobs/status], operations: [UPDATE]";
    site.refuse(status_writes, "object.metadata.name == 'unwritable'").await?;
    site.submit("unwritable", "tasks: 4").await?;
    assert_eq!(site.run("good", "tasks: 4").await?.len(), 4);
    assert_eq!(site.pods_of("unwritable").await?, []);
    Ok(())
}

#[tokio::test]
async fn a_job_of_a_sweep_is_not_refused_for_what_its_sibling_runs() -> Result<()> {
    let site = Site::new(1).await?;
    site.submit("typo", "env: [{name: 'A=', value: b}]").await?;
    site.run("sibling", "env: [{name: A, value: b}]").await?;
    assert_eq!(site.reaches("typo", Phase::Failed).await?.reason, Some(Reason::Invalid));

    site.refuse(POD_CREATES, "object.spec.containers[0].command == ['mine']").await?;
    site.run("solver", "command: [solve]").await?;
    site.submit("miner", "command: [mine]").await?;
    assert_mentions(&site.waits("miner", Reason::AdmissionDenied).await?.message, "site policy");
    site.run("another", "command: [mesh]").await.map(drop)
}

#[tokio::test]
async fn a_gang_starts_whole_on_a_server_that_sheds_load() -> Result<()> {
    const GROUP: &str = "flowcontrol.apiserver.k8s.io/v1";
    let site = Site::new(4).await?;
    let level = "spec: {type: Limited, limited: {nominalConcurrencyShares: 1, lendablePercent: 0, borrowingLimitPercent: 0, limitResponse: {type: Reject}}}";
    site.apply(GROUP, "PriorityLevelConfiguration", "narrow", level).await?;
    let schema = "spec: {priorityLevelConfiguration: {name: narrow}, matchingPrecedence: 50, rules: [{
        subjects: [{kind: ServiceAccount, serviceAccount: {name: berth, namespace: berth-system}}],
        resourceRules: [{verbs: [create], apiGroups: [''], resources: [pods], namespaces: ['*']}]}]}";
    site.apply(GROUP, "FlowSchema", "narrow", schema).await?;
    site.kubectl("wait flowschema/narrow --for=condition=Dangling=False").await?;

    assert_eq!(site.run("gang", "tasks: 40, resources: {cpu: 100m}").await?.len(), 40);
    let metrics = site.kubectl("get --raw /metrics").await?;
    let counts_rejections = |line: &str| {
        line.starts_with("apiserver_flowcontrol_rejected_requests_total") && line.contains("narrow")
    };
    assert!(metrics.lines().any(counts_rejections), "the server shed nothing");
    Ok(())
}
