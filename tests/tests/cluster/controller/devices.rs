//! Dynamic Resource Allocation, with the real scheduler and claim controller.

use anyhow::Result;
use berth_crds::Reason;

use super::Site;
use crate::jobs::{assert_mentions, main_container, nodes};

const DRA: &str = "resource.k8s.io/v1";

async fn add_gpus(site: &Site, node: &str, memory: &str) -> Result<()> {
    let gpu = |name| format!("{{name: {name}, capacity: {{memory: {{value: {memory}}}}}}}");
    let spec = format!(
        "spec: {{driver: gpu.example.com, nodeName: {node}, pool: {{name: {node}, generation: 1, resourceSliceCount: 1}}, devices: [{}, {}]}}",
        gpu("first"),
        gpu("second")
    );
    site.apply(DRA, "ResourceSlice", node, &spec).await
}

fn claiming(source: &str) -> String {
    format!("walltime: 1h, template: {{spec: {{resourceClaims: [{{name: gpu, {source}}}]}}}}")
}

#[tokio::test]
async fn the_plan_counts_devices_and_kube_scheduler_allocates_them() -> Result<()> {
    let site = Site::new(3).await?;
    if !site.kubectl("api-versions").await?.lines().any(|it| it == DRA) {
        berth_lab::progress("Skipping a test of devices, which need Kubernetes 1.34");
        return Ok(());
    }
    let _others = (
        site.plane.start_scheduler(&[])?,
        site.plane.start_controllers("resourceclaim-controller", &[])?,
    );
    let (large, any) = (
        claiming("resourceClaimTemplateName: large-gpu"),
        claiming("resourceClaimTemplateName: any"),
    );
    assert_mentions(
        &site.held("early", &any, Reason::Devices).await?,
        "ResourceClaimTemplate any does not exist",
    );
    site.delete("early").await?;

    let class = r#"spec: {selectors: [{cel: {expression: "device.driver == 'gpu.example.com'"}}]}"#;
    site.apply(DRA, "DeviceClass", "gpu.example.com", class).await?;
    add_gpus(&site, "n2", "16Gi").await?;
    add_gpus(&site, "n3", "80Gi").await?;
    site.plane.apply(include_str!("../../../../examples/devices.yaml")).await?;
    let train = site.running("train", 1).await?;
    assert_eq!(nodes(&train), ["n3", "n3"]);
    let claims = main_container(&train[0]).resources.as_ref().and_then(|it| it.claims.as_ref());
    assert_eq!(claims.unwrap()[0].name, "gpu");

    let message = site.held("next", &large, Reason::Resources).await?;
    assert_mentions(&message, "Waiting for devices of class gpu.example.com");
    let message = site.held("huge", &format!("tasks: 3, {large}"), Reason::Unschedulable).await?;
    assert_mentions(&message, "cannot hold 3 tasks of 1 devices");

    let one = "devices: {requests: [{name: gpu, exactly: {deviceClassName: gpu.example.com}}]}";
    site.apply(DRA, "ResourceClaimTemplate", "any", &format!("spec: {{spec: {{{one}}}}}")).await?;
    site.apply(DRA, "ResourceClaim", "shared", &format!("spec: {{{one}}}")).await?;
    let sharing = format!("tasks: 3, {}", claiming("resourceClaimName: shared"));
    assert_eq!(nodes(&site.run("sharing", &sharing).await?), ["n2"; 3]);
    assert_eq!(
        nodes(&site.run("small", &format!("resources: {{cpu: 100m}}, {any}")).await?),
        ["n2"]
    );

    site.finish_all(&train, 0).await?;
    assert_eq!(nodes(&site.running("next", 1).await?), ["n3"]);
    Ok(())
}
