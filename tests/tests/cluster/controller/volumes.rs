//! Volumes that only kube-scheduler can bind, with the real scheduler and volume controllers.

use anyhow::Result;
use berth_crds::Reason;
use berth_lab::wait_for;

use super::{Site, zoned_nodes};
use crate::jobs::{assert_mentions, nodes};

const CONTROLLERS: &str = "persistentvolume-binder,ephemeral-volume";
const STORAGE: &str = "storage.k8s.io/v1";
const CLAIM: &str =
    "storageClassName: local, accessModes: [ReadWriteOnce], resources: {requests: {storage: 5Gi}}";

async fn add_disk(site: &Site, node: &str, size: &str) -> Result<()> {
    let only = format!("{{key: kubernetes.io/hostname, operator: In, values: [{node}]}}");
    let spec = format!(
        "spec: {{storageClassName: local, accessModes: [ReadWriteOnce], capacity: {{storage: {size}}}, local: {{path: /disk}},
         nodeAffinity: {{required: {{nodeSelectorTerms: [{{matchExpressions: [{only}]}}]}}}}}}"
    );
    site.apply("v1", "PersistentVolume", node, &spec).await
}

async fn with_local_disks(flags: &[&str]) -> Result<Site> {
    let site = Site::with(zoned_nodes(4), flags).await?;
    let class =
        "provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer";
    site.apply(STORAGE, "StorageClass", "local", class).await?;
    for (node, size) in [("n1", "1Gi"), ("n2", "10Gi"), ("n3", "10Gi"), ("n4", "10Gi")] {
        add_disk(&site, node, size).await?;
    }
    Ok(site)
}

fn mounting(source: &str) -> String {
    format!("template: {{spec: {{volumes: [{{name: data, {source}}}]}}}}")
}

#[tokio::test]
async fn claims_that_wait_for_a_pod_are_bound_where_there_is_a_volume() -> Result<()> {
    let site = with_local_disks(&[]).await?;
    site.apply("v1", "PersistentVolumeClaim", "data", &format!("spec: {{{CLAIM}}}")).await?;
    let shared =
        format!("resources: {{cpu: 3}}, {}", mounting("persistentVolumeClaim: {claimName: data}"));
    site.submit("first", &shared).await?;
    site.has_pods("first", 1).await?;
    let message = site.held("second", &shared, Reason::Resources).await?;
    assert_mentions(&message, "another job's pods to bind PersistentVolumeClaim data");

    let _others =
        (site.plane.start_scheduler(&[])?, site.plane.start_controllers(CONTROLLERS, &[])?);
    let first = site.running("first", 1).await?;
    assert_eq!(nodes(&first), ["n2"]);
    site.until("second", |it| it.message.contains("3 nodes by a volume's node affinity")).await?;
    site.finish_all(&first, 0).await?;
    assert_eq!(nodes(&site.running("second", 1).await?), ["n2"]);

    let own = mounting(&format!("ephemeral: {{volumeClaimTemplate: {{spec: {{{CLAIM}}}}}}}"));
    assert_eq!(
        nodes(&site.run("own", &format!("tasks: 2, tasksPerNode: 1, {own}")).await?),
        ["n3", "n4"]
    );
    let message = site.held("classless", &own.replace("local", "absent"), Reason::Volume).await?;
    assert_mentions(&message, "has no StorageClass");
    Ok(())
}

#[tokio::test]
async fn a_provisioner_is_asked_for_a_volume_in_a_zone_that_its_class_allows() -> Result<()> {
    let site = Site::with(zoned_nodes(4), &[]).await?;
    let _scheduler = site.plane.start_scheduler(&[])?;
    let class = "provisioner: disks.example.com, volumeBindingMode: WaitForFirstConsumer,
                 allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [b]}]}]";
    site.apply(STORAGE, "StorageClass", "local", class).await?;
    site.apply("v1", "PersistentVolumeClaim", "data", &format!("spec: {{{CLAIM}}}")).await?;
    site.submit("job", &mounting("persistentVolumeClaim: {claimName: data}")).await?;
    let selected =
        r"get pvc data -o jsonpath={.metadata.annotations.volume\.kubernetes\.io/selected-node}";
    let node = wait_for("a node", || async {
        Ok(Some(site.kubectl(selected).await?).filter(|it| !it.is_empty()))
    });
    assert_eq!(node.await?, "n3");
    Ok(())
}

#[tokio::test]
async fn a_gang_that_cannot_complete_is_released_and_tried_elsewhere() -> Result<()> {
    let site = with_local_disks(&["--start-timeout=8s"]).await?;
    let _others =
        (site.plane.start_scheduler(&[])?, site.plane.start_controllers(CONTROLLERS, &[])?);
    // Berth does not read a claim's selector, so it takes the disks of n2 and n3 to suit.
    site.kubectl("label pv n3 n4 speed=fast").await?;
    let fast = format!(
        "ephemeral: {{volumeClaimTemplate: {{spec: {{{CLAIM}, selector: {{matchLabels: {{speed: fast}}}}}}}}}}"
    );
    site.submit("job", &mounting(&fast)).await?;
    let blocked = site.until("job", |it| it.message.contains("persistent volumes")).await?;
    assert_eq!(blocked.reason, Some(Reason::StartBlocked));
    assert_mentions(&blocked.message, "on node n2 is refused by kube-scheduler");

    assert_eq!(nodes(&site.running("job", 2).await?), ["n3"]);
    site.has_pods("job", 1).await.map(drop)
}
