//! Mixed hardware: which nodes fill first, and what a NodeClass reports.

use anyhow::Result;
use berth_crds::{Reason, node_class::Overlap};
use berth_lab::SimulatedNode;

use super::{Site, plain_nodes};
use crate::jobs::{assert_mentions, nodes};

/// Named so that the scarcest comes first.
fn mixed_nodes() -> [SimulatedNode; 3] {
    [("a-huge", "huge", 1536), ("b-large", "large", 768), ("c-standard", "standard", 384)].map(
        |(name, kind, memory)| {
            let node = SimulatedNode::new(name).label("memory", kind);
            node.allocatable("cpu", 40).allocatable("memory", format!("{memory}Gi"))
        },
    )
}

#[tokio::test]
async fn with_no_classes_each_job_takes_the_least_scarce_node_that_suits_it() -> Result<()> {
    let gpu = SimulatedNode::new("a-gpu").allocatable("nvidia.com/gpu", 1);
    let site = Site::with(mixed_nodes().into_iter().chain([gpu]), &[]).await?;
    for (job, resources, node) in [
        ("small", "cpu: 39, memory: 8Gi", "c-standard"),
        ("large", "cpu: 1, memory: 16Gi", "b-large"),
        ("huge", "cpu: 1, memory: 30Gi", "a-huge"),
        ("spills", "cpu: 39", "b-large"),
        ("spills-further", "cpu: 39", "a-huge"),
        ("last", "cpu: 2", "a-gpu"),
    ] {
        assert_eq!(nodes(&site.run(job, &format!("resources: {{{resources}}}")).await?), [node]);
    }
    assert_mentions(&site.placed("large").await?.1.message, "16.0 GiB of memory a core");
    assert_mentions(&site.placed("spills").await?.1.message, "first choice had no room");
    Ok(())
}

#[tokio::test]
async fn the_example_limits_spills_even_across_a_restart() -> Result<()> {
    let mut site = Site::with(mixed_nodes(), &[super::LEASE]).await?;
    site.plane.apply(include_str!("../../../../examples/mixed-memory.yaml")).await?;
    assert_eq!(site.placed("align").await?.0, "c-standard");
    assert_eq!(site.placed("assemble").await?.0, "b-large");
    site.run("filler", "queue: mixed, tasks: 32").await?;

    let message = site.held("long", "queue: mixed, walltime: 5h", Reason::Resources).await?;
    assert_mentions(&message, "1 node by spill.maxWalltime");
    let short = "queue: mixed, walltime: 4h, tasks: 6";
    let first = site.run("first", short).await?;
    assert_eq!(site.placed("first").await?.1.spilled_onto, ["large"]);

    site.kill_operator().await?;
    site.start_operator().await?;
    assert_mentions(&site.held("second", short, Reason::Resources).await?, "spill.maxShare");
    site.edit("first", "walltime: 5h").await?;
    site.until("first", |it| it.message.contains("allows a job that spills 4h at most")).await?;
    for pod in &first {
        site.nodes.finish(pod, 0).await?;
    }
    assert_eq!(site.placed("second").await?.0, "b-large");
    Ok(())
}

#[tokio::test]
async fn weights_override_scarcity_and_features_choose_classes() -> Result<()> {
    let site = Site::with(mixed_nodes(), &[]).await?;
    let class = |kind, rest| format!("nodeSelector: {{matchLabels: {{memory: {kind}}}}}, {rest}");
    site.define("NodeClass", "huge", &class("huge", "weight: -1")).await?;
    site.define("NodeClass", "large", &class("large", "weight: 5, features: [rome]")).await?;
    site.define("NodeClass", "all", "features: [ib]").await?;
    site.class("all", |_| true).await?;

    site.submit("plain", "").await?;
    let (node, why) = site.placed("plain").await?;
    assert_eq!(node, "a-huge");
    assert_mentions(&why.message, "lowest weight");
    assert_eq!(nodes(&site.run("both", "placement: {features: [rome, ib]}").await?), ["b-large"]);
    let message = site.held("typo", "placement: {features: [roma]}", Reason::Unschedulable).await?;
    assert_mentions(&message, "No NodeClass has the feature roma.");

    site.submit("misspelt", "placement: {exclude: 'a-huge,n[08-09]'}").await?;
    assert_mentions(&site.placed("misspelt").await?.1.message, "No node is named n[08-09].");
    Ok(())
}

#[tokio::test]
async fn a_class_reports_its_nodes_use_stranded_cores_and_overlaps() -> Result<()> {
    let site = Site::with(plain_nodes(3).map(|node| node.label("pool", "a")), &[]).await?;
    site.kubectl("label node n3 spare=yes").await?;
    site.kubectl("cordon n3").await?;
    let topology = "topology: [{name: rack, label: spare}]";
    site.define("NodeClass", "all", topology).await?;
    site.define("NodeClass", "spare", "nodeSelector: {matchLabels: {spare: 'yes'}}").await?;
    site.foreign_pod("service", "n1", "resources: {requests: {cpu: 1, memory: 12Gi}}").await?;

    let status = site.class("all", |it| it.stranded_cores > 0 && !it.overlaps.is_empty()).await?;
    assert_eq!((status.nodes, status.ready_nodes, &*status.node_names), (3, 2, "n[1-3]"));
    assert_eq!((&*status.capacity["memory"], &*status.used["memory"]), ("48Gi", "12Gi"));
    assert_eq!((status.stranded_cores, status.unlabelled_nodes.as_deref()), (2, Some("n[1-2]")));
    assert_eq!(status.overlaps, [Overlap { node_class: "spare".into(), nodes: 1 }]);

    site.kubectl("delete pod service").await?;
    assert_eq!(site.class("all", |it| it.used["cpu"] == "0").await?.stranded_cores, 0);
    Ok(())
}
