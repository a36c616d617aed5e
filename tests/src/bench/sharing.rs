//! How evenly routes use two pools, and how closely accounts get their shares.

use std::path::Path;

use anyhow::Result;
use berth_crds::hpc_job::Placement;
use berth_simulator::{Figures, Log, Policy, Workload, replay};
use itertools::{Itertools, iproduct};
use serde_json::{Value, json};

use super::replays::{self, BLUE, CTC, KTH, at_load, cluster, in_parallel, node, object};

/// Overload makes a queue that grows without end, so only the start of a log is replayed.
const JOBS: usize = 10_000;

pub fn routing(logs: &Path) -> Result<()> {
    println!(
        "\n| Log | Load | Mean wait in minutes: Berth | First match | Ratio | Pool b's work over pool a's: Berth \
         | First match |\n{}|",
        "|---".repeat(7)
    );
    let rows = in_parallel(
        iproduct!([(CTC, 9), (BLUE, 29)], [0.3, 0.45, 0.8]),
        |((name, nodes), load)| {
            let mut log = start_of(logs, name)?;
            at_load(&mut log, 2 * nodes * 40, load);
            let workload =
                Workload::new(&log, cluster(two_pools(nodes)?), &[Placement::default()], |_| 0);
            let [(wait, balance), (first_wait, first_balance)] =
                [Policy::Default, Policy::FirstMatch].map(|policy| {
                    let figures = Figures::of(&replay(&workload, policy, false, || {}), &workload);
                    let work = |pool| {
                        figures
                            .queues
                            .iter()
                            .filter(|(name, _)| name.ends_with(pool))
                            .map(|(_, it)| it.core_hours)
                            .sum::<f64>()
                    };
                    (figures.mean_wait_seconds / 60.0, work('b') / work('a'))
                });
            anyhow::Ok(format!(
                "| {} | {:.0}% | {wait:.1} | {first_wait:.1} | {:.3} | {balance:.2} | {first_balance:.2} |",
                short(name),
                load * 100.0,
                wait / first_wait
            ))
        },
    );
    println!("{}", rows.into_iter().collect::<Result<Vec<_>>>()?.join("\n"));
    Ok(())
}

pub fn fair_share(logs: &Path) -> Result<()> {
    println!(
        "\n| Log | Days | Usage, in sixths | Worst error | Utilization |\n{}|",
        "|---".repeat(5)
    );
    let rows = in_parallel([(KTH, 100), (CTC, 338), (BLUE, 1152)], |(name, cores)| {
        let mut log = start_of(logs, name)?;
        at_load(&mut log, cores, 3.0);
        (1..=3).cycle().zip(&mut log.records).for_each(|(group, it)| it.group = Some(group));
        let end: i64 = log.records.iter().filter_map(|it| it.submit).max().unwrap_or(0).into();
        let objects = (1..=3).flat_map(account).chain([node("pool", cores, 1 << 20, json!({}))]);
        let workload = Workload::new(&log, cluster(objects), &[Placement::default()], |_| 0);

        let schedule = replay(&workload, Policy::Default, false, || {});
        let used = schedule.fates(&workload).map(|it| {
            (
                it.account,
                (end - it.start().0).clamp(0, it.run.into()) as f64 * f64::from(it.job.cores),
            )
        });
        let used = used.into_grouping_map().sum();
        let total: f64 = used.values().sum();
        let sixths = ["a1", "a2", "a3"].map(|account| used[account] * 6.0 / total);
        let errors = (1..).zip(sixths).map(|(share, it)| (it / f64::from(share) - 1.0).abs());
        anyhow::Ok(format!(
            "| {} | {} | {:.2} | {:.1}% | {:.1}% |",
            short(name),
            end / 86_400,
            sixths.iter().format(" : "),
            errors.fold(0.0, f64::max) * 100.0,
            total * 100.0 / (end as f64 * f64::from(cores)),
        ))
    });
    println!("{}", rows.into_iter().collect::<Result<Vec<_>>>()?.join("\n"));
    Ok(())
}

fn start_of(logs: &Path, name: &str) -> Result<Log<'static>> {
    let mut log = replays::read(logs, name)?;
    log.records.truncate(JOBS);
    Ok(log)
}

fn short(log: &str) -> String {
    log.split('-').take(2).join("-")
}

/// The example's queues, over some nodes of 40 cores in each pool.
fn two_pools(nodes: u32) -> Result<Vec<Value>> {
    let mut objects: Vec<Value> =
        serde_saphyr::from_multiple(include_str!("../../../examples/routing.yaml"))?;
    objects.retain(|it| it["kind"] != "HpcJob");
    let nodes = iproduct!(["a", "b"], 0..nodes);
    objects.extend(
        nodes.map(|(pool, it)| node(&format!("{pool}{it}"), 40, 384, json!({"pool": pool}))),
    );
    Ok(objects)
}

/// An account with as many shares as its number, and the model that gives it that group's jobs.
fn account(number: u32) -> [Value; 2] {
    let name = format!("a{number}");
    let mut model = object("HpcJob", &name, json!({}));
    model["metadata"]["namespace"] = json!(name);
    model["metadata"]["annotations"] = json!({"berth.dev/records": format!("group={number}")});
    [object("Account", &name, json!({"namespaces": [name], "shares": number})), model]
}
