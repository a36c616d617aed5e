use berth_scheduler::{Time, forecast, plan};

use crate::scenario::*;

fn starts(Scenario(snapshot): Scenario) -> Vec<Option<i64>> {
    forecast(&snapshot, &plan(&snapshot)).map(|(_, start)| Some(start?.0)).collect()
}

/// One core, held until 1000 and expected to be free at 100.
fn busy() -> Scenario {
    let mut scenario = cluster([1]).busy(0, 1, Time(1000));
    scenario.0.nodes[0].holds[0].expected = Time(100);
    scenario
}

#[test]
fn forecasts_go_by_expected_ends_and_promises_by_walltimes() {
    let queue = busy().job(1).lasting(500).and(|job| job.guess.expected = 20).due().repeated(1);
    assert_eq!(queue.decisions(), [promise(1000, [(0, 1)]), promise(1500, [(0, 1)])]);
    assert_eq!(starts(queue), [Some(100), Some(120)]);
}

#[test]
fn a_job_that_can_never_run_has_none_and_delays_nobody() {
    assert_eq!(starts(busy().job(2).job(1)), [None, Some(100)]);
}

#[test]
fn the_tail_of_a_vast_queue_is_forecast_from_totals() {
    let mut full = cluster([1; 2000]);
    for node in 0..2000 {
        full = full.busy(node, 1, Time(100));
    }
    let starts = starts(full.job(2000).and(|job| job.guess.expected = 10).repeated(2999).job(2001));
    assert_eq!(starts[2999..], [Some(100 + 2999 * 10), None]);
}

#[test]
fn a_reservation_is_forecast_to_go_by_the_walltime() {
    let reserved = busy().reserve(&[0], [(500, 2000)]);
    assert_eq!(
        starts(reserved.job(1).lasting(450).and(|job| job.guess.expected = 20)),
        [Some(2000)]
    );
}

#[test]
fn promised_jobs_are_forecast_in_the_order_of_their_promises() {
    let first = busy().job(1).lasting(500).promised(1000, [(0, 1)]);
    let Scenario(snapshot) = first.job(1).lasting(500).and(|job| job.priority.job = 5);
    let starts: Vec<_> = forecast(&snapshot, &plan(&snapshot)).collect();
    assert_eq!(starts, [(0, Some(Time(100))), (1, Some(Time(600)))]);
}
