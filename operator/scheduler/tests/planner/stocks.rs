//! Licences, which are counted like a quota and kept like nodes.

use berth_scheduler::*;

use crate::scenario::*;

const LICENSE: ResourceId = ResourceId(9);

/// One of four licences is out until 100.
fn site(is_stock: bool) -> Scenario {
    let mut site = cluster([8]);
    let holds = vec![hold(amounts([(LICENSE, 1)]), Time(100))];
    site.0.quotas.push(Quota { limits: vec![(LICENSE, 4)], holds, is_stock });
    site
}

fn licensed(site: Scenario, count: u64, seconds: u32) -> Scenario {
    site.job(1).lasting(seconds).under_quota().with(|it| it.once = amounts([(LICENSE, count)]))
}

#[test]
fn licences_are_kept_for_the_first_job_that_waits_for_them() {
    for order in [Order::Arrival, Order::Score] {
        let second = |is_stock, seconds| {
            let mut queue = licensed(licensed(site(is_stock), 4, 10), 1, seconds);
            queue.0.order = order;
            queue.outcomes().remove(1)
        };
        assert_eq!(second(true, 101), YIELDS);
        assert_eq!(second(true, 100), start([(0, 1)]));
        assert_eq!(second(false, 101), start([(0, 1)]));
    }
}

#[test]
fn a_start_is_promised_for_when_the_licences_return() {
    assert_eq!(licensed(site(true), 4, 10).due().decisions(), [promise(100, [(0, 1)])]);
    assert_eq!(licensed(site(false), 4, 10).due().decisions(), [Decision::Wait(NoPromise::Quota)]);
}

#[test]
fn a_job_that_waits_for_licences_leaves_the_shield_for_nodes_to_the_next() {
    let queue = licensed(site(true).busy(0, 4, Time(50)), 4, 10).job(8).lasting(10).job(1);
    assert_eq!(queue.lasting(60).outcomes()[2], YIELDS);
}
