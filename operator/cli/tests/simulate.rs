//! `berth simulate`, as users call it.

use std::{fs, io::Write, process::Command};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tempfile::TempDir;

/// Submit time, run time, cores, walltime and KB a core.
type Job = [i64; 5];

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

fn swf(jobs: &[Job]) -> String {
    let line = |(id, [submit, run, cores, walltime, memory]): (u32, &Job)| {
        format!("{id} {submit} 7 {run} {cores} -1 -1 -1 {walltime} {memory} 1 1 1 -1 -1 -1 -1 -1\n")
    };
    "; MaxProcs: 4\n".to_owned() + &(1..).zip(jobs).map(line).collect::<String>()
}

struct Folder(TempDir);

impl Folder {
    fn with(log: impl AsRef<[u8]>) -> Self {
        Self(TempDir::new().unwrap()).and("log", log)
    }

    fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The output, or else the error.
    fn simulate(&self, words: &str) -> Result<String, String> {
        let mut berth = Command::new(env!("CARGO_BIN_EXE_berth"));
        let output =
            berth.current_dir(&self.0).arg("simulate").args(words.split(' ')).output().unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    fn json(&self, words: &str) -> Value {
        serde_json::from_str(&self.simulate(&format!("{words} -o json")).unwrap()).unwrap()
    }

    /// Fields 3 to 5 of each job as simulated.
    fn schedule(&self, words: &str) -> Vec<String> {
        self.simulate(&format!("{words} --schedule out")).unwrap();
        let fields = |line: &str| line.split(' ').collect::<Vec<_>>()[2..5].join(" ");
        self.read("out").lines().filter(|line| !line.starts_with(';')).map(fields).collect()
    }
}

#[track_caller]
fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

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
    assert_eq!(figures["skipped"], json!({"tooLarge": 1, "overMaxWalltime": 1}));

    for (from, to, complaint) in [
        ("reserveAfter", "reserveAftr", "Queue batch: spec.reserveAftr"),
        ("16Gi", "16GB", "Node n2: \"16GB\" is not an amount of memory"),
        ("[hpc]", "[gpu]", "NodeClass gpu"),
        ("name: n2", "name: n1", "listed twice"),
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
