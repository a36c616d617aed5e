use berth_scheduler::*;

use crate::{hardware::Classes, scenario::*};

/// Nodes of 8 cores, with 32, 16 and 4 of memory a core.
fn mixed() -> Scenario {
    cluster([8, 8, 8]).node_has(0, MEMORY, 256).node_has(1, MEMORY, 128).node_has(2, MEMORY, 32)
}

fn plainly(scenario: Scenario) -> Vec<Outcome> {
    scenario.on(&Classes::default()).outcomes()
}

fn spill(percent: u32, max_walltime: Span) -> Classes {
    Classes { spill: Some((vec![0, 1], percent, max_walltime)), ..Classes::default() }
}

#[test]
fn a_job_takes_the_poorest_node_that_has_its_memory_a_core() {
    for (memory, node) in [(0, 2), (4, 2), (5, 1), (16, 1), (20, 0), (100, 0)] {
        assert_eq!(
            plainly(mixed().job(1).each_task(MEMORY, memory)),
            [start([(node, 1)])],
            "{memory}"
        );
    }
}

#[test]
fn a_gang_spills_only_the_tasks_that_the_poorer_nodes_have_no_room_for() {
    let outcomes = plainly(mixed().job(6).job(6).job(6));
    assert_eq!(outcomes, [start([(2, 6)]), start([(1, 4), (2, 2)]), start([(0, 2), (1, 4)])]);
}

#[test]
fn a_large_job_strands_as_few_cores_as_it_can_when_its_nodes_are_full() {
    let scenario = mixed().busy(0, 8, Time(50)).job(1).each_task(MEMORY, 30);
    assert_eq!(plainly(scenario), [start([(1, 1)])]);
}

#[test]
fn a_cpu_job_takes_a_gpu_node_last_even_if_it_has_the_least_memory() {
    let outcomes = plainly(mixed().node_has(2, GPU, 1).job(8).job(8).job(8));
    assert_eq!(outcomes, [start([(1, 8)]), start([(0, 8)]), start([(2, 8)])]);
}

#[test]
fn a_gpu_job_with_many_cores_leaves_the_node_with_many_gpus() {
    let gpus = cluster([8, 8]).node_has(0, GPU, 8).node_has(1, GPU, 2);
    assert_eq!(plainly(gpus.clone().job(1).each_task(GPU, 1)), [start([(0, 1)])]);
    assert_eq!(plainly(gpus.job(1).each_task(GPU, 1).each_task(CPU, 3)), [start([(1, 1)])]);
}

#[test]
fn an_exclusive_job_takes_the_poorest_node_that_holds_it() {
    let exclusive = Wishes { is_exclusive: true, ..Wishes::default() };
    let scenario = mixed().job(1).each_task(MEMORY, 30).wishing(&Classes::default(), exclusive);
    assert_eq!(scenario.outcomes(), [start([(2, 1)])]);
}

#[test]
fn a_weight_overrides_scarcity() {
    let weighted = Classes { weights: vec![1, 2, 3], ..Classes::default() };
    assert_eq!(mixed().job(1).on(&weighted).outcomes(), [start([(0, 1)])]);
}

#[test]
fn a_promise_is_on_the_least_scarce_nodes_that_are_free_then() {
    let full = (0..3).fold(mixed(), |scenario, node| scenario.busy(node, 8, Time(50)));
    assert_eq!(full.job(8).due().on(&Classes::default()).decisions(), [promise(50, [(2, 8)])]);
}

#[test]
fn a_job_that_would_spill_lets_the_one_that_needs_the_node_go_first() {
    let full = mixed().busy(1, 8, Time(50)).busy(2, 8, Time(50));
    let mut scenario = full.job(8).job(8).each_task(MEMORY, 32);
    scenario.0.order = Order::Score;
    assert_eq!(plainly(scenario), [waits_for(CPU), start([(0, 8)])]);
}

#[test]
fn spills_together_keep_within_their_share_and_large_jobs_do_not_count() {
    let scenario = mixed().busy(2, 8, Time(50)).job(8).each_task(MEMORY, 32).job(3).job(2).job(1);
    let outcomes = scenario.on(&spill(25, Span::ENDLESS)).outcomes();
    assert_eq!(
        outcomes,
        [start([(0, 8)]), start([(1, 3)]), Err(Wait::Spill(QuotaId(0))), start([(1, 1)])]
    );
}

#[test]
fn promises_keep_within_the_share_too() {
    let scenario = mixed().busy(2, 8, Time(500)).job(4).lasting(100).due().repeated(2);
    let decisions = scenario.on(&spill(25, Span::ENDLESS)).decisions();
    assert_eq!(decisions[1..], [promise(100, [(1, 4)]), promise(200, [(1, 4)])]);
}

#[test]
fn only_short_jobs_spill_but_one_too_wide_for_the_poorer_nodes_is_no_spill() {
    let limited = |scenario: Scenario| scenario.on(&spill(100, Span::of(60))).outcomes();
    let full = mixed().busy(2, 8, Time(500));
    assert_eq!(limited(full.clone().job(1).lasting(60)), [start([(1, 1)])]);
    assert_eq!(limited(full.job(1).lasting(61)), [waits_for(CPU)]);
    assert_eq!(limited(mixed().job(9).lasting(61)), [start([(1, 1), (2, 8)])]);
}

#[test]
fn a_job_that_maintenance_keeps_off_the_poorer_nodes_for_good_is_no_spill() {
    let mut scenario = mixed().reserve(&[2], [(50, 60), (110, 120)]).job(1).lasting(100);
    scenario.0.reservations[0].known_until = Time(170);
    assert_eq!(scenario.on(&spill(0, Span::of(60))).outcomes(), [start([(1, 1)])]);
}

#[test]
fn a_poorer_node_that_is_down_does_not_lift_a_spill_limit() {
    let scenario = mixed().down(2).job(1).on(&spill(100, Span::of(60)));
    assert_eq!(scenario.outcomes(), [Err(Wait::NodesDown)]);
}

#[test]
fn a_large_job_takes_the_cores_that_have_memory_to_spare_before_it_strands_others() {
    let poor = cluster([8, 8, 8]).busy(1, 7, Time(50)).busy(2, 7, Time(50));
    let poor = (0..3).fold(poor, |scenario, node| scenario.node_has(node, MEMORY, 32));
    assert_eq!(plainly(poor.job(2).each_task(MEMORY, 16)), [start([(1, 1), (2, 1)])]);
}

#[test]
fn a_suspect_is_left_idle_unless_the_job_could_never_run_without_it() {
    let wary = |scenario: Scenario| {
        let suspects = Wishes { suspects: [0].into_iter().collect(), ..Wishes::default() };
        scenario.wishing(&Classes::default(), suspects).outcomes()
    };
    assert_eq!(wary(cluster([4, 4]).busy(1, 4, Time(50)).job(1)), [waits_for(CPU)]);
    assert_eq!(wary(cluster([4, 4]).job(5)), [start([(0, 1), (1, 4)])]);
    assert_eq!(wary(cluster([4, 4]).down(1).job(1)), [start([(0, 1)])]);
}
