//! Logs, manifests and reports.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use serde_json::json;

use crate::{Folder, Job, assert_mentions, swf};

/// On 4 cores the second must wait. The third can backfill, and the fourth would delay the second.
const JOBS: [Job; 4] =
    [[0, 100, 2, 100, -1], [1, 50, 4, 50, -1], [2, 20, 2, 90, -1], [3, 999, 2, 200, -1]];

const CLUSTER: &str = "
apiVersion: v1
kind: List
items:
- {apiVersion: v1, kind: Node, metadata: {name: n1, labels: {pool: hpc}}, status: {allocatable: {cpu: 4, memory: 4Gi}}}
- {apiVersion: v1, kind: Node, metadata: {name: n2, labels: {pool: hpc}}, status: {allocatable: {cpu: '4', memory: 16Gi}}}
- {apiVersion: v1, kind: Node, metadata: {name: n3, labels: {pool: hpc}}, spec: {unschedulable: true}, status: {allocatable: {cpu: 4}}}
- {apiVersion: v1, kind: Node, metadata: {name: login}, status: {allocatable: {cpu: 4}}}
---
{apiVersion: berth.dev/v1alpha1, kind: NodeClass, metadata: {name: hpc}, spec: {nodeSelector: {matchLabels: {pool: hpc}}}}
---
{apiVersion: berth.dev/v1alpha1, kind: Queue, metadata: {name: batch}, spec: {nodeClasses: [hpc], reserveAfter: 0s, perJob: {maxWalltime: 1h}}}
";

#[test]
fn easy_backfills_only_what_delays_nobody_and_the_figures_follow() {
    let folder = Folder::with(swf(&JOBS));
    assert_eq!(folder.schedule("log --policy easy"), ["0 100 2", "99 50 4", "0 20 2", "147 200 2"]);
    let expected = json!({
        "policy": "easy", "jobs": 4, "cores": 4, "skipped": {}, "baselines": [],
        "meanBoundedSlowdown": (1.0 + 149.0 / 50.0 + 1.0 + 347.0 / 200.0) / 4.0,
        "meanWaitSeconds": 61.5, "maxWaitSeconds": 147, "utilization": 840.0 / 1400.0,
        "promisesMade": 0, "promisesBroken": 0,
    });
    assert_eq!(folder.json("log --policy easy").to_string(), expected.to_string());
}

#[test]
fn a_schedule_replays_to_the_same_figures() {
    let folder = Folder::with(swf(&JOBS));
    assert_eq!(folder.json("log --schedule out"), folder.json("out"));
}

#[test]
fn a_log_reads_the_same_gzipped_unsorted_or_saved_on_windows() {
    let (plain, mut reversed) = (swf(&JOBS), JOBS);
    reversed.reverse();
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(plain.as_bytes()).unwrap();
    let windows = format!("\u{feff}{}\r\n", plain.replace('\n', " \r\n").replace(' ', "\t"));

    let expected = Folder::with(&plain).json("log");
    for variant in [gzip.finish().unwrap(), swf(&reversed).into(), windows.into()] {
        assert_eq!(Folder::with(variant).json("log"), expected);
    }
}

#[test]
fn a_log_reads_the_same_with_decimal_points_and_remarks() {
    let follower = "5 4 0 10 1 -1 -1 -1 10 -1 1 1 1 -1 -1 -1 4 30\n";
    let plain = swf(&JOBS) + follower;
    let decimal = swf(&JOBS).replace("MaxProcs: 4", "MaxProcs : 4 (one node)")
        + &follower.replace(' ', ".0 ");
    assert_eq!(Folder::with(decimal).json("log"), Folder::with(plain).json("log"));
}

#[test]
fn only_a_logs_comments_may_be_in_another_encoding() {
    let folder = Folder::with([b"; Universit\xe9\n", swf(&JOBS).as_bytes()].concat())
        .and("cluster", b"kind: Node\nmetadata: {name: caf\xe9}\n");
    assert_eq!(folder.json("log")["jobs"], 4);
    assert_mentions(&folder.simulate("log --cluster cluster").unwrap_err(), "line 2 is not UTF-8");
}

#[test]
fn skipped_records_are_counted_and_a_bad_line_is_named() {
    let odd = [
        [0, 0, 1, 9, -1],
        [0, 9, 1, -1, -1],
        [0, 9, -1, 9, -1],
        [0, 9, 5, 9, -1],
        [0, 9, 5, 9, -1],
        [0, 9, 1, 9, -1],
    ];
    let skipped = json!({"noRunTime": 1, "noWalltime": 1, "noCores": 1, "tooLarge": 2});
    assert_eq!(Folder::with(swf(&odd)).json("log")["skipped"], skipped);

    for (log, complaint) in [
        (swf(&JOBS).replace(" 999 ", " 9x9 "), "line 5, field 4: \"9x9\""),
        ((swf(&JOBS) + "5 4 0 10").replace('\n', "\r\n"), "line 6 has 4 fields"),
        (swf(&JOBS) + "\x1a", "The line is \"\\u{1a}\""),
        (swf(&[]), "no job records"),
        (swf(&odd[..2]), "1 with no run time, 1 with no walltime"),
    ] {
        assert_mentions(&Folder::with(log).simulate("log").unwrap_err(), complaint);
    }
}

#[test]
fn manifests_give_nodes_memory_limits_and_promises() {
    let heavy = [0, 60, 4, 60, 4 << 20];
    let folder = Folder::with(swf(&[heavy, heavy, [0, 9, 9, 9, -1], [0, 9, 1, 3601, -1]]))
        .and("cluster", CLUSTER);
    assert_eq!(folder.schedule("log --cluster cluster"), ["0 60 4", "60 60 4"]);
    let figures = folder.json("log --cluster cluster");
    assert_eq!([&figures["cores"], &figures["promisesMade"]], [8, 1]);
    assert_eq!(figures["skipped"], json!({"tooLarge": 1, "refused": 1}));

    for (from, to, complaint) in [
        ("reserveAfter", "reserveAftr", "Queue batch: spec.reserveAftr"),
        ("16Gi", "16GB", "Node n2: \"16GB\" is not an amount of memory"),
        ("[hpc]", "[gpu]", "no NodeClass named gpu"),
        ("name: n2", "name: n1", "listed twice"),
        ("n2, labels: {pool: hpc}", "n2, labels: {pool: 7}", "Node n2: metadata.labels.pool: "),
        ("1h}}}", "1h}}, quota: {cpu: 1}}", "Queue batch: \"quota\" cannot stand beside"),
        ("kind: List\nitems:", "kind:\u{a0}List\nitems:", "Line 3 has a no-break space"),
        (CLUSTER, "", "it has no Nodes"),
    ] {
        let folder = Folder::with(swf(&JOBS)).and("cluster", CLUSTER.replace(from, to));
        assert_mentions(&folder.simulate("log --cluster cluster").unwrap_err(), complaint);
    }
}

#[test]
fn the_table_and_the_page_compare_policies_and_no_input_is_overwritten() {
    let folder = Folder::with("").and("<b>", swf(&JOBS));
    let table = folder.simulate("<b> --report page --forecasts").unwrap();
    assert_mentions(
        &table.split_whitespace().collect::<Vec<_>>().join(" "),
        "Policy default easy Mean bounded",
    );
    assert_mentions(&table, "Median forecast error");
    assert_mentions(&folder.read("page"), "<h1>&lt;b&gt;</h1>");
    assert_eq!(folder.read("page").matches("<polyline").count(), 2);

    assert_mentions(&folder.simulate("<b> --schedule ./<b>").unwrap_err(), "cannot write");
    assert_eq!(folder.read("<b>"), swf(&JOBS));
}
