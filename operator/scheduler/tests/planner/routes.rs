//! Jobs that may run by several routes.

use berth_scheduler::{Decision::Elsewhere, *};

use crate::scenario::*;

fn starts(node: usize, tasks: u32) -> Decision {
    Decision::Start(shares([(node, tasks)]))
}

#[test]
fn a_job_starts_by_the_least_loaded_route_that_has_room() {
    let pools = cluster([8, 4]).busy(0, 3, Time(100)).busy(1, 1, Time(100));
    assert_eq!(pools.clone().job(3).pinned_to(0).or_on(1).decisions(), [Elsewhere, starts(1, 3)]);
    assert_eq!(pools.job(4).pinned_to(0).or_on(1).decisions(), [starts(0, 4), Elsewhere]);
}

#[test]
fn jobs_that_start_together_spread_over_equal_pools() {
    let queue = (0..4).fold(cluster([4, 4]), |queue, _| queue.job(1).pinned_to(0).or_on(1));
    let on_first = queue.decisions().iter().filter(|it| **it == starts(0, 1)).count();
    assert_eq!(on_first, 2);
}

#[test]
fn a_job_is_promised_and_shielded_once_where_it_starts_soonest() {
    let pools = cluster([2, 2]).busy(0, 1, Time(200)).busy(1, 1, Time(100));
    let job = pools.job(2).lasting(50).pinned_to(0);
    assert_eq!(job.clone().due().or_on(1).decisions(), [Elsewhere, promise(100, [(1, 2)])]);

    let waiting = job.or_on(1);
    assert_eq!(forecast(&waiting.0, &waiting.plan()).collect::<Vec<_>>(), [(0, Some(Time(100)))]);
    let later = waiting.job(1).pinned_to(0).job(1).pinned_to(1).outcomes();
    assert_eq!(later[2..], [start([(0, 1)]), YIELDS]);
}

#[test]
fn a_promise_on_one_route_does_not_keep_a_job_from_another() {
    let promised =
        cluster([1, 1]).busy(0, 1, Time(100)).job(1).pinned_to(0).promised(100, [(0, 1)]);
    assert_eq!(promised.or_on(1).decisions(), [Elsewhere, starts(1, 1)]);
}
