use k8s_openapi::api::core::v1::PodStatus;
use kube::api::DeleteParams;

use super::*;

struct Fixture {
    nodes: SimulatedNodes,
    pods: Api<Pod>,
    _plane: ControlPlane,
}

impl Fixture {
    async fn new() -> Result<Self> {
        let plane = ControlPlane::start().await?;
        let gpus = SimulatedNode::new("n2").allocatable("example.com/gpu", 2).taint(
            "gpu",
            "yes",
            "NoSchedule",
        );
        let nodes = SimulatedNodes::start(&plane, [SimulatedNode::new("n1"), gpus]).await?;
        Ok(Self { nodes, pods: Api::default_namespaced(plane.client()), _plane: plane })
    }

    async fn create(&self, name: &str, node: &str) -> Result<Pod> {
        let pod = serde_json::from_value(json!({
            "metadata": {"name": name, "finalizers": ["example.com/keep"]},
            "spec": {
                "nodeName": node,
                "restartPolicy": "Never",
                "initContainers": [{"name": "setup", "image": "none"}],
                "containers": [{"name": "main", "image": "none"}],
            },
        }))?;
        Ok(self.pods.create(&PostParams::default(), &pod).await?)
    }

    async fn reaches(&self, name: &str, phase: &str) -> Result<PodStatus> {
        wait_for(&format!("{name} to be {phase}"), || async {
            let status = self.pods.get(name).await?.status;
            Ok(status.filter(|status| status.phase.as_deref() == Some(phase)))
        })
        .await
    }
}

fn exit_code(status: &PodStatus) -> Option<i32> {
    let main = status.container_statuses.as_ref()?.first()?;
    Some(main.state.as_ref()?.terminated.as_ref()?.exit_code)
}

#[tokio::test]
async fn pods_run_until_something_ends_them() -> Result<()> {
    let lab = Fixture::new().await?;
    let failing = lab.create("failing", "n1").await?;
    let mut addresses = vec![lab.reaches("failing", "Running").await?.pod_ip];
    for name in ["late", "deleted", "idle"] {
        lab.create(name, "n1").await?;
        let address = lab.reaches(name, "Running").await?.pod_ip;
        assert!(address.is_some() && !addresses.contains(&address));
        addresses.push(address);
    }

    lab.nodes.finish(&failing, 3).await?;
    assert_eq!(exit_code(&lab.reaches("failing", "Failed").await?), Some(3));
    assert!(lab.nodes.finish(&failing, 0).await.is_err());

    let deadline = Patch::Merge(json!({"spec": {"activeDeadlineSeconds": 2}}));
    lab.pods.patch("late", &PatchParams::default(), &deadline).await?;
    let late = lab.reaches("late", "Failed").await?;
    assert_eq!((late.reason.as_deref(), exit_code(&late)), (Some("DeadlineExceeded"), Some(143)));

    lab.pods.delete("deleted", &DeleteParams::default()).await?;
    assert_eq!(exit_code(&lab.reaches("deleted", "Failed").await?), Some(143));
    wait_for("the kubelet to confirm the deletion", || async {
        let grace = lab.pods.get("deleted").await?.metadata.deletion_grace_period_seconds;
        Ok(grace.filter(|grace| *grace == 0))
    })
    .await?;

    lab.nodes.finish_pods_after(Duration::from_secs(1));
    assert_eq!(exit_code(&lab.reaches("idle", "Succeeded").await?), Some(0));
    Ok(())
}

#[tokio::test]
async fn a_frozen_node_leaves_its_pods_to_the_test() -> Result<()> {
    let lab = Fixture::new().await?;
    lab.nodes.freeze("n1");
    lab.create("held", "n1").await?;
    let refused = lab.create("refused", "n1").await?;
    lab.create("elsewhere", "n2").await?;
    lab.reaches("elsewhere", "Running").await?;
    assert_eq!(lab.reaches("held", "Pending").await?.start_time, None);

    lab.nodes.reject(&refused, "OutOfcpu").await?;
    lab.nodes.thaw("n1");
    lab.reaches("held", "Running").await?;
    let refused = lab.reaches("refused", "Failed").await?;
    assert_eq!((refused.reason.as_deref(), refused.container_statuses), (Some("OutOfcpu"), None));
    Ok(())
}

#[tokio::test]
async fn nodes_have_only_what_they_were_given() -> Result<()> {
    let lab = Fixture::new().await?;
    lab.nodes.set_ready("n1", false).await?;
    let plain = json!(lab.nodes.nodes().get("n1").await?);
    let gpus = json!(lab.nodes.nodes().get("n2").await?);

    assert_eq!(plain["spec"]["taints"], Value::Null);
    assert_eq!(plain["status"]["conditions"][0]["status"], "False");
    assert_eq!(
        gpus["spec"]["taints"],
        json!([{"key": "gpu", "value": "yes", "effect": "NoSchedule"}])
    );
    assert_eq!(gpus["status"]["conditions"][0]["status"], "True");
    assert_eq!(gpus["status"]["allocatable"]["example.com/gpu"], "2");
    Ok(())
}
