//! Queues, accounts, licences, arrays, dependencies and preemption.

use serde_json::json;

use crate::{Folder, assert_mentions};

/// Submit time, run time, cores, walltime, and a number that is both the user and the group.
type Job = [i64; 5];

fn log(jobs: &[Job]) -> String {
    let line = |(id, [submit, run, cores, walltime, user]): (u32, &Job)| {
        format!(
            "{id} {submit} 0 {run} {cores} -1 -1 -1 {walltime} -1 1 {user} {user} -1 -1 -1 -1 -1\n"
        )
    };
    (1..).zip(jobs).map(line).collect()
}

fn node(name: &str, cores: u32) -> String {
    format!(
        "{{kind: Node, metadata: {{name: {name}, labels: {{pool: {name}}}}}, status: {{allocatable: {{cpu: {cores}, memory: 64Gi}}}}}}"
    )
}

fn object(kind: &str, metadata: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: berth.dev/v1alpha1, kind: {kind}, metadata: {{name: {metadata}}}, spec: {{{spec}}}}}"
    )
}

/// For the records of a group, in a namespace of its own.
fn model(group: u32, spec: &str) -> String {
    let metadata =
        format!("m{group}, namespace: g{group}, annotations: {{berth.dev/records: group={group}}}");
    object("HpcJob", &metadata, spec)
}

fn site(log: &str, objects: &[String]) -> Folder {
    Folder::with(log).and("site", objects.join("\n---\n"))
}

const RUN: &str = "log --cluster site";

#[test]
fn a_route_uses_both_pools_where_first_match_uses_one() {
    let pool = |it| {
        let class =
            object("NodeClass", it, &format!("nodeSelector: {{matchLabels: {{pool: {it}}}}}"));
        [node(it, 2), class, object("Queue", it, &format!("nodeClasses: [{it}]"))]
    };
    let objects =
        [&pool("a")[..], &pool("b"), &[object("Queue", "entry", "routeTo: [a, b]")]].concat();
    let figures = site(&log(&[[0, 3600, 2, 3600, 1]; 4]), &objects)
        .json("log --cluster site --policy default,first-match");
    let even = json!({"jobs": 2, "meanWaitSeconds": 1800.0, "coreHours": 4.0});
    assert_eq!(figures["queues"], json!({"a": even, "b": even}));
    assert_eq!(figures["baselines"][0]["meanWaitSeconds"], 5400.0);
}

#[test]
fn a_cap_or_a_licence_holds_only_its_own_job() {
    let jobs = [[0, 100, 1, 100, 1], [0, 100, 1, 100, 1], [1, 100, 1, 100, 2], [0, 9, 9, 9, 2]];
    for objects in [
        vec![object("Queue", "default", "perUser: {runningJobs: 1}")],
        vec![object("Account", "a", "namespaces: [g1], caps: {max: {cpu: 1}}"), model(1, "")],
        vec![object("License", "solver", "count: 3"), model(1, "licenses: {solver: 2}")],
    ] {
        let folder = site(&log(&jobs), &[vec![node("n1", 4)], objects].concat());
        assert_eq!(folder.schedule(RUN), ["0 100 1", "100 100 1", "0 100 1"]);
    }
}

#[test]
fn saturated_accounts_get_their_shares() {
    let account = |it| {
        [
            object("Account", &format!("a{it}"), &format!("namespaces: [g{it}], shares: {it}")),
            model(it, ""),
        ]
    };
    let objects = [vec![node("n1", 4)], (1..=3).flat_map(account).collect()].concat();
    let jobs: Vec<_> = (0..450).map(|it| [0, 100, 1, 100, it / 150 + 1]).collect();
    let waits = site(&log(&jobs), &objects).schedule(RUN);
    let is_early = |job: &&String| job.split(' ').next().unwrap().parse::<u32>().unwrap() < 6000;
    let early: Vec<_> = waits.chunks(150).map(|it| it.iter().filter(is_early).count()).collect();
    assert_eq!(early, [40, 80, 120]);
}

#[test]
fn a_budget_holds_jobs_until_it_is_renewed() {
    for (period, expected) in [("Day", &["0 3600 2", "86400 3600 2"][..]), ("Total", &["0 3600 2"])]
    {
        let account =
            object("Account", "default", &format!("budget: {{coreHours: 3, period: {period}}}"));
        let folder = site(&log(&[[0, 3600, 2, 3600, 1]; 2]), &[node("n1", 4), account]);
        assert_eq!(folder.schedule(RUN), expected);
    }
}

#[test]
fn exclusive_jobs_pay_for_whole_nodes_at_their_rate() {
    let objects = [
        node("n1", 4),
        object("NodeClass", "all", "chargeRate: 1.5"),
        object("Queue", "default", "charge: {memoryPerCpu: 8Gi}"),
        object("Account", "a", "namespaces: [g1]"),
        model(1, "placement: {exclusive: true}"),
    ];
    let accounts = &site(&log(&[[0, 3600, 1, 3600, 1], [0, 3600, 2, 3600, 2]]), &objects).json(RUN)
        ["accounts"];
    assert_eq!([&accounts["a"]["coreHours"], &accounts["default"]["coreHours"]], [12.0, 3.0]);
}

#[test]
fn a_record_can_be_an_array_and_another_can_follow_it() {
    let follower = "2 0 0 10 1 -1 -1 -1 10 -1 1 2 2 -1 -1 -1 1 5\n";
    let objects = [node("n1", 4), model(1, "array: {indices: 1-3, parallelism: 2}")];
    let folder = site(&(log(&[[0, 100, 1, 100, 1]]) + follower), &objects);
    assert_eq!(folder.schedule(RUN), ["0 100 1", "0 100 1", "100 100 1", "0 10 1"]);
    assert_eq!(folder.json(RUN)["utilization"], 310.0 / (4.0 * 215.0));
}

#[test]
fn the_job_that_loses_least_is_preempted_and_a_signal_saves_its_work() {
    let jobs = [[0, 5000, 2, 5000, 1], [500, 5000, 2, 5000, 1], [1000, 100, 2, 100, 2]];
    for (victim, urgent, spec) in
        [("100 5501 2", "1 100 2", ""), ("100 5000 2", "60 100 2", "signal: {}")]
    {
        let objects = [
            node("n1", 4),
            object("Queue", "default", "preemptible: {}"),
            object("Queue", "urgent", "priority: 1"),
            model(1, spec),
            model(2, "queue: urgent"),
        ];
        assert_eq!(site(&log(&jobs), &objects).schedule(RUN), ["0 5000 2", victim, urgent]);
    }
}

#[test]
fn a_chain_goes_on_past_its_walltime() {
    let objects = [node("n1", 4), model(1, "requeueOn: {timeout: true, max: 2}")];
    let jobs = [[0, 250, 1, 100, 1], [0, 999, 1, 100, 1], [0, 250, 1, 100, 2]];
    assert_eq!(site(&log(&jobs), &objects).schedule(RUN), ["0 250 1", "0 300 1", "0 100 1"]);
}

#[test]
fn what_a_status_would_report_is_an_error() {
    for (object, complaint) in [
        (object("Queue", "default", "routeTo: [typo]"), "routes to typo, which does not exist"),
        (object("Account", "a", "parent: a"), "leads back to it"),
        (model(1, "licenses: {solver: 1}"), "no License named solver"),
        (model(1, "account: a"), "No Account named a"),
        (object("Queue", "default", "quota: {cpus: 1}"), "cpus is not a resource"),
        (object("NodeClass", "a", "chargeRate: -1"), "cannot be negative"),
        (model(1, "requeueOn: {max: 4294967295}"), "1000 at most"),
        (model(2, ""), "matches no record"),
        (model(1, "").replace("records", "record"), "use berth.dev/records"),
        (model(1, "tasks: 4"), "a replay cannot use spec.tasks"),
        (model(1, "").replace("group=", "grup="), "as in group=3"),
    ] {
        let folder = site(&log(&[[0, 9, 1, 9, 1]]), &[node("n1", 4), object]);
        assert_mentions(&folder.simulate(RUN).unwrap_err(), complaint);
    }
}
