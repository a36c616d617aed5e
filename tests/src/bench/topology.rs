//! The racks that SDSC-BLUE's jobs span, under Berth and under first-fit.

use std::path::Path;

use anyhow::Result;
use berth_crds::hpc_job::Placement;
use berth_scheduler::Level;
use berth_simulator::{Cluster, Figures, Policy, Workload, extra_domains, replay};
use itertools::Itertools;
use serde_json::json;

use super::replays::{self, at_load, class, cluster, in_parallel, mean, node, placement};

const RACK: Level = Level(1);
const RACKS_A_BLOCK: u32 = 3;

pub fn compare(logs: &Path) -> Result<()> {
    let mut log = replays::read(logs, replays::BLUE)?;
    println!(
        "\n| Nodes a rack | Extra racks a job: Berth | First-fit | Ratio \
         | Mean wait in minutes: Berth | First-fit | Ratio |\n{}|",
        "|---".repeat(7)
    );
    for per_rack in [8, 12, 16, 24] {
        let figures = in_parallel([Policy::Default, Policy::FirstFit], |policy| {
            let workload =
                Workload::new(&log, tree(144, 8, per_rack), &[Placement::default()], |_| 0);
            Figures::of(&replay(&workload, policy, false, || {}), &workload)
        });
        let [racks, first_racks] = [0, 1].map(|it| figures[it].topology[RACK.0].mean_extra_domains);
        let [wait, first_wait] = [0, 1].map(|it| figures[it].mean_wait_seconds / 60.0);
        println!(
            "| {per_rack} | {racks:.3} | {first_racks:.3} | {:.2} | {wait:.1} | {first_wait:.1} | {:.2} |",
            racks / first_racks,
            wait / first_wait
        );
    }

    println!(
        "\n| 512-core jobs at 95% load | Jobs | On 1 rack and 8 nodes | Mean nodes | Their mean wait in minutes \
         | Everyone's |\n{}|",
        "|---".repeat(6)
    );
    at_load(&mut log, 72 * 64, 0.95);
    let terms = [
        ("As they come", json!({})),
        ("`within: rack` and `compact`", json!({"compact": true, "topology": {"within": "rack"}})),
    ];
    let rows = in_parallel(terms, |(name, terms)| {
        let placements = [Placement::default(), placement(terms)];
        let workload = Workload::new(&log, tree(72, 64, 12), &placements, |it| {
            usize::from(it.cores == Some(512))
        });
        let schedule = replay(&workload, Policy::Default, false, || {});
        let all = schedule.fates(&workload).zip(extra_domains(&schedule, &workload, RACK));
        let (wide, extra): (Vec<_>, Vec<_>) = all.filter(|(it, _)| it.job.cores == 512).unzip();
        let least =
            wide.iter().zip(extra).filter(|&(it, racks)| (it.shares.len(), racks) == (8, 0));
        format!(
            "| {name} | {} | {} | {:.1} | {:.0} | {:.0} |",
            wide.len(),
            least.count(),
            mean(wide.iter().map(|it| it.shares.len() as u32)),
            mean(wide.iter().map(|it| it.wait)) / 60.0,
            mean(schedule.fates(&workload).map(|it| it.wait)) / 60.0,
        )
    });
    println!("{}", rows.iter().format("\n"));
    Ok(())
}

fn tree(nodes: u32, cores: u32, per_rack: u32) -> Cluster {
    let nodes = (0..nodes).map(|number| {
        let rack = number / per_rack;
        let labels =
            json!({"block": format!("b{}", rack / RACKS_A_BLOCK), "rack": format!("r{rack}")});
        node(&format!("n{number}"), cores, 4 * cores, labels)
    });
    let levels = ["block", "rack"].map(|name| json!({"name": name, "label": name}));
    cluster(nodes.chain([class("all", json!({"topology": levels}))]))
}
