//! The default order, and what it learns.

use berth_scheduler::{Firmness, Guess, History, Order, Request, Span, Time};

use crate::scenario::*;

const HOUR: u32 = 3600;
const DAY_LONG: Request = Request { cores: 1, walltime: Span::of(24 * HOUR) };

fn by_score(mut scenario: Scenario) -> Scenario {
    scenario.0.order = Order::Score;
    scenario
}

fn after(runs: &[(Request, u32)]) -> History<&'static str> {
    let mut history = History::default();
    runs.iter().for_each(|&(request, run)| history.learn("ada", request, run, Time(0)));
    history
}

fn guess(history: &History<&str>, hours: u32) -> Guess {
    history.guess(&"ada", DAY_LONG, Time(0).plus(hours * HOUR))
}

#[test]
fn priority_comes_first_and_then_waiting_for_ones_size() {
    let long = by_score(cluster([1])).job(1).lasting(4 * HOUR);
    assert_eq!(long.clone().job(1).lasting(HOUR).plan().queue, [1, 0]);
    let late = long.clone().at(7200).job(1).lasting(HOUR).and(|job| job.submitted = Time(7200));
    assert_eq!(late.plan().queue, [0, 1]);
    assert_eq!(long.job(1).lasting(HOUR).and(|job| job.priority.job = -1).plan().queue, [0, 1]);
}

#[test]
fn hope_passes_a_soft_shield_but_not_a_senior_job_or_a_higher_priority() {
    let week = Time(0).plus(7 * 24 * HOUR);
    let blocked = by_score(cluster([4])).busy(0, 2, week).job(4).lasting(60);
    let passes = |blocked: Scenario, hope| {
        let long = blocked.job(1).lasting(30 * 24 * HOUR).and(|job| job.guess.hope = hope);
        long.outcomes()[1].is_ok()
    };
    let soon = Span::of(HOUR);
    assert_eq!(blocked.plan().shields[0].firmness, Firmness::Soft);
    assert!(passes(blocked.clone(), soon));
    assert!(!passes(blocked.clone(), Span::ENDLESS));
    assert!(!passes(blocked.clone().and(|job| job.priority.queue = 1), soon));
    assert!(!passes(blocked.at(40 * 3600), soon));
}

#[test]
fn a_long_run_sends_its_like_back_until_it_fades() {
    let (fresh, seasoned) = (guess(&after(&[]), 0), after(&[(DAY_LONG, 20 * HOUR)]));
    assert!(guess(&seasoned, 0).size > 9.0 * fresh.size);
    assert_eq!(guess(&seasoned, 96).size, guess(&seasoned, 0).size / 2.0);
    assert_eq!(guess(&seasoned, 500).size, fresh.size);
    assert_eq!(seasoned.guess(&"grace", DAY_LONG, Time(0)), fresh);
}

#[test]
fn no_number_of_tiny_jobs_improves_a_users_place() {
    let unlike = (2..2000).map(|cores| Request { cores, ..DAY_LONG });
    let padding: Vec<_> = unlike.chain([DAY_LONG; 2000]).map(|request| (request, 1)).collect();
    for honest in [vec![], vec![(DAY_LONG, 20 * HOUR)], vec![(DAY_LONG, 10 * HOUR); 3]] {
        let [plain, padded] =
            [honest.clone(), [honest, padding.clone()].concat()].map(|it| guess(&after(&it), 1));
        assert_eq!((padded.size, padded.hope), (plain.size, plain.hope));
    }
}

#[test]
fn hope_needs_proof_that_jobs_end_early() {
    let hope = |runs| after(&vec![(DAY_LONG, HOUR); runs]).guess(&"grace", DAY_LONG, Time(0)).hope;
    assert_eq!((hope(23), hope(24)), (Span::ENDLESS, Span::of(7348)));
}

#[test]
fn a_forecast_goes_by_the_like_runs_that_lasted_longer() {
    let history = after(&[10, 20, 30, 1000, 2000].map(|run| (DAY_LONG, run)));
    let left = |elapsed| history.time_left(&"ada", DAY_LONG, elapsed);
    assert_eq!([left(0), left(100), left(2000)], [30, 1900, 24 * HOUR - 2000]);
}
