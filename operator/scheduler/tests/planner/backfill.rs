use berth_scheduler::{Decision, Time, Wait};

use crate::scenario::*;

const SHIELDED: Decision = Decision::Wait(Wait::Shielded);

#[test]
fn only_jobs_that_end_in_time_pass_the_first_blocked_job() {
    let blocked = cluster([4]).busy(0, 2, Time(100)).job(4);
    let decisions = blocked.job(1).lasting(101).job(1).job(1).lasting(100).decisions();
    assert_eq!(decisions, [waits_for(CPU), SHIELDED, SHIELDED, start([(0, 1)])]);
}

#[test]
fn the_shield_holds_cores_and_not_whole_nodes() {
    let decisions = cluster([8]).busy(0, 6, Time(100)).job(7).job(1).job(1).decisions();
    assert_eq!(decisions, [waits_for(CPU), start([(0, 1)]), SHIELDED]);
}

#[test]
fn the_shield_starts_when_enough_has_ended() {
    let staggered = cluster([4]).busy(0, 1, Time(10)).busy(0, 1, Time(20)).busy(0, 2, Time(30));
    assert_eq!(staggered.job(2).plan().shield.unwrap().start, Time(20));
}

#[test]
fn jobs_with_no_walltime_cannot_starve_a_large_one() {
    let endless = cluster([2, 2, 2]).busy(0, 2, Time::EVENTUALLY).busy(1, 2, Time::EVENTUALLY);
    let decisions = endless.job(4).job(1).job(1).lasting(60).decisions();
    assert_eq!(decisions, [waits_for(CPU), SHIELDED, start([(2, 1)])]);
}

#[test]
fn an_overdue_hold_still_counts() {
    assert_eq!(cluster([1]).busy(0, 1, Time(-5)).job(1).decisions(), [waits_for(CPU)]);
}

#[test]
fn endless_backfills_together_leave_the_shielded_room() {
    let decisions = cluster([4]).busy(0, 2, Time::EVENTUALLY).job(3).job(1).job(1).decisions();
    assert_eq!(decisions, [waits_for(CPU), start([(0, 1)]), SHIELDED]);
}
