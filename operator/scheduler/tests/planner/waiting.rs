//! A job that waiting will not help says why, and holds nothing.

use berth_scheduler::{Decision, QuotaId, Time, Wait};

use crate::scenario::*;

#[track_caller]
fn assert_blocks_nobody(stuck: Scenario, why: Wait) {
    let scenario = stuck.due().job(1);
    let (plan, outcomes) = (scenario.plan(), scenario.outcomes());
    assert_eq!((&outcomes[0], outcomes[1].is_ok()), (&Err(why), true));
    assert!(matches!(plan.decisions[0], Decision::Wait(_)) && plan.shields.is_empty());
}

#[test]
fn a_job_larger_than_the_cluster() {
    assert_blocks_nobody(cluster([4, 4]).job(9), Wait::TooLarge { short: vec![CPU] });
}

#[test]
fn a_job_that_needs_more_nodes_than_there_are() {
    assert_blocks_nobody(cluster([4, 4]).job(3).per_node(1), Wait::TooFewNodes { needed: 3 });
}

#[test]
fn a_job_that_needs_what_no_node_advertises() {
    assert_blocks_nobody(
        cluster([4]).job(1).each_task(GPU, 1),
        Wait::TooLarge { short: vec![GPU] },
    );
}

#[test]
fn a_job_whose_resources_are_on_different_nodes() {
    let split = cluster([4, 4]).node_has(0, GPU, 1).node_has(1, MEMORY, 8);
    let job = split.job(1).each_task(GPU, 1).each_task(MEMORY, 1);
    assert_blocks_nobody(job, Wait::TooLarge { short: vec![MEMORY, GPU] });
}

#[test]
fn a_request_that_would_wrap_around() {
    let job = cluster([4]).node_has(0, MEMORY, 1 << 62).job(4).each_task(MEMORY, 1 << 62);
    assert_blocks_nobody(job, Wait::TooLarge { short: vec![MEMORY] });
}

#[test]
fn a_job_that_needs_a_down_node() {
    assert_blocks_nobody(cluster([4, 4]).down(1).job(8), Wait::NodesDown);
}

#[test]
fn a_job_behind_pods_that_never_end() {
    let job = cluster([4]).busy(0, 1, Time::NEVER).job(4);
    assert_blocks_nobody(job, Wait::Squatters { short: vec![CPU] });
}

#[test]
fn a_job_over_its_quota_even_where_nodes_are_busy_too() {
    let job = cluster([4]).busy(0, 2, Time(9)).quota(2).job(3).under_quota();
    assert_blocks_nobody(job, Wait::Quota { quota: QuotaId(0), resource: CPU, needed: 3 });
}

#[test]
fn starts_in_one_pass_use_up_a_quota() {
    let outcomes = cluster([8]).quota(3).job(2).under_quota().job(2).under_quota().outcomes();
    let over = Wait::Quota { quota: QuotaId(0), resource: CPU, needed: 2 };
    assert_eq!(outcomes, [start([(0, 2)]), Err(over)]);
}
