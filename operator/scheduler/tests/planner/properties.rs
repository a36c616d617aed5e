//! What holds on any cluster, tried on random ones from a fixed seed.

use berth_scheduler::*;
use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

use crate::scenario::{CPU, GPU, MEMORY, amounts};

const NODES: usize = 6;
const SHAPES: usize = 5;

fn resources(cpu: u64, memory: u64, gpu: u64) -> impl Strategy<Value = Resources> {
    (0..=cpu, 0..=memory, 0..=gpu)
        .prop_map(|(c, m, g)| amounts([(CPU, c), (MEMORY, m), (GPU, g / 2)]))
}

fn node() -> impl Strategy<Value = Node> {
    let until = prop_oneof![6 => (-5..100i64).prop_map(Time), 1 => Just(Time::EVENTUALLY), 1 => Just(Time::NEVER)];
    let hold = (resources(5, 8, 2), until).prop_map(|(resources, until)| Hold { resources, until });
    (resources(8, 16, 8), prop::bool::weighted(0.9), vec(hold, 0..4)).prop_map(
        |(mut capacity, up, holds)| {
            capacity += &amounts([(CPU, 6), (MEMORY, 8)]);
            Node { capacity, up, holds }
        },
    )
}

fn shape() -> impl Strategy<Value = Shape> {
    let demand = (resources(3, 3, 2), resources(1, 2, 1), resources(3, 0, 0))
        .prop_map(|(per_task, per_node, floor)| Demand { per_task, per_node, floor });
    let size = (1..12u32, option::of(1..5u32), 4..16u32, option::weighted(0.8, 1..120u32));
    (size, demand, vec(prop::bool::weighted(0.85), NODES), prop::bool::weighted(0.2)).prop_map(
        |((tasks, tasks_per_node, max_per_node, runtime), demand, suits, has_quota)| Shape {
            tasks,
            tasks_per_node,
            max_per_node,
            runtime,
            charge: demand.clone(),
            demand,
            suitable: (0..NODES).filter(|&node| suits[node]).collect(),
            quotas: has_quota.then_some(QuotaId(0)).into_iter().collect(),
        },
    )
}

fn snapshot() -> impl Strategy<Value = Snapshot> {
    let job = (0..SHAPES, vec((0..NODES).prop_map(NodeId), 0..2))
        .prop_map(|(shape, avoid)| Job { shape: ShapeId(shape), avoid });
    let quota = (0..30u64, resources(8, 0, 0))
        .prop_map(|(limit, used)| Quota { limits: vec![(CPU, limit)], used });
    (vec(node(), NODES), vec(quota, 1), vec(shape(), SHAPES), vec(job, 1..16)).prop_map(
        |(nodes, quotas, shapes, jobs)| Snapshot { now: Time(0), nodes, quotas, shapes, jobs },
    )
}

/// The snapshot after a plan has been carried out.
fn after(before: &Snapshot, plan: &Plan) -> Snapshot {
    let mut after = Snapshot { jobs: Vec::new(), ..before.clone() };
    for (job, decision) in before.jobs.iter().zip(&plan.decisions) {
        let Decision::Start(shares) = decision else {
            after.jobs.push(job.clone());
            continue;
        };
        let shape = &before.shapes[job.shape.0];
        let until = shape.runtime.map_or(Time::EVENTUALLY, |seconds| before.now.plus(seconds));
        for share in shares {
            after.nodes[share.node.0]
                .holds
                .push(Hold { resources: shape.demand.of(share.tasks), until });
            for quota in &shape.quotas {
                after.quotas[quota.0].used += &shape.charge.of(share.tasks);
            }
        }
    }
    after
}

fn without_quotas(mut snapshot: Snapshot) -> Snapshot {
    snapshot.shapes.iter_mut().for_each(|shape| shape.quotas.clear());
    snapshot
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_plan_passes_the_audit(snapshot in snapshot()) {
        prop_assert_eq!(audit(&snapshot, &plan(&snapshot)), Ok(()));
    }

    #[test]
    fn backfill_never_delays_the_shielded_job(snapshot in snapshot().prop_map(without_quotas)) {
        let first = plan(&snapshot);
        let second = plan(&after(&snapshot, &first));
        prop_assert_eq!(first.shield.map(|it| it.start), second.shield.map(|it| it.start));
    }

    #[test]
    fn sharing_shapes_changes_no_start(snapshot in snapshot()) {
        let mut apart = snapshot.clone();
        apart.shapes = snapshot.jobs.iter().map(|job| snapshot.shapes[job.shape.0].clone()).collect();
        apart.jobs.iter_mut().enumerate().for_each(|(index, job)| job.shape = ShapeId(index));
        let holds = |snapshot| format!("{:?}", after(snapshot, &plan(snapshot)).nodes);
        prop_assert_eq!(holds(&snapshot), holds(&apart));
    }

    #[test]
    fn a_gang_is_on_as_few_nodes_as_brute_force_finds(mut snapshot in snapshot().prop_map(without_quotas)) {
        snapshot.jobs = vec![Job { shape: ShapeId(0), avoid: vec![] }];
        let nodes_used = |snapshot: &Snapshot| match &plan(snapshot).decisions[0] {
            Decision::Start(shares) => Some(shares.len()),
            Decision::Wait(_) => None,
        };
        let on_subsets = (0..1usize << NODES).filter_map(|subset| {
            let mut narrowed = snapshot.clone();
            narrowed.shapes[0].suitable &= NodeSet::with_capacity_and_blocks(NODES, [subset]);
            nodes_used(&narrowed).map(|_| subset.count_ones() as usize)
        });
        prop_assert_eq!(on_subsets.min(), nodes_used(&snapshot));
    }
}
