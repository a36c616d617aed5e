//! The checker must refuse plans that are wrong on purpose.

use berth_scheduler::{
    Decision, NoPromise, NodeId, Plan, QuotaId, ReservationId, Time, Violation, audit,
};

use crate::scenario::*;

fn tampered(scenario: Scenario, change: impl FnOnce(&mut Plan)) -> Violation {
    let mut plan = scenario.plan();
    change(&mut plan);
    audit(&scenario.0, &plan).unwrap_err()
}

/// Replaces the planner's last decision.
fn deciding(scenario: Scenario, decision: Decision) -> Violation {
    tampered(scenario, |plan| *plan.decisions.last_mut().unwrap() = decision)
}

fn starting<const N: usize>(scenario: Scenario, on: [(usize, u32); N]) -> Violation {
    deciding(scenario, Decision::Start(shares(on)))
}

fn overfull_at(time: i64) -> Violation {
    Violation::Overfull(NodeId(0), CPU, Time(time))
}

#[test]
fn a_partial_or_misshapen_gang() {
    assert_eq!(starting(cluster([4]).job(3), [(0, 2)]), Violation::BrokenGang(0));
    let spread = cluster([4, 4]).job(4).per_node(2);
    assert_eq!(starting(spread, [(0, 3), (1, 1)]), Violation::BrokenGang(0));
}

#[test]
fn a_start_on_a_down_or_reserved_node() {
    assert_eq!(
        starting(cluster([4, 4]).down(1).job(1), [(1, 1)]),
        Violation::WrongNode(0, NodeId(1))
    );
    let reserved = cluster([4]).reserve(&[0], [(50, 60)]).job(1).lasting(51);
    assert_eq!(starting(reserved, [(0, 1)]), Violation::Trespass(NodeId(0), ReservationId(0)));
}

#[test]
fn an_overfilled_node() {
    assert_eq!(starting(cluster([4, 4]).job(3).job(3), [(0, 3)]), overfull_at(0));
}

#[test]
fn a_backfill_that_delays_a_shielded_or_promised_job() {
    let blocked = cluster([4]).busy(0, 2, Time(50)).job(4);
    for first in [blocked.clone(), blocked.due()] {
        assert_eq!(starting(first.job(1).lasting(5000), [(0, 1)]), overfull_at(50));
    }
}

#[test]
fn an_extension_into_a_promise() {
    let scenario = cluster([4]).extending(0, 2, 50..60).job(4).due();
    assert_eq!(tampered(scenario, |plan| plan.extensions[0] = Ok(())), overfull_at(50));
}

#[test]
fn an_overdrawn_quota() {
    let scenario = cluster([4]).quota(1).job(2).under_quota();
    assert_eq!(starting(scenario, [(0, 2)]), Violation::OverQuota(QuotaId(0), CPU));
}

#[test]
fn a_promise_that_is_moved_or_withheld_in_silence() {
    let blocked = cluster([4]).busy(0, 4, Time(50)).job(4).due();
    assert_eq!(
        deciding(blocked.clone(), Decision::Wait(NoPromise::NotDue)),
        Violation::BadPromise(0)
    );
    assert_eq!(
        deciding(blocked.promised(50, [(0, 4)]), promise(60, [(0, 4)])),
        Violation::SilentBreach(0)
    );
}

#[test]
fn a_job_left_waiting_for_nothing() {
    assert_eq!(
        deciding(cluster([4]).job(1), Decision::Wait(NoPromise::NotDue)),
        Violation::LeftWaiting(0)
    );
    let blocked = cluster([4]).busy(0, 4, Time(50)).job(4).due();
    assert_eq!(deciding(blocked, promise(51, [(0, 4)])), Violation::LeftWaiting(0));
}

#[test]
fn a_blocked_job_without_a_shield() {
    let blocked = cluster([4]).busy(0, 4, Time(9)).job(1);
    assert_eq!(tampered(blocked, |plan| plan.shields.clear()), Violation::Unshielded(0));
}
