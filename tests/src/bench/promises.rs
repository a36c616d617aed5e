//! The planner alone, promising a start to every job of a long queue on a full cluster.

use anyhow::{Result, ensure};
use berth_scheduler::{
    Decision, Demand, History, Hold, Job, Level, Node, Request, ResourceId, Resources, Shape,
    ShapeId, Snapshot, Span, Step, Time, Topology, forecast, plan,
};

use super::{planner::timed, summary};

const RUNS: u64 = 9;
const CORES: u32 = 64;

/// Racks have 16 nodes, and blocks 128.
#[derive(Clone, Copy, PartialEq)]
enum Racks {
    None,
    Packed,
    WithinBlock,
}

/// Nodes, and waiting jobs.
const SIZES: [(usize, usize, Racks); 5] = [
    (100, 200, Racks::None),
    (1000, 2000, Racks::None),
    (1000, 2000, Racks::Packed),
    (1000, 2000, Racks::WithinBlock),
    (5000, 5000, Racks::None),
];

pub fn time() -> Result<()> {
    println!(
        "\n| Milliseconds | Making the promises | A later pass | A forecast |\n|---|---|---|---|"
    );
    for (nodes, jobs, racks) in SIZES {
        let mut times = [const { Vec::new() }; 3];
        for seed in 0..RUNS {
            let mut snapshot = full_cluster(nodes, jobs, seed);
            if racks != Racks::None {
                let paths = (0..nodes).map(|node| vec![Step::In(node / 128), Step::In(node / 16)]);
                snapshot.topology = Topology::new(&paths.collect::<Vec<_>>()).into();
            }
            for shape in &mut snapshot.shapes {
                shape.terms.within = (racks == Racks::WithinBlock).then_some(Level(0));
            }
            let first = timed(&mut times[0], || plan(&snapshot));
            for (job, decision) in snapshot.jobs.iter_mut().zip(&first.decisions) {
                job.promise = decision.promise(None).cloned();
            }
            let second = timed(&mut times[1], || plan(&snapshot));
            ensure!(
                second.decisions.iter().all(|it| *it == Decision::Keep),
                "a job has no promise"
            );
            let starts = timed(&mut times[2], || {
                forecast(&snapshot, &second).filter_map(|(_, it)| it).count()
            });
            ensure!(starts == jobs, "a job has no estimate");
        }
        let [first, second, forecast] = times.map(|times| summary(times, 1));
        let racks = match racks {
            Racks::None => "",
            Racks::Packed => ", in racks",
            Racks::WithinBlock => ", each within a block",
        };
        println!("| {jobs} jobs on {nodes} nodes{racks} | {first} | {second} | {forecast} |");
    }
    Ok(())
}

/// Jobs of 10 nodes fill it. Those that wait want 1, 2, 4 and so on to 64 whole nodes. All have
/// walltimes of 1 to 24 hours, and ask for cores, memory and a pod, as real jobs do.
fn full_cluster(nodes: usize, jobs: usize, seed: u64) -> Snapshot {
    let mut random = fastrand::Rng::with_seed(seed);
    let amounts = |amounts: [u64; 3]| Resources::from_iter((0..).map(ResourceId).zip(amounts));
    let demand = Demand {
        per_task: amounts([1000, 2 << 30, 0]),
        per_node: amounts([0, 0, 1]),
        ..Demand::default()
    };
    let capacity = amounts([u64::from(CORES) * 1000, 256 << 30, 110]);

    let ends: Vec<_> = (0..nodes / 10).map(|_| Time(60 * random.i64(60..1440))).collect();
    let node = |number: usize| {
        let hold = Hold {
            resources: demand.of(CORES),
            until: ends[number / 10],
            expected: ends[number / 10],
        };
        Node { capacity: capacity.clone(), up: true, holds: vec![hold] }
    };
    let shape = |power: u32| Shape {
        tasks_per_node: Some(CORES),
        ..Shape::new(CORES << power, demand.clone(), (0..nodes).collect())
    };
    let job = |_| {
        let (power, walltime) = (random.usize(0..7), Span::of(60 * random.u32(60..1440)));
        let guess =
            History::default().guess(&(), Request { cores: CORES << power, walltime }, Time(0));
        Job {
            owed: berth_scheduler::Owed::After(0),
            ..Job::new(ShapeId(power), walltime, guess, Time(0))
        }
    };
    Snapshot {
        nodes: (0..nodes).map(node).collect(),
        shapes: (0..7).map(shape).collect(),
        jobs: (0..jobs).map(job).collect(),
        ..Snapshot::default()
    }
}
