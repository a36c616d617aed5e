//! Nodes that are cut off or die, under an MPI job or under the leader.

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::{OPENMPI_IMAGE, Run};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;

use super::{Site, script};
use crate::jobs::{assert_mentions, nodes};

const SUM: &str = "allreduce: the sum of 1 to 2 is 3";

/// In the first attempt the script outlasts its ranks and SIGTERM, as one that saves its work does.
const SOLVE: &str = "[ $BERTH_ATTEMPT != 1 ] || trap : TERM
    mpirun /opt/solver/allreduce /dev/shm/go
    [ $BERTH_ATTEMPT != 1 ] || until [ -e /dev/shm/go ]; do sleep 1; done";

impl Site {
    async fn inside(&self, pod: &Pod, command: &str) -> Result<String> {
        self.cluster
            .kubectl()
            .args(["exec", &pod.name_any(), "--", "sh", "-c", command])
            .run()
            .await
    }

    /// The pods of an attempt, once its ranks are in step.
    async fn solving(&self, attempt: u32) -> Result<Vec<Pod>> {
        let pods = self.running("solve", attempt).await?;
        berth_lab::wait_for("the first allreduce", || async {
            let log =
                self.kubectl(&format!("logs {}", pods[0].name_any())).await.unwrap_or_default();
            Ok(log.contains(SUM).then_some(()))
        })
        .await?;
        Ok(pods)
    }
}

#[tokio::test]
async fn an_mpi_job_outlives_a_node_that_is_cut_off_and_returns_and_one_that_dies() -> Result<()> {
    let operator_on_node3 = r#"--set-json=nodeSelector={"kubernetes.io/hostname": "node3"}"#;
    let Some(mut site) = Site::new(3, &[operator_on_node3, "--set=jobs.nodeTimeout=1s"]).await?
    else {
        return Ok(());
    };
    let spec = format!(
        "launch: MPI, image: {OPENMPI_IMAGE}, tasks: 2, tasksPerNode: 1, resources: {{cpu: 3}}, \
         template: {{spec: {{terminationGracePeriodSeconds: 45}}}}, {}",
        script(SOLVE)
    );
    site.submit("solve", &spec).await?;
    let first = site.solving(1).await?;
    assert_eq!(nodes(&first), ["node1", "node2"]);

    site.cluster.cut_off("node1").await?;
    let second = site.solving(2).await?;
    assert_eq!(nodes(&second), ["node2", "node3"]);

    // The old first pod still runs, and holds its cores, but its key opens nothing.
    site.cluster.reconnect("node1").await?;
    let address = second[1].status.clone().unwrap().pod_ip.unwrap();
    let call = format!("/run/berth/agent/berth-rsh {address} touch /dev/shm/intruder");
    assert_mentions(&site.inside(&first[0], &call).await.unwrap_err().to_string(), "certificate");
    assert_eq!(site.inside(&second[1], "ls /dev/shm | grep intruder || true").await?, "");
    site.held("next", "resources: {cpu: 3}", berth_crds::Reason::Resources).await?;
    site.delete("next").await?;

    // Its exit with 0 is no success of the job.
    site.inside(&first[0], "touch /dev/shm/go").await?;
    site.has_pods("solve", 2).await?;
    assert_eq!(site.running("solve", 2).await?.len(), 2);

    site.cluster.stop_node("node2").await?;
    let third = site.solving(3).await?;
    assert_eq!(nodes(&third), ["node1", "node3"]);
    site.inside(&third[0], "touch /dev/shm/go").await?;
    let status = site.reaches("solve", Phase::Succeeded).await?;
    assert_eq!((status.attempts, status.disruptions, status.failures), (3, 2, 0));
    assert_eq!(site.secrets().await?, []);
    Ok(())
}

#[tokio::test]
async fn a_standby_takes_over_from_a_leader_that_is_cut_off() -> Result<()> {
    let Some(mut site) = Site::new(2, &["--set=replicas=2"]).await? else { return Ok(()) };
    let before =
        site.run("before", "tasks: 2, tasksPerNode: 1, walltime: 1h, command: [sleep, 1d]").await?;
    let leader = site.cluster.leaders_node().await?;

    site.cluster.cut_off(&leader).await?;
    let during = format!("command: ['true'], placement: {{exclude: {leader}}}");
    site.outcome("during", &during, Phase::Succeeded).await?;
    site.cluster.reconnect(&leader).await?;

    assert_ne!(site.cluster.leaders_node().await?, leader);
    let uids = |pods: &[Pod]| pods.iter().map(Pod::uid).collect::<Vec<_>>();
    assert_eq!(uids(&site.running("before", 1).await?), uids(&before));
    Ok(())
}
