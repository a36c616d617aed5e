//! What a job's pods are given.

use anyhow::Result;
use berth_crds::{Phase, labels};
use berth_lab::{SimulatedNode, wait_for};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::ListParams};
use serde_json::{Value, json};

use super::{Site, plain_nodes};
use crate::jobs::{assert_mentions, fields, main_container, nodes};

fn resources(pod: &Pod) -> Value {
    json!(main_container(pod).resources)
}

fn variable<'a>(pod: &'a Pod, name: &str) -> Option<&'a str> {
    main_container(pod).env.iter().flatten().find(|it| it.name == name)?.value.as_deref()
}

#[tokio::test]
async fn each_task_is_a_pod_that_knows_its_place() -> Result<()> {
    let site = Site::with(
        plain_nodes(2).map(|node| node.allocatable("rdma/hca", 1).allocatable("cpu", 5)),
        &[],
    )
    .await?;
    let spec = "tasks: 3, walltime: 1h, resources: {cpu: 2500m, memory: 1Gi}, resourcesPerNode: {rdma/hca: 1}, \
                template: {metadata: {labels: {team: a}}}";
    let pods = site.run("job", spec).await?;
    assert_eq!(nodes(&pods), ["n1", "n1", "n2"]);

    let plain = fields("requests: {cpu: 2500m, memory: 1Gi}, limits: {memory: 1Gi}");
    let with_card = fields(
        "requests: {cpu: 2500m, memory: 1Gi, rdma/hca: '1'}, limits: {memory: 1Gi, rdma/hca: '1'}",
    );
    assert_eq!(
        pods.iter().map(resources).collect::<Vec<_>>(),
        [with_card.clone(), plain, with_card]
    );

    let deadline = site.status("job").await?.deadline.unwrap().0.as_second().to_string();
    for (name, value) in [
        ("BERTH_JOB", "job"),
        ("BERTH_INDEX", "2"),
        ("BERTH_TASKS", "3"),
        ("BERTH_NODE", "n2"),
        ("BERTH_NODES", "2"),
        ("BERTH_ATTEMPT", "1"),
        ("BERTH_DEADLINE", &deadline),
        ("OMP_NUM_THREADS", "2"),
    ] {
        assert_eq!(variable(&pods[2], name), Some(value), "{name}");
    }
    assert_eq!(pods[2].labels()["team"], "a");
    Ok(())
}

#[tokio::test]
async fn an_mpi_job_is_a_pod_a_node_with_keys_for_as_long_as_it_runs() -> Result<()> {
    let sized = |name, cores| SimulatedNode::new(name).allocatable("cpu", cores);
    let site = Site::with([sized("n1", 2), sized("n2", 8), sized("n3", 4)], &[]).await?;
    let spec = "launch: MPI, tasks: 11, resources: {memory: 1Gi}, command: [mpirun, a], env: [{name: OMP_NUM_THREADS, value: '7'}]";
    let pods = site.run("job", spec).await?;
    assert_eq!(nodes(&pods), ["n2", "n3"]);
    assert_eq!(resources(&pods[1])["requests"], fields("cpu: '3', memory: 3Gi"));
    assert_eq!(variable(&pods[1], "OMP_NUM_THREADS"), Some("7"));

    let gang = wait_for("the gang's addresses", || async {
        Ok(site.pods_of("job").await?[0].annotations().get("berth.dev/gang").cloned())
    });
    let address = |pod: &Pod| pod.status.clone().unwrap().pod_ip.unwrap();
    assert_eq!(gang.await?, format!("{} 8\n{} 3\n", address(&pods[0]), address(&pods[1])));
    assert_eq!(site.secrets().await?.len(), 1);

    // A worker that does not end with the command is stopped.
    site.nodes.finish(&pods[0], 0).await?;
    assert_eq!(site.reaches("job", Phase::Succeeded).await?.exit_code, Some(0));
    assert_eq!(site.released("job").await?.len(), 2);
    assert_eq!(site.secrets().await?, []);
    Ok(())
}

#[tokio::test]
async fn the_longest_job_names_give_valid_and_distinct_pods() -> Result<()> {
    let site = Site::new(1).await?;
    for last in ["a", "b"] {
        let name = format!("{}{last}", "1.x".repeat(84));
        site.submit(&name, "launch: MPI, command: [a]").await?;
        site.reaches(&name, Phase::Running).await?;
    }
    let pods = site.pods.list(&ListParams::default()).await?.items;
    assert_eq!(pods.len(), 2);
    assert_ne!(pods[0].labels()[labels::JOB], pods[1].labels()[labels::JOB]);
    Ok(())
}

#[tokio::test]
async fn a_pytorch_pod_has_a_process_for_each_of_its_gpus() -> Result<()> {
    let node = berth_lab::SimulatedNode::new("n1").allocatable("nvidia.com/gpu", 4);
    let site = Site::with([node], &[]).await?;
    let spec = "tasks: 2, command: [torchrun, train.py]";
    assert_mentions(&site.submit("alone", spec).await.unwrap_err().to_string(), "launch: PyTorch");
    let lopsided = format!("{spec}, launch: PyTorch, resourcesPerNode: {{nvidia.com/gpu: 2}}");
    assert_mentions(
        &site.submit("lopsided", &lopsided).await.unwrap_err().to_string(),
        "first pod",
    );

    let pods = site
        .run("train", &format!("{spec}, launch: PyTorch, resources: {{cpu: 2, nvidia.com/gpu: 2}}"))
        .await?;
    for (pod, role) in pods.iter().zip(["lead", "follow"]) {
        let command = main_container(pod).command.as_ref().unwrap().join(" ");
        [role, "--torch=2 -- torchrun"]
            .into_iter()
            .for_each(|part| assert_mentions(&command, part));
    }
    site.finish_all(&pods[..1], 0).await?;
    site.finish_all(&pods[1..], 3).await?;
    assert_eq!(site.reaches("train", Phase::Failed).await?.exit_code, Some(3));
    Ok(())
}
