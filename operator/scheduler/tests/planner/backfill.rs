use berth_scheduler::Time;

use crate::scenario::*;

#[test]
fn only_jobs_that_end_in_time_pass_the_first_blocked_job() {
    let blocked = cluster([4]).busy(0, 2, Time(100)).job(4);
    let outcomes = blocked.job(1).lasting(101).job(1).job(1).lasting(100).outcomes();
    assert_eq!(outcomes, [waits_for(CPU), YIELDS, YIELDS, start([(0, 1)])]);
}

#[test]
fn the_shield_holds_cores_and_not_whole_nodes() {
    let outcomes = cluster([8]).busy(0, 6, Time(100)).job(7).job(1).job(1).outcomes();
    assert_eq!(outcomes, [waits_for(CPU), start([(0, 1)]), YIELDS]);
}

#[test]
fn the_shield_starts_when_enough_has_ended() {
    let staggered = cluster([4]).busy(0, 1, Time(10)).busy(0, 1, Time(20)).busy(0, 2, Time(30));
    assert_eq!(staggered.job(2).plan().shields[0].booking.start, Time(20));
}

#[test]
fn jobs_with_no_walltime_cannot_starve_a_large_one() {
    let endless = cluster([2, 2, 2]).busy(0, 2, Time::EVENTUALLY).busy(1, 2, Time::EVENTUALLY);
    let outcomes = endless.job(4).job(1).job(1).lasting(60).outcomes();
    assert_eq!(outcomes, [waits_for(CPU), YIELDS, start([(2, 1)])]);
}

#[test]
fn an_overdue_hold_still_counts() {
    assert_eq!(cluster([1]).busy(0, 1, Time(-5)).job(1).outcomes(), [waits_for(CPU)]);
}

#[test]
fn endless_backfills_together_leave_the_shielded_room() {
    let outcomes = cluster([4]).busy(0, 2, Time::EVENTUALLY).job(3).job(1).job(1).outcomes();
    assert_eq!(outcomes, [waits_for(CPU), start([(0, 1)]), YIELDS]);
}

#[test]
fn a_job_that_waits_for_one_host_does_not_leave_the_others_unshielded() {
    let busy = cluster([2, 2]).busy(0, 2, Time(50)).busy(1, 1, Time(50));
    let outcomes = busy.job(1).pinned_to(0).job(3).job(1).outcomes();
    assert_eq!(outcomes, [waits_for(CPU), waits_for(CPU), YIELDS]);
}

#[test]
fn a_promised_job_is_shielded_for_a_sooner_start_too() {
    let promised = cluster([4]).busy(0, 2, Time(50)).job(4).lasting(10).promised(9000, [(0, 4)]);
    assert_eq!(promised.job(1).lasting(5000).outcomes(), [waits_for(CPU), YIELDS]);
}
