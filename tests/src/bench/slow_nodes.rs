//! How soon a slow node is avoided, and how many sound nodes are suspected.

use std::path::Path;

use anyhow::Result;
use berth_crds::hpc_job::Placement;
use berth_simulator::{Cluster, Log, Policy, Record, Workload, replay};
use itertools::Itertools;
use serde_json::json;

use super::replays::{self, BLUE, CERIT, CTC, CURIE, KTH, class, cluster, in_parallel, node};

/// A sweep is this many like jobs of one user, submitted at once to six nodes of one core.
const SWEEP: usize = 300;
const TRIALS: u64 = 200;

/// Each log with its nodes and their cores. Curie's first jobs stand for the rest.
const SITES: [(&str, u32, u32); 6] = [
    (KTH, 100, 1),
    (CTC, 338, 1),
    (CTC, 43, 8),
    (BLUE, 144, 8),
    (CERIT, 136, 16),
    (CURIE, 5040, 16),
];
const MOST_JOBS: usize = 250_000;
const MOST_NODE_JOBS: usize = 100_000_000;

pub fn measure(logs: &Path) -> Result<()> {
    detection(logs)?;
    false_alarms(logs)
}

fn detection(logs: &Path) -> Result<()> {
    println!(
        "\n| Run times | Slow nodes of 6 | Sweeps | Avoided within 5 jobs each | Most jobs on one | Sound nodes suspected |\n{}|",
        "|---".repeat(6)
    );
    let even = |spread: u32| {
        let sweep = |seed| {
            let mut random = fastrand::Rng::with_seed(seed);
            (0..SWEEP).map(|_| random.u32(600 - 6 * spread..=600 + 6 * spread)).collect_vec()
        };
        (0..TRIALS).map(sweep).collect_vec()
    };
    let real = real_sweeps(logs)?;
    let cases = [
        ("10 minutes, ±20%", even(20), None, 1),
        ("10 minutes, ±50%", even(50), None, 1),
        ("10 minutes, ±50%", even(50), None, 2),
        ("10 minutes, ±20%, with a walltime of 20", even(20), Some(1200), 1),
        ("Those of like jobs in the logs", real.clone(), None, 1),
        ("Those of like jobs in the logs", real, None, 0),
    ];
    for (name, sweeps, walltime, slow) in cases {
        let results = in_parallel(&sweeps, |runs| sweep(runs, walltime, slow));
        let in_time = results.iter().filter(|(jobs, _)| jobs.is_some_and(|jobs| jobs <= 5)).count();
        let most = results.iter().map(|(jobs, _)| *jobs).collect::<Option<Vec<_>>>();
        let most = most
            .and_then(|it| it.into_iter().max())
            .map_or("not always avoided".into(), |it| it.to_string());
        let wronged: usize = results.iter().map(|(_, nodes)| nodes).sum();
        let found = if slow == 0 { " | ".into() } else { format!("{in_time} | {most}") };
        println!(
            "| {name} | {slow} | {} | {found} | {wronged} of {} |",
            sweeps.len(),
            sweeps.len() * (6 - slow)
        );
    }
    Ok(())
}

/// The run times of each user's jobs of one size and walltime, in order, where there are enough.
fn real_sweeps(logs: &Path) -> Result<Vec<Vec<u32>>> {
    let mut sweeps = Vec::new();
    for name in [KTH, CTC, BLUE, CERIT, CURIE] {
        let like = |it: Record| {
            Some(((it.user, it.executable, it.cores, it.walltime), it.run.min(it.walltime)?))
        };
        let groups =
            replays::read(logs, name)?.records.into_iter().filter_map(like).into_group_map();
        let groups = groups.into_iter().sorted().map(|(_, runs)| runs);
        sweeps.extend(groups.filter_map(|runs| Some(runs.get(..SWEEP)?.to_vec())));
    }
    Ok(sweeps)
}

/// The most jobs that a slow node got, if all were avoided, and the sound nodes that were suspected.
fn sweep(runs: &[u32], walltime: Option<u32>, slow: usize) -> (Option<usize>, usize) {
    let record = |&run: &u32| Record {
        submit: Some(0),
        run: Some(run),
        cores: Some(1),
        walltime: walltime.or(Some(u32::MAX / 4)),
        ..Record::default()
    };
    let log = Log { records: runs.iter().map(record).collect(), ..Log::default() };
    let mut cluster = like_nodes(6, 1);
    for number in 0..slow {
        cluster
            .slow_down(&format!("n{number}").parse().expect("a name"), 10.0)
            .expect("it is there");
    }
    let workload = Workload::new(&log, cluster, &[Placement::default()], |_| 0);
    let schedule = replay(&workload, Policy::Default, false, || {});
    let jobs_on = |node| schedule.fates(&workload).filter(|it| it.shares[0].node.0 == node).count();
    let jobs = (0..slow).map(|node| schedule.suspected.contains(node).then(|| jobs_on(node)));
    let most = jobs.collect::<Option<Vec<_>>>().and_then(|jobs| jobs.into_iter().max());
    (most, schedule.suspected.ones().filter(|&node| node >= slow).count())
}

fn false_alarms(logs: &Path) -> Result<()> {
    println!(
        "\n| Log, with no slow node | Nodes | Jobs | Nodes ever suspected |\n|---|---|---|---|"
    );
    let rows = in_parallel(SITES, |(name, nodes, cores)| {
        let mut log = replays::read(logs, name)?;
        log.records.truncate(MOST_JOBS.min(MOST_NODE_JOBS / nodes as usize));
        log.records.iter_mut().for_each(|record| record.kilobytes_per_core = None);
        let workload =
            Workload::new(&log, like_nodes(nodes, cores), &[Placement::default()], |_| 0);
        let suspected = replay(&workload, Policy::Default, false, || {}).suspected.count_ones(..);
        let name = name.trim_end_matches(".swf.gz");
        Ok(format!("| {name} | {nodes} of {cores} cores | {} | {suspected} |", workload.len()))
    });
    println!("{}", rows.into_iter().collect::<Result<Vec<_>>>()?.join("\n"));
    Ok(())
}

/// No probation ends, so every job on a slow node came before it was avoided.
fn like_nodes(nodes: u32, cores: u32) -> Cluster {
    let nodes = (0..nodes).map(|number| node(&format!("n{number}"), cores, cores, json!({})));
    cluster(nodes.chain([class("all", json!({"slowNodes": {"probationAfter": "3000d"}}))]))
}
