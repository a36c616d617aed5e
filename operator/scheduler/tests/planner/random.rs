//! Small random clusters and queues.

use berth_scheduler::*;
use proptest::{collection::vec, option, prelude::*};

use crate::hardware::{BLOCK, Classes, RACK};
use crate::scenario::{CPU, GPU, MEMORY, Scenario, amounts, hold, plain_job};

pub const NODES: usize = 6;
const SHAPES: usize = 5;
const LICENSE: ResourceId = ResourceId(9);

fn resources(cpu: u64, memory: u64, gpu: u64) -> impl Strategy<Value = Resources> {
    (0..=cpu, 0..=memory, 0..=gpu)
        .prop_map(|(c, m, g)| amounts([(CPU, c), (MEMORY, m), (GPU, g / 2)]))
}

fn holds(cpu: u64, memory: u64, gpu: u64) -> impl Strategy<Value = Vec<Hold>> {
    let until = prop_oneof![8 => (1..100i64).prop_map(Time), 1 => Just(Time::EVENTUALLY), 1 => Just(Time::NEVER)];
    vec(
        (resources(cpu, memory, gpu), until).prop_map(|(resources, until)| hold(resources, until)),
        0..4,
    )
}

fn nodes(share: f64) -> impl Strategy<Value = NodeSet> {
    vec(prop::bool::weighted(share), NODES)
        .prop_map(|has| (0..NODES).filter(|&it| has[it]).collect())
}

fn node() -> impl Strategy<Value = Node> {
    (resources(8, 16, 8), prop::bool::weighted(0.9), holds(5, 8, 2)).prop_map(
        |(mut capacity, up, holds)| {
            capacity += &amounts([(CPU, 6), (MEMORY, 8)]);
            Node { capacity, up, holds }
        },
    )
}

fn reservation() -> impl Strategy<Value = Reservation> {
    (nodes(0.3), -20..200i64, 1..150i64, 1..150i64, 1..4i64).prop_map(
        |(nodes, first, length, gap, count)| {
            let starts = (0..count).map(|nth| first + nth * (length + gap));
            let windows = starts.map(|start| Time(start)..Time(start + length)).collect();
            Reservation {
                nodes,
                windows,
                known_until: if count == 3 { Time(1200) } else { Time::NEVER },
            }
        },
    )
}

fn shape() -> impl Strategy<Value = Shape> {
    let demand = (resources(3, 3, 2), resources(1, 2, 1), resources(3, 0, 0))
        .prop_map(|(per_task, per_node, floor)| Demand { per_task, per_node, floor });
    let size = (1..12u32, option::of(1..5u32), 4..16u32);
    let reservation = option::weighted(0.1, (0..2usize).prop_map(ReservationId));
    (size, demand, nodes(0.85), reservation, prop::bool::weighted(0.2)).prop_map(
        |((tasks, tasks_per_node, max_per_node), demand, suitable, reservation, has_quota)| Shape {
            tasks,
            tasks_per_node,
            max_per_node,
            charge: demand.clone(),
            demand,
            suitable,
            reservation,
            terms: Terms::default(),
            once: amounts([(LICENSE, u64::from(tasks % 4))]),
            quotas: has_quota.then_some(QuotaId(tasks as usize % 2)).into_iter().collect(),
        },
    )
}

fn job() -> impl Strategy<Value = Job> {
    let runtime =
        option::weighted(0.9, 1..120u32).prop_map(|it| it.map_or(Span::ENDLESS, Span::of));
    let reserve_after = option::weighted(0.7, prop_oneof![Just(0), 1..100u32]);
    let priority = prop_oneof![8 => Just(0), 1 => -1..3];
    (0..SHAPES, runtime, reserve_after, priority, vec((0..NODES).prop_map(NodeId), 0..2)).prop_map(
        |(shape, runtime, reserve_after, job, avoid)| Job {
            runtime,
            guess: Guess {
                size: 1.0 + shape as f64,
                hope: Span::of(30 * shape as u32),
                expected: 50,
            },
            owed: reserve_after.map_or(Owed::Never, Owed::After),
            priority: Priority { queue: 0, job },
            avoid,
            ..plain_job(shape)
        },
    )
}

pub fn snapshot() -> impl Strategy<Value = Snapshot> {
    let quota = (0..40u64, holds(3, 0, 0))
        .prop_map(|(limit, holds)| Quota { holds, ..Quota::new(vec![(CPU, limit)]) })
        .prop_map(|cap| vec![cap, Quota { is_stock: true, ..Quota::new(vec![(LICENSE, 3)]) }]);
    let order = prop_oneof![Just(Order::Score), Just(Order::Arrival)];
    (
        order,
        vec(node(), NODES),
        quota,
        vec(reservation(), 2),
        vec(shape(), SHAPES),
        vec(job(), 1..16),
    )
        .prop_map(|(order, nodes, quotas, reservations, shapes, jobs)| Snapshot {
            order,
            nodes,
            quotas,
            reservations,
            shapes,
            jobs,
            ..Snapshot::default()
        })
}

/// With routes, queue priorities and accounts. Each hold on a node is a job that may be preempted.
pub fn contested_snapshot() -> impl Strategy<Value = Snapshot> {
    let of_job = (prop::bool::weighted(0.3), 0..2, 2..5usize);
    (snapshot(), vec(of_job, 16), vec(0.0..100.0, 3)).prop_map(|(mut snapshot, jobs, usage)| {
        for (job, (is_alternative, queue, party)) in snapshot.jobs.iter_mut().zip(jobs) {
            (job.is_alternative, job.priority.queue, job.party) =
                (is_alternative, queue, PartyId(party));
        }
        snapshot.jobs[0].is_alternative = false;
        for job in 1..snapshot.jobs.len() {
            snapshot.jobs[job].party = snapshot.jobs[snapshot.routes(job).start].party;
        }
        let account = |shares, usage| Party { parent: None, shares: Some(shares), usage };
        let user =
            |at: usize| Party { parent: Some(PartyId(at % 2)), shares: None, usage: usage[at] };
        snapshot.parties =
            vec![account(1, usage[0] + usage[2]), account(2, usage[1]), user(0), user(1), user(2)];
        snapshot
    })
}

/// Makes a victim of each hold on a node that is not overfull.
pub fn with_victims(mut snapshot: Snapshot) -> Snapshot {
    for (id, node) in snapshot.nodes.iter().enumerate() {
        let held: Resources = node.holds.iter().flat_map(|hold| hold.resources.iter()).collect();
        let holds = node.holds.iter().filter(|_| held.fits_in(&node.capacity));
        snapshot.victims.extend(holds.map(|hold| Victim {
            priority: 0,
            loss: Some(hold.resources.get(MEMORY)),
            held: [(NodeId(id), hold.resources.clone())].into(),
            charged: [].into(),
            freed: Time(5)..hold.until,
        }));
    }
    snapshot
}

/// For each of some nodes its block and rack, in order.
pub fn places(nodes: usize) -> impl Strategy<Value = Vec<[u8; 2]>> {
    vec([0..3u8, 0..3u8], nodes).prop_map(|mut places| {
        places.sort_unstable();
        places
    })
}

fn wishes() -> impl Strategy<Value = Wishes> {
    let within =
        prop_oneof![3 => Just(vec![]), 1 => Just(vec![BLOCK]), 1 => Just(vec![RACK, BLOCK])];
    let pools = prop_oneof![3 => Just(vec![]), 1 => vec(nodes(0.6), 2)];
    let limits = (option::weighted(0.2, 1..4u32), prop::bool::weighted(0.2));
    (within, option::of(0..60u32), pools, limits, nodes(0.05)).prop_map(
        |(within, relax_after, pools, (max_nodes, is_compact), suspects)| Wishes {
            within,
            relax_after,
            pools,
            max_nodes,
            is_compact,
            suspects,
            ..Wishes::default()
        },
    )
}

/// With a topology, spill limits and every kind of wish.
pub fn tailored_snapshot() -> impl Strategy<Value = Snapshot> {
    let spill = option::of((vec(0..NODES, 1..4), 0..=100u32, (30..150u32).prop_map(Span::of)));
    (snapshot(), places(NODES), vec(0..2, 0..NODES), spill, vec(wishes(), 4)).prop_map(
        |(snapshot, places, weights, spill, wishes)| {
            let classes = Classes { places, weights, spill };
            Scenario(snapshot).tailored(&classes, |job| wishes[job % 4].clone()).0
        },
    )
}

pub fn without_quotas(mut snapshot: Snapshot) -> Snapshot {
    snapshot.shapes.iter_mut().for_each(|shape| shape.quotas.clear());
    snapshot
}
