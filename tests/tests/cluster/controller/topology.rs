//! Packing gangs into racks, and keeping MPI jobs to one class.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::SimulatedNode;

use super::Site;
use crate::jobs::{assert_mentions, nodes};

const LEVELS: &str =
    "topology: [{name: block, label: example.com/block}, {name: rack, label: example.com/rack}]";

fn racked(name: &str, block: &str, rack: &str) -> SimulatedNode {
    SimulatedNode::new(name).label("example.com/block", block).label("example.com/rack", rack)
}

/// Two blocks of two racks of two nodes, whose names say nothing of where they stand.
async fn tree() -> Result<Site> {
    let place = |n: usize| racked(&format!("n{n}"), ["b1", "b2"][n % 2], ["r9", "r10"][n / 2 % 2]);
    let site = Site::with((0..8).map(place), &[]).await?;
    site.define("NodeClass", "all", LEVELS).await?;
    site.class("all", |_| true).await?;
    Ok(site)
}

#[tokio::test]
async fn a_gang_takes_the_fewest_domains_and_is_ranked_in_their_order() -> Result<()> {
    let site = tree().await?;
    site.run("first", "tasks: 4, placement: {include: n0}").await?;
    let pods = site.run("job", "launch: MPI, command: [a], tasks: 16").await?;
    assert_eq!(nodes(&pods), ["n1", "n5", "n3", "n7"]);
    let domains = site.placed("job").await?.1.domains;
    let spans: Vec<_> =
        domains.iter().map(|it| (&*it.level, it.count, it.names.join(" "))).collect();
    assert_eq!(spans, [("block", 1, "b2".into()), ("rack", 2, "r9 r10".into())]);

    // That leaves one rack whole, and half of another.
    assert_eq!(nodes(&site.run("small", "").await?), ["n4"]);
    Ok(())
}

#[tokio::test]
async fn within_holds_until_it_relaxes_and_so_does_its_promise() -> Result<()> {
    let site = tree().await?;
    site.run("busy", "tasks: 16, walltime: 1h, placement: {include: 'n[0-3]'}").await?;
    let within =
        |rest| format!("tasks: 8, walltime: 1m, placement: {{topology: {{within: {rest}}}}}");

    let message = site.held("rigid", &within("rack"), Reason::Resources).await?;
    assert_mentions(&message, "There is room for it, but not within one rack");
    let message = site.held("typo", &within("row"), Reason::Unschedulable).await?;
    assert_mentions(&message, "No NodeClass has a topology level named row.");
    let too_wide = "tasks: 9, placement: {topology: {within: rack}}";
    assert_mentions(&site.held("wide", too_wide, Reason::Unschedulable).await?, "within one rack");

    site.define("Queue", "promised", "reserveAfter: 0s").await?;
    let promise = site.promise("promised", &format!("queue: promised, {}", within("rack"))).await?;
    assert_eq!(promise.nodes, "n[0,4]");

    site.submit("yielding", &within("rack, relaxAfter: 3s")).await?;
    let (_, placed) = site.placed("yielding").await?;
    assert_eq!(placed.domains.iter().map(|it| it.count).collect::<Vec<_>>(), [1, 2]);
    assert_mentions(&placed.message, "no longer had to keep within one rack");
    assert_eq!(site.status("rigid").await?.phase, Phase::Pending);
    Ok(())
}

#[tokio::test]
async fn the_example_waits_for_its_fewest_nodes_in_one_rack() -> Result<()> {
    let node = |(name, rack, cores): (&str, _, u32)| {
        racked(name, "b1", rack)
            .allocatable("cpu", cores)
            .allocatable("memory", format!("{}Gi", 4 * cores))
    };
    let racks = [
        ("n1", "r1", 64),
        ("n2", "r1", 128),
        ("n3", "r1", 128),
        ("n4", "r1", 64),
        ("n5", "r1", 128),
        ("n6", "r2", 128),
        ("n7", "r2", 128),
    ];
    let site = Site::with(racks.map(node), &[]).await?;
    let busy = site.run("busy", "walltime: 1h, placement: {include: n3}").await?;
    site.plane.apply(include_str!("../../../../examples/packed-mpi.yaml")).await?;
    let status = site.waits("packed", Reason::Resources).await?;
    assert_mentions(&status.message, "not on 5 nodes (placement.compact) and within one rack");

    site.nodes.finish(&busy[0], 0).await?;
    assert_eq!(nodes(&site.running("packed", 1).await?), ["n1", "n2", "n3", "n4", "n5"]);
    let slots = site.status("packed").await?.allocation.into_iter().map(|share| share.tasks);
    assert_eq!(slots.collect::<Vec<_>>(), [64, 128, 128, 64, 128]);
    Ok(())
}

#[tokio::test]
async fn an_mpi_job_stays_in_one_class_unless_it_lists_several() -> Result<()> {
    let node = |(name, cpu)| SimulatedNode::new(name).label("cpu", cpu);
    let site =
        Site::with([("n1", "rome"), ("n2", "milan"), ("n3", "milan")].map(node), &[]).await?;
    for class in ["rome", "milan"] {
        let selector = format!("nodeSelector: {{matchLabels: {{cpu: {class}}}}}");
        site.define("NodeClass", class, &selector).await?;
        site.class(class, |_| true).await?;
    }
    let mpi = |rest| format!("launch: MPI, command: [a], {rest}");
    let message = site.held("wide", &mpi("tasks: 9"), Reason::Unschedulable).await?;
    assert_mentions(&message, "in one NodeClass");
    let message =
        site.held("narrow", "tasks: 5, placement: {maxNodes: 1}", Reason::Unschedulable).await?;
    assert_mentions(&message, "on 1 node (placement.maxNodes)");

    assert_eq!(nodes(&site.run("one", &mpi("tasks: 5")).await?), ["n2", "n3"]);
    let both = mpi("tasks: 7, placement: {nodeClasses: [rome, milan]}");
    assert_eq!(nodes(&site.run("both", &both).await?), ["n1", "n3"]);
    Ok(())
}
