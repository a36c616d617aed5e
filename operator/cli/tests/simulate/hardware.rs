//! Memory, racks and slow nodes.

use serde_json::json;

use crate::{Folder, assert_mentions, swf};

/// Six nodes of one core in three racks. `n1` has the most memory.
fn racks() -> String {
    let node = |number: u32| {
        let (rack, memory) = (number % 3, if number == 1 { 64 } else { 4 });
        format!(
            "{{kind: Node, metadata: {{name: n{number}, labels: {{rack: r{rack}, memory: m{memory}}}}}, status: {{allocatable: {{cpu: 1, memory: {memory}Gi}}}}}}\n---\n"
        )
    };
    (1..=6).map(node).collect::<String>()
        + "{apiVersion: berth.dev/v1alpha1, kind: NodeClass, metadata: {name: all}, spec: {topology: [{name: rack, label: rack}]}}\n"
}

#[test]
fn nodes_are_chosen_by_memory_and_spills_are_limited() {
    let jobs = [[0, 100, 5, 100, 1 << 20], [1, 100, 1, 100, 1 << 20], [2, 10, 1, 10, 32 << 20]];
    let limit = "---\n{apiVersion: berth.dev/v1alpha1, kind: NodeClass, metadata: {name: big}, spec: {nodeSelector: {matchLabels: {memory: m64}}, spill: {maxShare: 0%}}}";
    let folder = Folder::with(swf(&jobs)).and("free", racks()).and("limited", racks() + limit);
    assert_eq!(folder.schedule("log --cluster free"), ["0 100 5", "0 100 1", "99 10 1"]);
    assert_eq!(folder.schedule("log --cluster limited"), ["0 100 5", "99 100 1", "0 10 1"]);
}

#[test]
fn a_placement_applies_to_every_job_and_extra_domains_are_counted() {
    let jobs = [[0, 100, 1, 100, -1], [1, 100, 2, 100, -1], [2, 100, 3, 100, -1]];
    let folder = Folder::with(swf(&jobs)).and("racks", racks().replace("64Gi", "4Gi"));
    let figures = folder.json("log --cluster racks --policy default,first-fit");
    assert_eq!(figures["topology"], json!([{"level": "rack", "meanExtraDomains": 0.0}]));
    assert!(figures["baselines"][0]["topology"][0]["meanExtraDomains"].as_f64() > Some(0.0));

    let placed = |yaml| folder.simulate(&format!("log --cluster racks --placement {yaml}"));
    assert_mentions(&placed(r#"{"topology":{"within":"rack"}}"#).unwrap(), "1 too large");
    assert_mentions(&placed(r#"{"topology":{"within":"row"}}"#).unwrap_err(), "level named row");
    assert_mentions(&placed(r#"{"maxNode":2}"#).unwrap_err(), "maxNode is not a field");
}

#[test]
fn a_slow_node_is_avoided_after_three_of_its_jobs() {
    let folder = Folder::with(swf(&[[0, 60, 1, 3600, -1]; 300])).and("racks", racks());
    let figures = folder.json("log --cluster racks --slow n3=10");
    assert_eq!(
        (&figures["suspectedNodes"], &figures["jobsOnSlowNodes"]),
        (&json!("n3"), &json!(3))
    );
    assert_eq!(figures["baselines"][0]["jobsOnSlowNodes"], 6);
    assert_mentions(
        &folder.simulate("log --cluster racks --slow n7=2").unwrap_err(),
        "no Node named n7",
    );
    assert_mentions(&folder.simulate("log --cluster racks --slow n3").unwrap_err(), "as in n3=10");
}
