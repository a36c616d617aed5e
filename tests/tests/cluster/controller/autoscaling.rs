//! ProvisioningRequests. No autoscaler runs: the tests add the nodes.

use anyhow::Result;
use berth_crds::{Reason, labels};
use berth_lab::{SimulatedNode, wait_for};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::assert_mentions;

/// Installs the API from the file that `BERTH_LAB_PROVISIONING_CRD` names, or else with no schema.
async fn install_api(site: &Site) -> Result<()> {
    const NAME: &str = "provisioningrequests.autoscaling.x-k8s.io";
    const SPEC: &str = "spec: {group: autoscaling.x-k8s.io, scope: Namespaced, names: {kind: ProvisioningRequest, plural: provisioningrequests},
        versions: [{name: v1, served: true, storage: true, subresources: {status: {}},
                    schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}";
    match std::env::var("BERTH_LAB_PROVISIONING_CRD") {
        Ok(file) => drop(site.plane.apply(&std::fs::read_to_string(file)?).await?),
        Err(_) => {
            site.apply("apiextensions.k8s.io/v1", "CustomResourceDefinition", NAME, SPEC).await?
        }
    }
    site.kubectl(&format!("wait crd/{NAME} --for=condition=Established")).await.map(drop)
}

async fn all(site: &Site, kind: &str, holds: impl Fn(&[Value]) -> bool) -> Result<Vec<Value>> {
    wait_for(kind, || async {
        let mut list: Value =
            serde_json::from_str(&site.kubectl(&format!("get {kind} -o json")).await?)?;
        Ok(Some(serde_json::from_value::<Vec<_>>(list["items"].take())?).filter(|it| holds(it)))
    })
    .await
}

async fn only_request(site: &Site, holds: impl Fn(&Value) -> bool) -> Result<Value> {
    Ok(all(site, "provisioningrequests", |all| matches!(all, [one] if holds(one))).await?.remove(0))
}

#[tokio::test]
async fn a_gang_that_lacks_capacity_publishes_its_whole_demand() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    site.plane.apply(include_str!("../../../../examples/autoscaling.yaml")).await?;
    site.until("burst", |it| it.message.contains("no ProvisioningRequest API")).await?;
    install_api(&site).await?;
    assert_mentions(
        &site.waits("burst", Reason::Resources).await?.message,
        "NodeClass cloud to grow",
    );

    let request = only_request(&site, |_| true).await?;
    assert_eq!(
        request["spec"]["provisioningClassName"],
        "best-effort-atomic-scale-up.autoscaling.x-k8s.io"
    );
    assert_eq!(request["metadata"]["ownerReferences"][0]["name"], "burst");
    let templates = all(&site, "podtemplates", |all| all.len() == 2).await?;
    for (at, (count, cores)) in [(2, "4"), (1, "2")].into_iter().enumerate() {
        let (set, pod) = (&request["spec"]["podSets"][at], &templates[at]["template"]["spec"]);
        assert_eq!(
            (&set["count"], &set["podTemplateRef"]["name"]),
            (&json!(count), &templates[at]["metadata"]["name"])
        );
        assert_eq!(
            pod["containers"][0]["resources"]["requests"],
            json!({"cpu": cores, "memory": format!("{cores}Gi")})
        );
        assert_mentions(&pod["affinity"].to_string(), "example.com/pool");
        assert_mentions(&pod["tolerations"].to_string(), "example.com/cloud");
    }

    site.kill_operator().await?;
    site.start_operator().await?;
    site.run("unrelated", "tasks: 1").await?;
    let name = &request["metadata"]["name"];
    assert_eq!(only_request(&site, |_| true).await?["metadata"]["name"], *name);
    let failed = "conditions: [{type: Failed, status: 'True', reason: Full, message: full, lastTransitionTime: '2020-01-01T00:00:00Z'}]";
    site.set_status(&format!("provisioningrequests/{}", name.as_str().unwrap()), failed).await?;
    only_request(&site, |it| it["metadata"]["name"] != *name).await?;

    for node in ["c1", "c2", "c3"].map(SimulatedNode::new) {
        site.nodes
            .add(node.label("example.com/pool", "cloud").taint(
                "example.com/cloud",
                "yes",
                "NoSchedule",
            ))
            .await?;
    }
    let pods = site.running("burst", 1).await?;
    assert!(pods.iter().all(|pod| pod.annotations()[labels::SAFE_TO_EVICT] == "false"));
    all(&site, "provisioningrequests", <[Value]>::is_empty).await.map(drop)
}

#[tokio::test]
async fn no_nodes_are_asked_for_beyond_a_quota_or_without_leave() -> Result<()> {
    let site = Site::new(1).await?;
    install_api(&site).await?;
    site.set_up("NodeClass", "fixed", "").await?;
    site.set_up(
        "NodeClass",
        "cloud",
        "nodeSelector: {matchLabels: {pool: cloud}}, autoscaling: {parameters: {a: b}}",
    )
    .await?;
    site.set_up("Queue", "default", "quota: {cpu: 12}").await?;
    site.held("pinned", "tasks: 8, placement: {nodeClasses: [fixed]}", Reason::Unschedulable)
        .await?;
    site.held("over", "tasks: 13", Reason::Unschedulable).await?;
    site.held("first", "tasks: 8", Reason::Resources).await?;
    site.held("second", "tasks: 8", Reason::Unschedulable).await?;
    let request =
        only_request(&site, |it| it["metadata"]["ownerReferences"][0]["name"] == "first").await?;
    assert_eq!(request["spec"]["parameters"], json!({"a": "b"}));

    site.edit("first", "suspend: true").await?;
    let request =
        only_request(&site, |it| it["metadata"]["ownerReferences"][0]["name"] == "second").await?;

    site.set_up(
        "NodeClass",
        "dear",
        "nodeSelector: {matchLabels: {pool: dear}}, weight: 5, autoscaling: {}",
    )
    .await?;
    let full = "conditions: [{type: Provisioned, status: 'False', reason: Full, message: full, lastTransitionTime: '2020-01-01T00:00:00Z'}]";
    site.set_status(
        &format!("provisioningrequests/{}", request["metadata"]["name"].as_str().unwrap()),
        full,
    )
    .await?;
    site.until("second", |it| it.message.contains("NodeClass dear to grow")).await?;
    only_request(&site, |it| it["spec"]["parameters"].is_null()).await.map(drop)
}
