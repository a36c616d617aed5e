//! What holds on any cluster, tried on random ones from a fixed seed.

use berth_scheduler::*;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    hardware::{BLOCK, Classes, RACK},
    random::{NODES, contested_snapshot, places, snapshot, tailored_snapshot, without_quotas},
    scenario::{CPU, amounts, cluster, plain_job},
};

/// The snapshot after a plan has been carried out. A hold's `expected` end is its real one, which
/// comes after that many thirds of its runtime.
fn after(before: &Snapshot, plan: &Plan, thirds: u32) -> Snapshot {
    let mut after = Snapshot { jobs: Vec::new(), ..before.clone() };
    for (index, (job, decision)) in before.jobs.iter().zip(&plan.decisions).enumerate() {
        let Decision::Start(shares) = decision else {
            let promise = decision.promise(job.promise.as_ref()).cloned();
            let routes = &plan.decisions[before.routes(index)];
            if !routes.iter().any(|it| matches!(it, Decision::Start(_))) {
                after.jobs.push(Job { promise, ..job.clone() });
            }
            continue;
        };
        let (shape, seconds) = (&before.shapes[job.shape.0], job.runtime.seconds());
        let until = seconds.map_or(Time::EVENTUALLY, |seconds| before.now.plus(seconds));
        let expected = before.now.plus((seconds.unwrap_or(500) * thirds).div_ceil(3));
        for share in shares {
            let hold =
                |demand: &Demand| Hold { resources: demand.of(share.tasks), until, expected };
            after.nodes[share.node.0].holds.push(hold(&shape.demand));
            for spill in shape.terms.spills.iter().filter(|it| it.nodes.contains(share.node.0)) {
                after.quotas[spill.quota.0].holds.push(hold(&spill.charge));
            }
        }
        let charge = Hold { resources: shape.charge_for(shares), until, expected };
        shape.quotas.iter().for_each(|quota| after.quotas[quota.0].holds.push(charge.clone()));
    }
    after
}

/// Moves on to the next end or alarm, if there is one.
fn advance(mut snapshot: Snapshot, alarm: Option<Time>) -> Option<Snapshot> {
    let of_nodes = snapshot.nodes.iter_mut().map(|node| &mut node.holds);
    let mut holds: Vec<_> =
        of_nodes.chain(snapshot.quotas.iter_mut().map(|it| &mut it.holds)).collect();
    let ends = holds.iter().flat_map(|holds| holds.iter().map(|hold| hold.expected));
    let now = ends.chain(alarm).min().filter(|time| time.is_known())?;
    holds.iter_mut().for_each(|holds| holds.retain(|hold| hold.expected > now));
    Some(Snapshot { now, ..snapshot })
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 4000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn every_plan_passes_the_audit_and_every_promise_is_kept(
        snapshot in prop_oneof![snapshot(), tailored_snapshot(), contested_snapshot()],
    ) {
        let mut next = Some(snapshot);
        while let Some(snapshot) = next.filter(|it| !it.jobs.is_empty()) {
            let plan = plan(&snapshot);
            prop_assert_eq!((audit(&snapshot, &plan), &plan.broken[..]), (Ok(()), &[][..]));
            let thirds = snapshot.now.0 as u32 % 3 + 1;
            next = advance(after(&snapshot, &plan, thirds), plan.again_at);
        }
    }

    #[test]
    fn a_gang_spans_as_few_blocks_racks_and_nodes_as_brute_force_finds(
        places in places(9),
        rooms in prop::collection::vec(0..7u32, 9),
        tasks in 1..30u32,
        per_node in prop::option::of(1..6u32),
    ) {
        let mut scenario = cluster([0; 9]).job(tasks).with(|shape| shape.tasks_per_node = per_node);
        for (node, &room) in scenario.0.nodes.iter_mut().zip(&rooms) {
            node.capacity = amounts([(CPU, room.into())]);
        }
        let scenario = scenario.on(&Classes::racks(&places));
        let span = |nodes: &[NodeId]| {
            let domains = |level| scenario.0.topology.domains(level, nodes.iter().copied()).len();
            (domains(BLOCK), domains(RACK), nodes.len())
        };
        let holds = |nodes: &Vec<NodeId>| {
            let mut rooms: Vec<_> = nodes.iter().map(|node| rooms[node.0]).collect();
            rooms.sort_unstable();
            let take = |left: u32, &room: &u32| match per_node {
                Some(each) => left - Some(each.min(left)).filter(|&it| it <= room).unwrap_or(0),
                None => left.saturating_sub(room),
            };
            rooms.iter().rev().fold(tasks, take) == 0
        };
        let subset = |bits: usize| (0..9).filter(|node| bits >> node & 1 == 1).map(NodeId).collect();
        let fewest = (0..1 << 9).map(subset).filter(holds).map(|nodes| span(&nodes)).min();
        let shares = scenario.outcomes().remove(0).ok();
        let nodes = shares.map(|it| it.iter().map(|share| share.node).collect::<Vec<_>>());
        prop_assert_eq!(nodes.map(|nodes| span(&nodes)), fewest);
    }

    #[test]
    fn sharing_shapes_changes_no_start(mut snapshot in snapshot()) {
        // Where a search begins can break a tie between nodes, so keep to one search a shape.
        snapshot.order = Order::Arrival;
        snapshot.jobs.iter_mut().for_each(|job| (job.owed, job.priority) = (Owed::Never, Priority::default()));
        let mut apart = snapshot.clone();
        apart.shapes = snapshot.jobs.iter().map(|job| snapshot.shapes[job.shape.0].clone()).collect();
        apart.jobs.iter_mut().enumerate().for_each(|(index, job)| job.shape = ShapeId(index));
        prop_assert_eq!(plan(&snapshot), plan(&apart));
    }

    #[test]
    fn a_gang_is_on_as_few_nodes_as_brute_force_finds(snapshot in snapshot().prop_map(without_quotas)) {
        let snapshot = Snapshot { jobs: vec![plain_job(0)], ..snapshot };
        let nodes_used = |snapshot: &Snapshot| match &plan(snapshot).decisions[0] {
            Decision::Start(shares) => Some(shares.len()),
            _ => None,
        };
        let on_subsets = (0..1usize << NODES).filter_map(|subset| {
            let mut narrowed = snapshot.clone();
            narrowed.shapes[0].suitable &= NodeSet::with_capacity_and_blocks(NODES, [subset]);
            nodes_used(&narrowed).map(|_| subset.count_ones() as usize)
        });
        prop_assert_eq!(on_subsets.min(), nodes_used(&snapshot));
    }
}
