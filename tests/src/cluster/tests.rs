use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use serde_json::{Value, json};

use super::*;
use crate::{BUSYBOX_IMAGE, OPENMPI_IMAGE, wait_for};

async fn kubectl(cluster: &Cluster, args: &str) -> Result<String> {
    cluster.kubectl().args(args.split(' ')).run().await
}

/// Runs a pod that kube-scheduler must put on `node`, and returns its status once it is `done`.
async fn run_pod(
    cluster: &Cluster,
    node: &str,
    container: Value,
    done: fn(&Value) -> bool,
) -> Result<Value> {
    let name = container["name"].as_str().context("containers have names")?;
    let pod = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name},
        "spec": {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "restartPolicy": "Never",
            "securityContext": {"runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
        },
    });
    cluster.apply(&pod.to_string()).await?;
    let pods = Api::<Pod>::default_namespaced(cluster.client());
    wait_for(name, || async { Ok(Some(json!(pods.get(name).await?.status)).filter(done)) }).await
}

fn is_ready(status: &Value) -> bool {
    status["containerStatuses"][0]["ready"] == true
}

fn has_ended(status: &Value) -> bool {
    status["phase"] == "Succeeded" || status["phase"] == "Failed"
}

#[tokio::test]
async fn real_nodes_run_pods_and_leave_nothing_behind() -> Result<()> {
    if Cluster::is_skipped() {
        return Ok(());
    }
    let mut cluster = Cluster::start(2).await?;
    let cores = kubectl(&cluster, "get nodes --output=jsonpath={..allocatable.cpu}").await?;
    assert_eq!(cores, "4 4");

    let web = json!({
        "name": "web",
        "image": BUSYBOX_IMAGE,
        "command": ["httpd", "-f", "-p", "8080", "-h", "/etc"],
        "readinessProbe": {"httpGet": {"path": "/hostname", "port": 8080}, "periodSeconds": 1},
    });
    let web = run_pod(&cluster, "node1", web, is_ready).await?;
    let script = format!(
        "wget -qO- {}:8080/hostname && nc $KUBERNETES_SERVICE_HOST 443 -e true && mpirun -H localhost:2 --mca plm isolated /opt/solver/allreduce",
        web["podIP"].as_str().unwrap_or_default()
    );
    let client =
        json!({"name": "client", "image": OPENMPI_IMAGE, "command": ["bash", "-c", script]});
    run_pod(&cluster, "node2", client, has_ended).await?;
    let output = kubectl(&cluster, "logs client").await?;
    assert!(output.starts_with("web\n") && output.contains("the sum of 1 to 2 is 3\n"), "{output}");

    cluster.stop_kubelet("node1")?;
    wait_for("the kubelet to stop", || async { Ok(kubectl(&cluster, "logs web").await.err()) })
        .await?;
    cluster.start_kubelet("node1").await?;
    let user = wait_for("exec", || async { Ok(kubectl(&cluster, "exec web -- id -u").await.ok()) })
        .await?;
    assert_eq!(user, "1000\n");
    cluster.stop_node("node2").await?;
    assert!(kubectl(&cluster, "logs client --request-timeout=2s").await.is_err());

    let mut traces: Vec<_> = cluster._cgroups.groups().collect();
    traces.push(cluster.dir().to_owned());
    drop(cluster);
    traces.retain(|path| path.exists());
    assert!(traces.is_empty(), "{traces:?}");
    Ok(())
}
