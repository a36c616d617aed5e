use berth_scheduler::{Breach, Decision, MAX_PROMISES, NoPromise, NodeId, Time, plan};

use crate::scenario::*;

const WAIT: Decision = Decision::Wait(NoPromise::NotDue);

#[test]
fn each_job_is_promised_the_first_room_that_earlier_promises_leave() {
    let full = cluster([4]).busy(0, 2, Time(10)).busy(0, 2, Time(100));
    let queue = full.job(4).lasting(50).due().job(2).lasting(91).due().job(2).lasting(90).due();
    assert_eq!(
        queue.decisions(),
        [promise(100, [(0, 4)]), promise(150, [(0, 2)]), promise(10, [(0, 2)])]
    );
}

#[test]
fn a_promise_holds_what_the_job_needs_and_not_its_node() {
    let gpu_jobs =
        cluster([8]).node_has(0, GPU, 1).job(1).each_task(GPU, 1).lasting(50).due().repeated(1);
    let decisions = gpu_jobs.job(7).decisions();
    assert_eq!(decisions[1..], [promise(50, [(0, 1)]), Decision::Start(shares([(0, 7)]))]);
}

#[test]
fn a_job_is_owed_a_promise_after_its_wait_or_at_once_with_a_priority() {
    let waiting = cluster([1])
        .busy(0, 1, Time(100))
        .job(1)
        .and(|job| job.owed = berth_scheduler::Owed::After(30));
    let early = waiting.clone().at(29).plan();
    assert_eq!((early.decisions, early.again_at), (vec![WAIT], Some(Time(30))));
    assert_eq!(waiting.at(30).decisions(), [promise(100, [(0, 1)])]);
}

#[test]
fn a_standing_promise_comes_before_any_priority() {
    let promised = cluster([1]).busy(0, 1, Time(100)).job(1).lasting(50).promised(100, [(0, 1)]);
    let decisions = promised.job(1).due().and(|job| job.priority.job = 9).decisions();
    assert_eq!(decisions, [Decision::Keep, promise(150, [(0, 1)])]);
}

#[test]
fn a_promised_job_starts_early_on_any_nodes_unless_that_delays_another() {
    let first =
        cluster([2, 2]).busy(0, 2, Time(100)).job(4).lasting(10).promised(100, [(0, 2), (1, 2)]);
    let second = |seconds| first.clone().job(2).lasting(seconds).promised(110, [(0, 2)]).outcomes();
    assert_eq!(second(100), [waits_for(CPU), start([(1, 2)])]);
    assert_eq!(second(101), [waits_for(CPU), YIELDS]);
}

#[test]
fn a_promise_that_loses_a_node_displaces_no_other() {
    let busy = cluster([1, 1]).busy(1, 1, Time(100)).down(0);
    let plan = busy
        .job(1)
        .lasting(50)
        .promised(20, [(0, 1)])
        .job(1)
        .lasting(50)
        .promised(100, [(1, 1)])
        .plan();
    assert_eq!(plan.decisions, [promise(150, [(1, 1)]), Decision::Keep]);
    assert_eq!(plan.broken, [(0, Breach::NodeLost)]);
}

#[test]
fn a_short_overrun_shifts_a_line_of_promises_and_a_long_one_breaks_it() {
    let line = |until| {
        let first =
            cluster([1]).busy(0, 1, Time(until)).job(1).lasting(1000).promised(100, [(0, 1)]);
        first.job(1).lasting(1000).promised(1100, [(0, 1)]).plan()
    };
    assert_eq!(line(130).decisions, [promise(130, [(0, 1)]), promise(1130, [(0, 1)])]);
    assert_eq!(line(130).broken, [(0, Breach::Late), (1, Breach::Late)]);
    assert_eq!(line(900).decisions, [promise(2100, [(0, 1)]), Decision::Keep]);
    assert_eq!(line(900).broken, [(0, Breach::NodeTaken(NodeId(0)))]);
}

#[test]
fn after_an_outage_promises_keep_their_order() {
    let first = cluster([1]).job(1).lasting(1000).promised(100, [(0, 1)]);
    let line = first
        .job(1)
        .lasting(1000)
        .promised(1100, [(0, 1)])
        .job(1)
        .lasting(9)
        .promised(2100, [(0, 1)]);
    let decisions = line.at(700).decisions();
    assert_eq!(
        decisions,
        [Decision::Start(shares([(0, 1)])), promise(1700, [(0, 1)]), promise(2700, [(0, 1)])]
    );
}

#[test]
fn nothing_is_promised_behind_work_with_no_walltime() {
    let decisions = cluster([1]).busy(0, 1, Time::EVENTUALLY).job(1).due().decisions();
    assert_eq!(decisions, [Decision::Wait(NoPromise::NoTime)]);
}

#[test]
fn a_promise_holds_its_quota_too_but_none_is_made_while_that_is_full() {
    let promised =
        cluster([4, 1]).busy(0, 4, Time(100)).quota(4).job(4).under_quota().lasting(9).due();
    let outcomes =
        promised.job(1).under_quota().lasting(101).job(1).under_quota().lasting(100).outcomes();
    assert_eq!((&outcomes[1].is_ok(), &outcomes[2]), (&false, &start([(1, 1)])));

    let held = cluster([8]).quota(4).job(4).under_quota().lasting(9).due().repeated(1);
    assert_eq!(held.decisions()[1], Decision::Wait(NoPromise::Quota));
}

#[test]
fn past_the_limit_only_a_job_with_a_priority_is_promised() {
    let mut queue = cluster([1]).busy(0, 1, Time(1)).job(1).lasting(1).due().repeated(MAX_PROMISES);
    let first = plan(&queue.0).decisions;
    assert_eq!(
        first[MAX_PROMISES - 1..],
        [promise(5000, [(0, 1)]), Decision::Wait(NoPromise::Limit)]
    );

    for (job, decision) in queue.0.jobs.iter_mut().zip(&first) {
        job.promise = decision.promise(None).cloned();
    }
    let second = plan(&queue.job(1).due().and(|job| job.priority.job = 1).0).decisions;
    assert_eq!(second[MAX_PROMISES..], [Decision::Wait(NoPromise::Limit), promise(5001, [(0, 1)])]);
}

#[test]
fn an_edited_job_keeps_its_promise_unless_it_has_grown_into_another() {
    let decisions = |seconds| {
        let edited =
            cluster([1]).busy(0, 1, Time(100)).job(1).lasting(seconds).promised(100, [(0, 1)]);
        edited
            .and(|job| job.is_edited = true)
            .job(1)
            .lasting(500)
            .promised(150, [(0, 1)])
            .decisions()
    };
    assert_eq!(decisions(40), [Decision::Keep, Decision::Keep]);
    assert_eq!(decisions(51), [promise(650, [(0, 1)]), Decision::Keep]);
}

#[test]
fn a_start_that_may_not_happen_gives_no_promised_room_away() {
    let promised =
        cluster([1]).job(1).lasting(50).promised(100, [(0, 1)]).and(|job| job.is_tentative = true);
    assert_eq!(plan(&promised.job(1).lasting(60).due().0).decisions[1], promise(150, [(0, 1)]));
}
