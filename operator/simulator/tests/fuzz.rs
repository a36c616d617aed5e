//! Whatever log and cluster are accepted can be replayed to the end, and reported.

use berth_crds::hpc_job::Placement;
use berth_fuzz::Fuzz;
use berth_simulator::{Cluster, Log, Policy, Report, Workload, read_placement, replay};

const LOG: &str = "; MaxProcs: 8
; UnixStartTime: 1000000000
1 0 7 100 2 -1 -1 -1 100 1024 1 1 1 1 -1 -1 -1 -1
2 1 7 50.5 8 -1 -1 -1 5000 -1 1 2 2 -1 -1 -1 -1 -1
3 2 7 200 2 -1 -1 4 90 2097152 1 1 3 -1 -1 -1 -1 -1
4 3 7 1999 2 -1 -1 -1 2000 -1 1 3 3 -1 -1 -1 2 10
";

const CLUSTER: &str = "items:
- {kind: Node, metadata: {name: n1, labels: &l {rack: a}}, status: {allocatable: {cpu: 4, memory: 4Gi}}}
- {kind: Node, metadata: {name: n2, labels: *l}, status: {capacity: {cpu: 8, memory: 64Gi}}}
---
kind: NodeClass
metadata: {name: c}
spec: {weight: 1, chargeRate: 2, spill: {maxShare: 50%, maxWalltime: 4h}, topology: [{name: rack, label: rack}]}
---
kind: Queue
metadata: {name: default}
spec: {routeTo: [a], priority: 5, perUser: {runningJobs: 2}, quota: {cpu: 12}, charge: {memoryPerCpu: 9Gi}}
---
{kind: Queue, metadata: {name: a}, spec: {reserveAfter: 1s, maxPriority: 3, perJob: {maxNodes: 2}}}
---
{kind: Queue, metadata: {name: low}, spec: {preemptible: {}, defaults: {memoryPerCpu: 1Gi}}}
---
{kind: License, metadata: {name: l}, spec: {count: 4}}
---
{kind: Account, metadata: {name: o}, spec: {namespaces: [default], shares: 2, budget: {coreHours: 100, period: Month}}}
---
kind: HpcJob
metadata: {name: m, annotations: {berth.dev/records: group=3}}
spec: {priority: 1, licenses: {l: 2}, array: {indices: '1,2', parallelism: 1}, requeueOn: {timeout: true, max: 2}}
---
{kind: HpcJob, metadata: {name: p, annotations: {berth.dev/records: user=1}}, spec: {queue: low, signal: {before: 9s}}}
";

const PLACEMENTS: [&str; 2] =
    ["{maxNodes: 2, topology: {within: rack, relaxAfter: 1h}}", "exclusive: true\ninclude: n[1-2]"];

const YAML: &str = "{ } [ ] , : - --- &a *a *l <<: ! | > ' # null true ~ a low default Node Queue";

fn assert_replays(log: &Log, cluster: Cluster, placement: Placement) {
    let workload = Workload::new(log, cluster, &[placement], |_| 0);
    if workload.is_empty() {
        return assert!(workload.describe_skipped().starts_with("Records skipped"));
    }
    let schedules = [replay(&workload, Policy::Default, true, || ())];
    for fate in schedules[0].fates(&workload) {
        assert!(fate.attempts[0].start >= fate.job.submit);
        assert_eq!(fate.shares.iter().map(|it| it.tasks).sum::<u32>(), fate.job.cores);
    }
    let report = Report::new("log", &workload, &schedules);
    assert!(!report.table().contains("NaN") && !report.html().contains("NaN"));

    let mut written = Vec::new();
    schedules[0].write_swf(&workload, &mut written).unwrap();
    let lines = written.split(|&it| it == b'\n').filter(|it| !it.is_empty() && it[0] != b';');
    assert_eq!(report.json()["jobs"], lines.count());
}

fn cluster() -> Cluster {
    Cluster::from_manifests(CLUSTER, None).unwrap()
}

#[test]
fn fuzz_logs() {
    Fuzz { cases: 300, samples: &[LOG], tokens: "; . - MaxProcs:" }.text(|text| {
        let Ok(log) = Log::parse(text) else { return false };
        assert_replays(&log, Cluster::flat(log.max_procs.unwrap_or(8)), Placement::default());
        assert_replays(&log, cluster(), Placement::default());
        true
    });
}

#[test]
fn fuzz_clusters() {
    let log = Log::parse(LOG).unwrap();
    Fuzz { cases: 500, samples: &[CLUSTER], tokens: YAML }.text(|text| {
        let Ok(cluster) = Cluster::from_manifests(text, None) else { return false };
        assert_replays(&log, cluster, Placement::default());
        true
    });
}

#[test]
fn fuzz_placements() {
    let log = Log::parse(LOG).unwrap();
    Fuzz { cases: 500, samples: &PLACEMENTS, tokens: YAML }.text(|text| {
        let Ok(placement) = read_placement(text) else { return false };
        assert_replays(&log, cluster(), placement);
        true
    });
}
