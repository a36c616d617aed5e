use berth_scheduler::*;

use crate::{hardware::*, scenario::*};

/// Two blocks of two racks of two nodes.
fn tree() -> Classes {
    Classes::racks(&[[0, 0], [0, 0], [0, 1], [0, 1], [1, 2], [1, 2], [1, 3], [1, 3]])
}

fn with_busy<const N: usize>(nodes: [(usize, i64); N]) -> Scenario {
    nodes.into_iter().fold(cluster([4; 8]), |it, (node, until)| it.busy(node, 4, Time(until)))
}

fn within_rack(relax_after: Option<u32>) -> Wishes {
    Wishes { within: vec![RACK, BLOCK], relax_after, ..Wishes::default() }
}

fn compact() -> Wishes {
    Wishes { is_compact: true, ..Wishes::default() }
}

#[test]
fn a_gang_takes_the_fewest_blocks_and_then_the_fewest_racks() {
    let scenario = with_busy([(0, 9), (2, 9), (6, 9)]);
    assert_eq!(scenario.clone().job(8).on(&tree()).outcomes(), [start([(4, 4), (5, 4)])]);
    assert_eq!(scenario.job(12).on(&tree()).outcomes(), [start([(4, 4), (5, 4), (7, 4)])]);
}

#[test]
fn fewer_domains_come_before_fewer_nodes_and_those_before_a_tight_domain() {
    let racks = Classes::racks(&[[0, 0], [0, 0], [0, 0], [0, 1], [0, 2]]);
    let scenario = cluster([2, 2, 2, 4, 4]).job(6).on(&racks);
    assert_eq!(scenario.outcomes(), [start([(0, 2), (1, 2), (2, 2)])]);
    assert_eq!(cluster([2, 2, 2, 9, 8]).job(6).on(&racks).outcomes(), [start([(4, 6)])]);
}

#[test]
fn a_small_job_goes_to_the_tightest_rack_and_keeps_the_others_whole() {
    assert_eq!(with_busy([(6, 9)]).job(4).on(&tree()).outcomes(), [start([(7, 4)])]);
}

#[test]
fn the_node_with_the_odd_tasks_is_last_and_its_rack_stays_together() {
    let racks = Classes::racks(&[[0, 0], [0, 0], [0, 1], [0, 1]]);
    let scenario = cluster([1, 4, 4, 4]).job(13).per_node(4).on(&racks);
    assert_eq!(scenario.outcomes(), [start([(2, 4), (3, 4), (1, 4), (0, 1)])]);
}

#[test]
fn within_is_hard_and_its_promise_is_for_the_first_whole_rack() {
    let scenario = with_busy([(0, 90), (2, 50), (4, 70), (6, 80)]).job(8).lasting(10);
    let rigid = |scenario: Scenario| scenario.wishing(&tree(), within_rack(None));
    assert_eq!(rigid(scenario.clone()).outcomes(), [Err(Wait::Scattered)]);
    assert_eq!(rigid(scenario.due()).decisions(), [promise(50, [(2, 4), (3, 4)])]);
    assert_eq!(rigid(with_busy([]).job(9)).outcomes(), [Err(Wait::TooConfined)]);
}

#[test]
fn within_widens_a_level_at_a_time() {
    let busy = with_busy([(0, 900), (2, 900), (4, 900), (6, 900)]);
    let at = |now, tasks| busy.clone().at(now).job(tasks).wishing(&tree(), within_rack(Some(100)));
    assert_eq!(at(99, 8).plan().again_at, Some(Time(100)));
    for (tasks, first) in [(8, 100), (12, 200)] {
        assert!(at(first - 1, tasks).outcomes()[0].is_err());
        assert!(at(first, tasks).outcomes()[0].is_ok());
    }
}

#[test]
fn a_job_that_relaxing_will_not_help_is_told_so_at_once() {
    let why = |max_nodes| {
        let wishes = Wishes { max_nodes, ..within_rack(Some(100)) };
        with_busy([]).job(9).wishing(&tree(), wishes).outcomes()
    };
    assert_eq!(
        (why(None), why(Some(2))),
        (vec![Err(Wait::Relaxing)], vec![Err(Wait::TooConfined)])
    );
}

#[test]
fn a_promise_counts_on_the_terms_that_the_job_will_have_by_then() {
    let busy = with_busy([(0, 900), (2, 900), (4, 900), (6, 900)]).job(8).lasting(10).due();
    let mut scenario = busy.wishing(&tree(), within_rack(Some(100)));
    assert_eq!(scenario.decisions(), [promise(100, [(1, 4), (3, 4)])]);
    scenario = scenario.promised(100, [(1, 4), (3, 4)]);
    assert_eq!(scenario.decisions(), [Decision::Keep]);
}

#[test]
fn a_compact_job_waits_for_the_fewest_nodes_that_waiting_can_free() {
    let halves = cluster([8, 8, 4, 4]).busy(0, 1, Time(50)).busy(1, 1, Time(60));
    let scenario = halves.job(8).lasting(10).due().wishing(&Classes::default(), compact());
    assert_eq!(scenario.decisions(), [promise(50, [(0, 8)])]);

    let with_daemons = cluster([8, 8]).busy(0, 1, Time::NEVER).busy(1, 1, Time::NEVER);
    let scenario = with_daemons.job(8).wishing(&Classes::default(), compact());
    assert_eq!(scenario.outcomes(), [start([(0, 7), (1, 1)])]);
}

#[test]
fn max_nodes_comes_before_the_fewest_racks() {
    let racks = Classes::racks(&[[0, 0], [0, 0], [0, 0], [0, 1], [0, 2]]);
    let two = Wishes { max_nodes: Some(2), ..Wishes::default() };
    let scenario = cluster([2, 2, 2, 3, 3]).job(6).wishing(&racks, two);
    assert_eq!(scenario.outcomes(), [start([(3, 3), (4, 3)])]);
}

#[test]
fn a_gang_keeps_to_one_of_its_pools() {
    let pools = vec![(0..2).collect(), (2..4).collect()];
    let apart = |it: Scenario| {
        it.wishing(&Classes::default(), Wishes { pools: pools.clone(), ..Wishes::default() })
    };
    assert_eq!(apart(cluster([8, 1, 5, 5]).job(10)).outcomes(), [start([(2, 5), (3, 5)])]);
    assert_eq!(apart(cluster([4, 4, 4, 4]).job(9)).outcomes(), [Err(Wait::TooConfined)]);
}

#[test]
fn a_gang_too_wide_to_count_nodes_for_still_takes_the_fewest_racks() {
    let places: Vec<_> = (0..120).map(|node| [node / 60, node / 20]).collect();
    let scenario = (0..10).chain(20..30).chain(40..50).fold(cluster([1; 120]), Scenario::down);
    let shares = scenario.job(40).on(&Classes::racks(&places)).outcomes().remove(0).unwrap();
    assert_eq!(shares.iter().map(|it| it.node.0).collect::<Vec<_>>(), Vec::from_iter(60..100));
}
