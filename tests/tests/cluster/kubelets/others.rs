//! Berth beside the Job controller, kube-scheduler and volumes.

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::{BUSYBOX_IMAGE, NAMESPACE, wait_for};
use serde_json::json;

use super::Site;
use crate::jobs::{assert_mentions, fields, nodes};

#[tokio::test]
async fn berth_works_beside_the_rest_of_a_cluster() -> Result<()> {
    let Some(site) = Site::new(2, &["--set=extender.enabled=true,replicas=2"]).await? else {
        return Ok(());
    };
    a_plain_job_runs(&site).await?;
    a_guest_stops_at_its_walltime(&site).await?;
    an_mpi_gang_gets_ephemeral_volumes(&site).await?;
    the_extenders_service_leads_to_the_leader(&site).await
}

async fn a_plain_job_runs(site: &Site) -> Result<()> {
    site.cluster.apply(include_str!("../../../../examples/batch-job.yaml")).await?;
    site.kubectl("wait job/render --for=condition=Complete --timeout=100s").await?;
    assert_eq!(site.kubectl("logs -l job-name=render").await?, "rendered\n".repeat(3));
    site.kubectl("delete job render --cascade=foreground --timeout=100s").await.map(drop)
}

async fn a_guest_stops_at_its_walltime(site: &Site) -> Result<()> {
    let pod = fields(&format!(
        "apiVersion: v1, kind: Pod, metadata: {{name: timed, labels: {{berth.dev/walltime: 8s}}}},
         spec: {{schedulerName: berth, terminationGracePeriodSeconds: 1,
                 containers: [{{name: app, image: {BUSYBOX_IMAGE}, command: [sh, -c, 'echo up; sleep 1d']}}]}}"
    ));
    site.cluster.apply(&pod.to_string()).await?;
    site.kubectl("wait pod/timed --for=jsonpath={.status.phase}=Failed --timeout=100s").await?;
    assert_mentions(&site.kubectl("logs timed").await?, "up");
    site.kubectl("delete pod timed --timeout=100s").await.map(drop)
}

async fn an_mpi_gang_gets_ephemeral_volumes(site: &Site) -> Result<()> {
    let class = "apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: local},
                 provisioner: kubernetes.io/no-provisioner, volumeBindingMode: WaitForFirstConsumer";
    site.cluster.apply(&fields(class).to_string()).await?;
    let terms = "storageClassName: local, accessModes: [ReadWriteOnce]";
    for node in site.cluster.node_names() {
        let mut spec = fields(&format!(
            "{terms}, capacity: {{storage: 1Gi}}, hostPath: {{path: /run/scratch, type: DirectoryOrCreate}}"
        ));
        let only = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": [node]});
        spec["nodeAffinity"]["required"]["nodeSelectorTerms"] =
            json!([{"matchExpressions": [only]}]);
        let volume = json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": node}, "spec": spec});
        site.cluster.apply(&volume.to_string()).await?;
    }
    let spec = format!(
        "launch: MPI, tasks: 2, tasksPerNode: 1, resources: {{cpu: 100m}}, command: [sh, -c, 'echo kept > /scratch/a && cat /scratch/a'],
         template: {{spec: {{containers: [{{name: main, volumeMounts: [{{name: scratch, mountPath: /scratch}}]}}],
         volumes: [{{name: scratch, ephemeral: {{volumeClaimTemplate: {{spec: {{{terms}, resources: {{requests: {{storage: 1Gi}}}}}}}}}}}}]}}}}"
    );
    let (_, output) = site.outcome("scratch", &spec, Phase::Succeeded).await?;
    assert!(output.contains(&"kept".into()), "{output:?}");
    assert_eq!(nodes(&site.pods_of("scratch").await?), ["node1", "node2"]);
    Ok(())
}

async fn the_extenders_service_leads_to_the_leader(site: &Site) -> Result<()> {
    let served = format!(
        "get endpointslices -n {NAMESPACE} -l kubernetes.io/service-name=berth-extender -o jsonpath={{.items[*].endpoints[*].targetRef.name}}"
    );
    let sole_endpoint = async |not: &str| {
        let is_other = |it: &String| it.split_whitespace().count() == 1 && it != not;
        wait_for("one endpoint", || async {
            Ok(Some(site.kubectl(&served).await?).filter(is_other))
        })
        .await
    };
    let leader = sole_endpoint("").await?;
    assert_mentions(&site.kubectl(&format!("logs -n {NAMESPACE} {leader}")).await?, "leading");
    site.kubectl(&format!("delete pod -n {NAMESPACE} {leader}")).await?;
    sole_endpoint(&leader).await.map(drop)
}
