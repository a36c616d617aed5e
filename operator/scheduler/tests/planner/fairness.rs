//! Fair share.

use berth_scheduler::*;

use crate::scenario::*;

const WEEK: i64 = 7 * 24 * 3600;

fn party(parent: Option<usize>, shares: Option<u32>, usage: f64) -> Party {
    Party { parent: parent.map(PartyId), shares, usage }
}

fn site(cores: u64, parties: impl IntoIterator<Item = Party>) -> Scenario {
    let mut site = cluster([cores]);
    (site.0.order, site.0.parties) = (Order::Score, parties.into_iter().collect());
    site
}

fn queue(site: Scenario, user: usize, jobs: usize, seconds: u32) -> Scenario {
    site.job(1).lasting(seconds).and(|job| job.party = PartyId(user)).repeated(jobs - 1)
}

fn starts_of(site: &Scenario, user: usize) -> usize {
    let decisions = site.0.jobs.iter().zip(site.decisions());
    decisions.filter(|(job, it)| job.party.0 == user && matches!(it, Decision::Start(_))).count()
}

#[test]
fn of_two_like_jobs_the_lighter_users_goes_first() {
    let users = site(1, [party(None, None, 500.0), party(None, None, 100.0)]);
    assert_eq!(starts_of(&queue(queue(users, 0, 1, 60), 1, 1, 60), 1), 1);
}

#[test]
fn accounts_divide_free_cores_by_their_shares_at_each_level() {
    let accounts = [(None, 1), (None, 3), (Some(1), 1), (Some(1), 2)];
    let accounts = accounts.map(|(parent, shares)| party(parent, Some(shares), 0.0));
    let users = [0, 2, 3].map(|account| party(Some(account), None, 0.0));
    let site = site(40, accounts.into_iter().chain(users));
    let site = (4..7).fold(site, |site, user| queue(site, user, 40, 60));
    assert_eq!([4, 5, 6].map(|user| starts_of(&site, user)), [10, 10, 20]);
}

#[test]
fn a_long_queue_of_old_and_tiny_jobs_does_not_hold_back_a_newcomer() {
    let users = site(1, [party(None, None, 1.0), party(None, None, 0.0)]).at(WEEK);
    let mut flooded = queue(users, 0, LONG_QUEUE as usize, 1);
    flooded.0.jobs.iter_mut().for_each(|job| job.owed = Owed::InTurnAfter(60));
    let site = queue(flooded, 1, 1, 86_400).and(|job| job.submitted = Time(WEEK));
    assert_eq!(starts_of(&site, 1), 1);
    assert_eq!(site.decisions()[0], Decision::Wait(NoPromise::OutOfTurn));
}

#[test]
fn nor_does_a_long_array_of_which_only_a_few_indices_wait() {
    let users = site(1, [party(None, None, 1.0), party(None, None, 0.0)]).at(WEEK);
    let flooded = queue(users, 0, 1, 1).and(|job| job.indices = LONG_QUEUE);
    let site = queue(flooded, 1, 1, 86_400).and(|job| job.submitted = Time(WEEK));
    assert_eq!(starts_of(&site, 1), 1);
}

#[test]
fn a_job_that_cannot_run_costs_neither_its_own_account_nor_another_a_turn() {
    let accounts = [0.0, 100.0].map(|usage| party(None, Some(1), usage));
    let users = [0, 1].map(|account| party(Some(account), None, 0.0));
    let stuck = site(1, accounts.into_iter().chain(users)).job(2).lasting(60);
    let stuck = stuck.and(|job| (job.party, job.rate) = (PartyId(2), 1000.0));
    assert_eq!(starts_of(&queue(queue(stuck.clone(), 3, 1, 60), 2, 1, 60), 2), 1);

    let old = queue(stuck.at(WEEK).busy(0, 1, Time(WEEK + 9)), 3, 1, 60);
    assert_eq!(
        old.and(|job| job.owed = Owed::InTurnAfter(60)).decisions()[1],
        promise(WEEK + 9, [(0, 1)])
    );
}

#[test]
fn an_account_whose_turn_it_is_gets_one_promise_and_not_one_for_its_whole_backlog() {
    let accounts = [0.0, 100.0].map(|usage| party(None, Some(1), usage));
    let users = [0, 1].map(|account| party(Some(account), None, 0.0));
    let full = site(1, accounts.into_iter().chain(users)).at(WEEK).busy(0, 1, Time(WEEK + 9));
    let mut site = queue(queue(full, 2, 2, 60), 3, 1, 60);
    site.0.jobs.iter_mut().for_each(|job| job.owed = Owed::InTurnAfter(60));
    let passed_over = Decision::Wait(NoPromise::OutOfTurn);
    assert_eq!(site.decisions(), [promise(WEEK + 9, [(0, 1)]), passed_over.clone(), passed_over]);
}

#[test]
fn a_long_queue_does_not_starve_its_own_large_job() {
    let user = site(2, [party(None, None, 0.0)]).at(WEEK).busy(0, 1, Time(WEEK + 100));
    let mut site = queue(user.job(2).lasting(86_400), 0, LONG_QUEUE as usize, 200);
    site.0.jobs[1..].iter_mut().for_each(|job| job.submitted = Time(WEEK));
    assert_eq!(starts_of(&site, 0), 0);
}

#[test]
fn usage_fades_by_half_in_each_half_life() {
    let mut usage = Usage::default();
    usage.add(80.0, Time(0), 100);
    usage.add(20.0, Time(200), 100);
    assert_eq!(usage.at(Time(300), 100), 20.0);
}
