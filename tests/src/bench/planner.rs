//! The planner alone at the size of a very large site, and on its hard cases.

use std::time::Instant;

use berth_scheduler::{
    Decision, Demand, Hardware, History, Hold, Job, Level, Node, Owed, Party, PartyId, Quota,
    QuotaId, Request, ResourceId, Resources, Scarcity, Shape, ShapeId, Snapshot, Span, Step, Time,
    Topology, Wishes, forecast, plan,
};
use fastrand::Rng;
use itertools::Itertools;

use super::{Options, median};

const CPU: ResourceId = ResourceId(0);
const MEMORY: ResourceId = ResourceId(1);
const GPU: ResourceId = ResourceId(2);
const PODS: ResourceId = ResourceId(3);
const LICENSE: ResourceId = ResourceId(4);

/// In tenths of a cluster: cores, GiB and GPUs.
const NODE_KINDS: [(usize, [u64; 3]); 4] =
    [(5, [64, 256, 0]), (3, [128, 512, 0]), (1, [64, 2048, 0]), (1, [64, 512, 8])];

#[derive(Clone, Copy, PartialEq)]
enum Mix {
    /// Sizes and memory in powers of two, as people ask for them.
    Usual,
    AllDifferent,
    FragmentedGpus,
    HugeGangs,
    LicensesAndAccounts,
}

/// With the nodes and the waiting jobs. One job in 20 is owed a promise.
const CASES: [(&str, Mix, usize, usize); 8] = [
    ("Mixed", Mix::Usual, 10_000, 100_000),
    ("A tenth of the jobs", Mix::Usual, 10_000, 10_000),
    ("A tenth of the nodes", Mix::Usual, 1000, 100_000),
    ("A tenth of both", Mix::Usual, 1000, 10_000),
    ("Every job a different shape", Mix::AllDifferent, 10_000, 10_000),
    ("Fragmented GPUs", Mix::FragmentedGpus, 10_000, 100_000),
    ("1,000-node gangs, each within a block", Mix::HugeGangs, 10_000, 10_000),
    ("100 licences and 1,000 accounts", Mix::LicensesAndAccounts, 10_000, 100_000),
];

pub fn time(options: &Options) {
    println!(
        "\n| Milliseconds | Nodes | Jobs | Promises | Making them | A pass that keeps them | A forecast | A pass after one job ends |\n{}|",
        "|---".repeat(8)
    );
    for (name, mix, nodes, jobs) in CASES.into_iter().filter(|it| options.wants(it.0)) {
        let (mut times, mut promises) = ([const { Vec::new() }; 4], 0);
        for seed in 0..options.runs as u64 {
            let mut snapshot = full_site(mix, nodes, jobs, &mut Rng::with_seed(seed));
            let first = timed(&mut times[0], || plan(&snapshot));
            carry_out(&mut snapshot, first.decisions);
            promises = snapshot.jobs.iter().filter(|job| job.promise.is_some()).count();
            let second = timed(&mut times[1], || plan(&snapshot));
            timed(&mut times[2], || forecast(&snapshot, &second).count());
            snapshot.nodes[nodes / 3].holds.pop();
            timed(&mut times[3], || plan(&snapshot));
        }
        let times = times.map(|times| format!("{:.1}", median(times))).join(" | ");
        println!("| {name} | {nodes} | {jobs} | {promises} | {times} |");
    }
}

pub fn timed<T>(times: &mut Vec<f64>, work: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = std::hint::black_box(work());
    times.push(start.elapsed().as_secs_f64() * 1000.0);
    result
}

/// Starts become holds, and promises stand.
fn carry_out(snapshot: &mut Snapshot, decisions: Vec<Decision>) {
    for (mut job, decision) in std::mem::take(&mut snapshot.jobs).into_iter().zip(decisions) {
        if let Decision::Start(shares) = &decision {
            let (shape, until) =
                (&snapshot.shapes[job.shape.0], job.runtime.from(snapshot.now).end);
            let hold = |resources| Hold { resources, until, expected: until };
            shares.iter().for_each(|it| {
                snapshot.nodes[it.node.0].holds.push(hold(shape.demand.of(it.tasks)))
            });
            shape
                .quotas
                .iter()
                .for_each(|it| snapshot.quotas[it.0].holds.push(hold(shape.charge_for(shares))));
        } else {
            job.promise = decision.promise(None).cloned();
            snapshot.jobs.push(job);
        }
    }
}

fn amounts([cores, gibibytes, gpus]: [u64; 3], pods: u64) -> Resources {
    Resources::from_iter([
        (CPU, cores * 1000),
        (MEMORY, gibibytes << 30),
        (GPU, gpus),
        (PODS, pods),
    ])
}

/// Racks have 20 nodes, and blocks 2,000. Each node is shared by one to four jobs.
fn full_site(mix: Mix, count: usize, jobs: usize, random: &mut Rng) -> Snapshot {
    let kinds = NODE_KINDS
        .iter()
        .flat_map(|&(tenths, size)| std::iter::repeat_n(size, count * tenths / 10));
    let mut node = |[cores, gibibytes, gpus]: [u64; 3]| {
        let tenants = 1 << random.u32(0..3);
        let hold = |nth| {
            let until = Time(60 * random.i64(10..1440));
            // Such a node has a GPU to spare, and a core for it.
            let spare = u64::from(mix == Mix::FragmentedGpus && gpus > 0 && nth == 0);
            let part = [
                cores / tenants - spare,
                gibibytes / tenants / 2,
                (gpus / tenants).saturating_sub(spare),
            ];
            Hold { resources: amounts(part, 1), until, expected: until }
        };
        Node {
            capacity: amounts([cores, gibibytes, gpus], 110),
            up: true,
            holds: (0..tenants).map(hold).collect(),
        }
    };
    let nodes = kinds.map(&mut node).collect_vec();
    let paths =
        (0..count).map(|node| vec![Step::In(node / 2000), Step::In(node / 20)]).collect_vec();
    let hardware = Hardware {
        topology: Topology::new(&paths).into(),
        scarcity: Scarcity::new(CPU, vec![GPU, MEMORY], nodes.iter().map(|it| (&it.capacity, 0))),
        spill_limits: Vec::new(),
    };
    let (licenses, accounts) = if mix == Mix::LicensesAndAccounts { (100, 1000) } else { (0, 0) };
    let empty = nodes.iter().map(Node::in_the_end).collect_vec();

    let (mut shapes, mut known) = (Vec::new(), std::collections::HashMap::new());
    let mut job = |nth: usize| {
        let ask @ (tasks, each, [cores, gibibytes, gpus], kibibytes, license) =
            ask(mix, nth, licenses, random);
        let shape = *known.entry(ask).or_insert_with(|| {
            let mut per_task = amounts([cores, gibibytes, gpus], 0);
            per_task.extend([(MEMORY, kibibytes << 10)]);
            let demand = Demand { per_task, per_node: amounts([0; 3], 1), ..Demand::default() };
            let shape = Shape {
                tasks_per_node: each,
                quotas: license.map(QuotaId).into_iter().collect(),
                once: license.map(|_| (LICENSE, 1)).into_iter().collect(),
                ..Shape::new(tasks, demand, (0..count).collect())
            };
            let within = (mix == Mix::HugeGangs).then_some(Level(0)).into_iter().collect();
            hardware.tailor(shape, &Wishes { within, ..Wishes::default() }, &empty, |shape| {
                shapes.push(shape);
                ShapeId(shapes.len() - 1)
            })
        });
        let walltime = Span::of(600 * random.u32(1..144));
        let guess = History::default().guess(
            &(),
            Request { cores: tasks * cores as u32, walltime },
            Time(0),
        );
        Job {
            owed: if nth.is_multiple_of(20) { Owed::After(0) } else { Owed::Never },
            party: PartyId(accounts + random.usize(0..accounts.max(1))),
            ..Job::new(shape, walltime, guess, Time(-random.i64(0..86_400)))
        }
    };
    let jobs = (0..jobs).map(&mut job).sorted_by_key(|job| job.submitted).collect();
    let account =
        |_| Party { parent: None, shares: Some(random.u32(1..10)), usage: random.f64() * 1e9 };
    let mut parties = (0..accounts).map(account).collect_vec();
    let user = |(at, it): (_, &Party)| Party { parent: Some(PartyId(at)), shares: None, ..*it };
    parties.extend(parties.iter().enumerate().map(user).collect_vec());
    Snapshot {
        parties,
        quotas: vec![Quota { is_stock: true, ..Quota::new(vec![(LICENSE, 20)]) }; licenses],
        topology: hardware.topology.clone(),
        nodes,
        shapes,
        jobs,
        ..Snapshot::default()
    }
}

/// Tasks, tasks a node, a task's size, its further KiB, and a licence.
fn ask(
    mix: Mix,
    nth: usize,
    licenses: usize,
    random: &mut Rng,
) -> (u32, Option<u32>, [u64; 3], u64, Option<usize>) {
    let license = (licenses > 0 && random.u32(0..4) == 0).then(|| random.usize(0..licenses));
    let (tasks, each, size) = match (mix, random.u32(0..10)) {
        (Mix::HugeGangs, _) => (64_000, Some(64), [1, 2, 0]),
        (Mix::FragmentedGpus, _) | (_, 0) => {
            (1 << random.u32(0..4), None, [4, 32, 1 << random.u32(0..4)])
        }
        (_, 1) => (1 << random.u32(0..6), None, [1, 16 << random.u32(0..2), 0]),
        (_, 2 | 3) => (64 << random.u32(0..7), Some(64), [1, 2, 0]),
        _ => (1 << random.u32(0..8), None, [1, 1 << random.u32(0..3), 0]),
    };
    (tasks, each, size, if mix == Mix::AllDifferent { nth as u64 + 1 } else { 0 }, license)
}
