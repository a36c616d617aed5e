//! The checker must refuse plans that are wrong on purpose.

use berth_scheduler::{Decision, NodeId, QuotaId, Time, Violation, Wait, audit};

use crate::scenario::*;

/// Replaces the planner's last decision.
fn tampered(scenario: Scenario, decision: Decision) -> Violation {
    let mut plan = scenario.plan();
    *plan.decisions.last_mut().unwrap() = decision;
    audit(&scenario.0, &plan).unwrap_err()
}

#[test]
fn a_partial_or_misshapen_gang() {
    assert_eq!(tampered(cluster([4]).job(3), start([(0, 2)])), Violation::BrokenGang(0));
    let spread = cluster([4, 4]).job(4).per_node(2);
    assert_eq!(tampered(spread, start([(0, 3), (1, 1)])), Violation::BrokenGang(0));
}

#[test]
fn a_start_on_a_down_node() {
    let scenario = cluster([4, 4]).down(1).job(1);
    assert_eq!(tampered(scenario, start([(1, 1)])), Violation::WrongNode(0, NodeId(1)));
}

#[test]
fn an_overfilled_node() {
    let scenario = cluster([4, 4]).job(3).job(3);
    assert_eq!(tampered(scenario, start([(0, 3)])), Violation::Overfull(NodeId(0), CPU, Time(0)));
}

#[test]
fn a_backfill_that_delays_the_shielded_job() {
    let scenario = cluster([4]).busy(0, 2, Time(50)).job(4).job(1).lasting(51);
    assert_eq!(tampered(scenario, start([(0, 1)])), Violation::Overfull(NodeId(0), CPU, Time(50)));
}

#[test]
fn an_overdrawn_quota() {
    let scenario = cluster([4]).quota(1).job(2).under_quota();
    assert_eq!(tampered(scenario, start([(0, 2)])), Violation::OverQuota(QuotaId(0), CPU));
}

#[test]
fn a_job_left_waiting_for_nothing() {
    let excuse = Decision::Wait(Wait::NodesDown);
    assert_eq!(tampered(cluster([4]).job(1), excuse), Violation::LeftWaiting(0));
}

#[test]
fn a_blocked_job_without_a_shield() {
    assert_eq!(tampered(cluster([4]).job(1), waits_for(CPU)), Violation::WrongShield);
}
