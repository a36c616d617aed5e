//! Mixed memory: Berth's choice of nodes beside the usual ones, on the same jobs in the same order.

use std::{iter::zip, path::Path};

use anyhow::Result;
use berth_simulator::{Figures, Log, Policy, Workload, replay};
use itertools::{Itertools, iproduct};
use serde_json::json;

use super::replays::{self, at_load, class, cluster, in_parallel, mean, node, placement};

/// In kilobytes a core. A job above this is a large-memory job.
const LARGE: u32 = 10 << 20;

/// What a job takes a core, in GiB, each as likely as the next.
const ORDINARY_GIBIBYTES: [u32; 3] = [2, 4, 8];
const LARGE_GIBIBYTES: [u32; 4] = [12, 16, 18, 32];

struct Site {
    /// Nodes, cores and GiB, from the least memory a core to the most.
    classes: &'static [(u32, u32, u32)],
    /// How many of the classes make the partition for ordinary jobs.
    ordinary: usize,
    max_nodes: Option<u32>,
    /// What an administrator might try.
    weights: &'static [&'static [i32]],
}

const MIXED: Site = Site {
    classes: &[(40, 28, 256), (40, 40, 384), (16, 40, 768), (4, 40, 1536)],
    ordinary: 2,
    max_nodes: Some(2),
    weights: &[&[1, 2, 3, 4], &[1, 1, 2, 3], &[2, 1, 3, 4]],
};

const CERIT: Site = Site {
    classes: &[(20, 80, 505), (48, 12, 90)],
    ordinary: 1,
    max_nodes: None,
    weights: &[&[1, 2], &[2, 1]],
};

#[derive(Clone, Copy)]
enum Way {
    Berth,
    LeastAllocated,
    Partitions,
    Weights(&'static [i32]),
}

struct Waits {
    large: f64,
    all: f64,
    figures: Figures,
}

pub fn compare(logs: &Path) -> Result<()> {
    println!(
        "\n| Load | Large jobs | Their mean wait in minutes: Berth | Least-allocated | Ratio \
         | Everyone's: Berth | Least-allocated | Best weights | Partitions \
         | Utilization: Berth | Least-allocated |\n{}|",
        "|---".repeat(11)
    );
    for (load, share) in iproduct!([80, 90, 95], [5, 15, 30]) {
        let mut log = replays::read(logs, replays::CTC)?;
        let mut random = fastrand::Rng::with_seed(1);
        for record in &mut log.records {
            let sizes =
                if random.u32(0..100) < share { &LARGE_GIBIBYTES[..] } else { &ORDINARY_GIBIBYTES };
            record.kilobytes_per_core = random.choice(sizes).map(|gibibytes| gibibytes << 20);
            record.cores = record.cores.min(Some(40));
        }
        at_load(
            &mut log,
            MIXED.classes.iter().map(|(nodes, cores, _)| nodes * cores).sum(),
            f64::from(load) / 100.0,
        );
        println!("| {load}% | {share}% | {} |", MIXED.row(&log));
    }
    let log = replays::read(logs, replays::CERIT)?;
    let large = log.records.iter().filter(|it| it.kilobytes_per_core > Some(LARGE)).count();
    println!("| CERIT-2013 | {}% | {} |", 100 * large / log.records.len(), CERIT.row(&log));
    Ok(())
}

impl Site {
    fn row(&self, log: &Log) -> String {
        let ways = [Way::Berth, Way::LeastAllocated, Way::Partitions].into_iter();
        let ways = ways.chain(self.weights.iter().copied().map(Way::Weights));
        let results = in_parallel(ways, |way| self.replay(log, way));
        let [berth, blind, partitions, weighted @ ..] = &results[..] else { unreachable!() };
        let weights = weighted.iter().map(|it| it.all).fold(f64::INFINITY, f64::min);

        let minutes = |seconds: f64| format!("{:.2}", seconds / 60.0);
        let percent = |it: &Waits| format!("{:.1}%", it.figures.utilization * 100.0);
        let lost = berth.figures.jobs - partitions.figures.jobs;
        let but = if lost == 0 { String::new() } else { format!(", and {lost} jobs never run") };
        let large = [
            minutes(berth.large),
            minutes(blind.large),
            format!("{:.2}", berth.large / blind.large),
        ];
        let all = [
            minutes(berth.all),
            minutes(blind.all),
            minutes(weights),
            minutes(partitions.all) + &but,
        ];
        large.into_iter().chain(all).chain([berth, blind].map(percent)).join(" | ")
    }

    fn replay(&self, log: &Log, way: Way) -> Waits {
        let names =
            self.classes.iter().map(|(.., gibibytes)| format!("m{gibibytes}")).collect_vec();
        let nodes = zip(&names, self.classes).flat_map(|(name, &(nodes, cores, gibibytes))| {
            (0..nodes).map(move |it| {
                node(&format!("{name}-{it}"), cores, gibibytes, json!({"class": name}))
            })
        });
        let classes = names.iter().enumerate().map(|(at, name)| {
            let weight = if let Way::Weights(weights) = way { Some(weights[at]) } else { None };
            class(name, json!({"nodeSelector": {"matchLabels": {"class": name}}, "weight": weight}))
        });
        let pools = match way {
            Way::Partitions => [&names[..self.ordinary], &names[self.ordinary..]],
            _ => [&names[..]; 2],
        };
        let placements =
            pools.map(|names| placement(json!({"nodeClasses": names, "maxNodes": self.max_nodes})));
        let pick =
            |record: &berth_simulator::Record| usize::from(record.kilobytes_per_core > Some(LARGE));
        let workload = Workload::new(log, cluster(nodes.chain(classes)), &placements, pick);

        let policy = match way {
            Way::Berth | Way::Partitions => Policy::Default,
            Way::LeastAllocated => Policy::LeastAllocated,
            Way::Weights(_) => Policy::Weights,
        };
        let schedule = replay(&workload, policy, false, || {});
        let large = schedule.fates(&workload).filter(|it| it.job.kilobytes_per_core > LARGE);
        let figures = Figures::of(&schedule, &workload);
        Waits { large: mean(large.map(|it| it.wait)), all: figures.mean_wait_seconds, figures }
    }
}
