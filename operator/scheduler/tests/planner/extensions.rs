use berth_scheduler::{Refusal, ReservationId, Time};

use crate::scenario::*;

#[test]
fn a_job_may_run_on_up_to_a_promise_and_no_further() {
    let answer = |until| {
        let running = cluster([4]).extending(0, 2, 50..until).busy(0, 2, Time(100));
        running.job(4).promised(100, [(0, 4)]).plan().extensions
    };
    assert_eq!((answer(100), answer(101)), (vec![Ok(())], vec![Err(Refusal::Promised)]));
}

#[test]
fn it_may_delay_a_shield_but_not_run_into_a_reservation() {
    let running = cluster([4]).extending(0, 4, 50..200).job(4);
    assert_eq!(running.plan().shields[0].booking, booking(200, [(0, 4)]));
    let refusal = Err(Refusal::Reserved(ReservationId(0)));
    assert_eq!(running.reserve(&[0], [(199, 300)]).plan().extensions, [refusal]);
}

#[test]
fn two_cannot_both_have_the_same_spare_room() {
    let running = cluster([4]).extending(0, 2, 50..200).extending(0, 2, 50..200);
    assert_eq!(running.job(2).due().plan().extensions, [Ok(()), Err(Refusal::Promised)]);
}
