use crate::scenario::*;

#[test]
fn a_gang_takes_the_fewest_nodes_and_then_the_tightest() {
    assert_eq!(cluster([4, 16, 8, 6]).job(21).outcomes(), [start([(1, 16), (3, 5)])]);
    assert_eq!(cluster([16, 8, 4]).job(5).outcomes(), [start([(1, 5)])]);
}

#[test]
fn tasks_per_node_is_exact_but_for_the_last_node() {
    let outcomes = cluster([2, 8, 8]).job(10).per_node(4).outcomes();
    assert_eq!(outcomes, [start([(1, 4), (2, 4), (0, 2)])]);
}

#[test]
fn of_two_whole_cluster_jobs_one_gets_everything() {
    let outcomes = cluster([4, 4]).job(8).job(8).outcomes();
    assert_eq!(outcomes, [start([(0, 4), (1, 4)]), waits_for(CPU)]);
}

#[test]
fn the_scarcest_resource_decides_how_many_tasks_a_node_takes() {
    let gpus = cluster([8, 8, 8]).node_has(1, GPU, 2).node_has(2, GPU, 1);
    assert_eq!(gpus.job(3).each_task(GPU, 1).outcomes(), [start([(1, 2), (2, 1)])]);
}

#[test]
fn resources_per_node_count_once_on_each_node() {
    let scenario = cluster([4, 4]).job(6).with(|shape| shape.demand.per_node = amounts([(CPU, 1)]));
    assert_eq!(scenario.job(1).outcomes(), [start([(0, 3), (1, 3)]), waits_for(CPU)]);
}

#[test]
fn a_floor_counts_only_where_the_tasks_take_less() {
    let floored =
        |tasks| cluster([2, 8]).job(tasks).with(|shape| shape.demand.floor = amounts([(CPU, 4)]));
    assert_eq!(floored(1).outcomes(), [start([(1, 1)])]);
    assert_eq!(floored(8).outcomes(), [start([(1, 8)])]);
}

#[test]
fn unsuitable_and_down_nodes_are_passed_over() {
    let scenario = cluster([1, 1, 8]).down(1).job(1).with(|shape| shape.suitable.remove(0));
    assert_eq!(scenario.outcomes(), [start([(2, 1)])]);
}

#[test]
fn an_avoided_node_is_used_only_when_there_is_no_other() {
    assert_eq!(cluster([1, 8]).job(1).avoiding(0).outcomes(), [start([(1, 1)])]);
    assert_eq!(cluster([1]).job(1).avoiding(0).outcomes(), [start([(0, 1)])]);
}
