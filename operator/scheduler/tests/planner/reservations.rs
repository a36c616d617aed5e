use berth_scheduler::{Breach, ReservationId, Time, Wait};

use crate::scenario::*;

const FIRST: ReservationId = ReservationId(0);

#[test]
fn only_jobs_that_end_before_a_window_start_on_its_nodes() {
    let reserved = cluster([4]).reserve(&[0], [(100, 200)]);
    let outcomes = reserved.job(1).lasting(101).job(1).job(1).lasting(100).outcomes();
    assert_eq!(outcomes, [Err(Wait::Reserved(FIRST)), Err(Wait::Reserved(FIRST)), start([(0, 1)])]);
}

#[test]
fn a_job_is_promised_the_first_gap_that_is_long_enough() {
    let recurring = cluster([1]).reserve(&[0], [(10, 20), (50, 60), (160, 170)]);
    let plan = recurring.job(1).lasting(100).due().plan();
    assert_eq!((plan.decisions, plan.again_at), (vec![promise(60, [(0, 1)])], Some(Time(10))));
}

#[test]
fn a_job_that_no_gap_or_window_holds_says_so() {
    let mut recurring = cluster([1]).reserve(&[0], [(10, 20), (50, 60)]);
    recurring.0.reservations[0].known_until = Time(90);
    let outcomes = recurring.job(1).lasting(31).job(1).within(0).lasting(11).outcomes();
    assert_eq!(outcomes, [Err(Wait::NoWindow(FIRST)), Err(Wait::NoWindow(FIRST))]);
}

#[test]
fn its_own_jobs_run_on_its_nodes_and_within_its_windows() {
    let own = cluster([1, 1]).reserve(&[1], [(10, 20), (50, 60)]).job(1).within(0).lasting(5).due();
    assert_eq!(own.outcomes(), [Err(Wait::Reserved(FIRST))]);
    assert_eq!(own.clone().at(15).outcomes(), [start([(1, 1)])]);
    assert_eq!(own.at(16).decisions(), [promise(50, [(1, 1)])]);
}

#[test]
fn of_two_that_overlap_the_earlier_prevails() {
    let both = cluster([2]).reserve(&[0], [(0, 10)]).reserve(&[0], [(0, 50)]);
    let outcomes = both.job(1).within(1).lasting(5).job(1).within(0).lasting(5).outcomes();
    assert_eq!(outcomes, [Err(Wait::Reserved(FIRST)), start([(0, 1)])]);
}

#[test]
fn a_new_window_moves_a_promise_and_is_named_for_it() {
    let promised = cluster([1]).busy(0, 1, Time(100)).job(1).lasting(50).promised(100, [(0, 1)]);
    let plan = promised.reserve(&[0], [(120, 900)]).plan();
    assert_eq!(
        (plan.decisions, plan.broken),
        (vec![promise(900, [(0, 1)])], vec![(0, Breach::Reserved(FIRST))])
    );
}
