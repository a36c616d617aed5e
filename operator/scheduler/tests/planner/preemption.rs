//! Stopping running jobs for more urgent ones.

use berth_scheduler::*;
use proptest::{prelude::*, test_runner::RngSeed};

use crate::{
    random::{contested_snapshot, with_victims},
    scenario::*,
};

/// A job with these cores on these nodes, that would be gone at 10 and otherwise runs until 1000.
fn running(mut site: Scenario, on: &[(usize, u64)], loss: u64) -> Scenario {
    site.0.victims.push(Victim {
        priority: 0,
        loss: Some(loss),
        held: on.iter().map(|&(node, cores)| (NodeId(node), amounts([(CPU, cores)]))).collect(),
        charged: [].into(),
        freed: Time(10)..Time(1000),
    });
    on.iter().fold(site, |site, &(node, cores)| site.busy(node, cores, Time(1000)))
}

fn urgent(site: Scenario, tasks: u32) -> Scenario {
    site.job(tasks).lasting(100).and(|job| job.priority.queue = 1)
}

#[test]
fn the_job_is_promised_the_room_of_whole_gangs() {
    let site = running(running(cluster([2, 2]), &[(0, 2), (1, 1)], 5), &[(1, 1)], 9);
    let plan = urgent(site, 2).per_node(2).plan();
    assert_eq!((plan.preempted, plan.decisions), (vec![0], vec![promise(10, [(0, 2)])]));
}

#[test]
fn nothing_is_stopped_unless_that_lets_a_job_of_a_higher_queue_start_sooner() {
    let site = running(cluster([4]), &[(0, 2)], 1);
    let preempted = |site: Scenario| site.plan().preempted.len();
    assert_eq!(preempted(urgent(site.clone().busy(0, 2, Time(500)), 2)), 1);
    assert_eq!(preempted(urgent(site.clone().busy(0, 2, Time(500)), 3)), 0);
    assert_eq!(preempted(urgent(site.clone().busy(0, 2, Time(10)), 2)), 0);
    assert_eq!(preempted(urgent(site.clone().quota(3), 4).under_quota()), 0);
    assert_eq!(preempted(site.job(4).and(|job| job.priority.job = 9)), 0);
}

#[test]
fn a_far_promise_is_brought_forward() {
    let site = urgent(running(cluster([1]), &[(0, 1)], 1), 1).promised(1000, [(0, 1)]);
    assert_eq!(site.decisions(), [promise(10, [(0, 1)])]);
}

#[test]
fn a_routed_job_takes_idle_room_first_and_else_the_least_loss_of_any_route() {
    let one = running(cluster([1, 1]), &[(0, 1)], 9);
    let routed = |site: Scenario| urgent(site, 1).pinned_to(0).or_on(1);
    let plan = routed(one.clone()).and(|job| job.priority.queue = 0).plan();
    assert_eq!((plan.preempted, &plan.decisions[1]), (vec![], &Decision::Start(shares([(1, 1)]))));
    assert_eq!(routed(running(one.clone(), &[(1, 1)], 5)).plan().preempted, [1]);
    assert_eq!(routed(one.busy(1, 1, Time(500))).promised(500, [(1, 1)]).plan().preempted, [0]);
}

#[test]
fn jobs_that_no_victim_helps_keep_no_other_from_preempting() {
    let site = running(cluster([2]), &[(0, 1)], 1).busy(0, 1, Time(900));
    let site = (0..100).fold(site, |site, it| urgent(site, 2).lasting(100 + it).due());
    assert_eq!(urgent(site, 1).plan().preempted, [0]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn as_little_work_is_lost_as_brute_force_finds(
        victims in prop::collection::vec((1..5u64, 1..50u64), 1..9),
        share in 0.1..1.0f64,
    ) {
        let cores: u64 = victims.iter().map(|it| it.0).sum();
        let wanted = (cores as f64 * share).ceil() as u64;
        let site = victims.iter().fold(cluster([cores]), |site, it| running(site, &[(0, it.0)], it.1));
        // Each victim counts one more, so that of equal losses the fewest jobs are stopped.
        let sum = |set: &[usize]| set.iter().fold((0, 0), |a, &it| (a.0 + victims[it].0, a.1 + victims[it].1 + 1));
        let subset = |bits: usize| (0..victims.len()).filter(|it| bits >> it & 1 == 1).collect::<Vec<_>>();
        let sums = (0..1 << victims.len()).map(|bits| sum(&subset(bits)));
        let least = sums.filter(|it| it.0 >= wanted).map(|it| it.1).min();
        prop_assert_eq!(Some(sum(&urgent(site, wanted as u32).plan().preempted).1), least);
    }

    #[test]
    fn a_plan_that_is_carried_out_stops_no_more_for_the_same_job(
        mut snapshot in contested_snapshot().prop_map(with_victims),
    ) {
        let first = plan(&snapshot);
        prop_assert_eq!(audit(&snapshot, &first), Ok(()));

        snapshot.jobs.truncate(snapshot.routes(0).end);
        let first = plan(&snapshot);
        for &victim in &first.preempted {
            let Victim { loss, held, freed, .. } = &mut snapshot.victims[victim];
            let (node, resources) = held.first_key_value().unwrap();
            let mut holds = snapshot.nodes[node.0].holds.iter_mut();
            holds.find(|it| (&it.resources, it.until) == (resources, freed.end)).unwrap().until = freed.start;
            (*loss, freed.end) = (None, freed.start);
        }
        for (job, decision) in snapshot.jobs.iter_mut().zip(&first.decisions) {
            job.promise = decision.promise(None).cloned();
        }
        let second = plan(&snapshot);
        prop_assert_eq!((second.preempted, second.broken), (vec![], vec![]));
    }
}
