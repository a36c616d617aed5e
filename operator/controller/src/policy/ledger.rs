//! The sums in an Account's ledger.

use std::ops::Range;

use berth_crds::account::{Ledger, Period, UserLedger};
use berth_scheduler::{Time, Usage};
use itertools::Itertools;
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1 as meta,
    jiff::{Timestamp, ToSpan, civil::date, tz::TimeZone},
};

/// Keeps a ledger well within what an object may hold.
const MAX_USERS: usize = 2000;

const PERIODS: [Period; 6] =
    [Period::Day, Period::Week, Period::Month, Period::Quarter, Period::Year, Period::Total];

/// The period of some kind that a time falls in.
pub fn period_of(period: Period, time: Time) -> Range<Time> {
    let bounded = || {
        let day = Timestamp::from_second(time.0).ok()?.to_zoned(TimeZone::UTC).date();
        let (first, length) = match period {
            Period::Day => (day, 1.day()),
            Period::Week => (day - day.weekday().to_monday_zero_offset().days(), 1.week()),
            Period::Month => (day.first_of_month(), 1.month()),
            Period::Quarter => (date(day.year(), (day.month() - 1) / 3 * 3 + 1, 1), 3.months()),
            Period::Year => (day.first_of_year(), 1.year()),
            Period::Total => return None,
        };
        let [start, end] = [first, first.checked_add(length).ok()?]
            .map(|day| Some(Time(day.to_zoned(TimeZone::UTC).ok()?.timestamp().as_second())));
        Some(start?..end?)
    };
    bounded().unwrap_or(Time(i64::MIN)..Time::NEVER)
}

/// The core-seconds of the period that `now` falls in.
pub fn spent(ledger: &Ledger, period: Period, now: Time) -> u64 {
    let is_current = period_of(period, now).start.0 <= ledger.as_of.0.as_second();
    ledger.core_seconds.get(&period).copied().filter(|_| is_current).unwrap_or(0)
}

/// Adds some attempts, each with its user and its core-seconds.
pub fn charge<'a>(
    ledger: &mut Option<Ledger>,
    attempts: impl Iterator<Item = (&'a str, u64)>,
    now: Timestamp,
    half_life: u32,
) {
    let (time, as_of) = (Time(now.as_second()), meta::Time(now));
    let ledger = ledger.get_or_insert_with(|| Ledger {
        as_of: as_of.clone(),
        attempts: 0,
        core_seconds: Default::default(),
        users: Default::default(),
        settling: Vec::new(),
    });
    let mut total = 0u64;
    for (user, core_seconds) in attempts {
        let before = ledger.users.get(user);
        let after = UserLedger {
            as_of: as_of.clone(),
            core_seconds: core_seconds.saturating_add(before.map_or(0, |it| it.core_seconds)),
            recent_core_seconds:
                core_seconds.saturating_add(
                    before.map_or(0.0, |it| recent(it, time, half_life)).round() as u64,
                ),
        };
        ledger.users.insert(user.into(), after);
        ledger.attempts += 1;
        total = total.saturating_add(core_seconds);
    }
    let sum = |period| (period, spent(ledger, period, time).saturating_add(total));
    ledger.core_seconds = PERIODS.map(sum).into();
    ledger.as_of = as_of;
    if ledger.users.len() > MAX_USERS {
        let users = std::mem::take(&mut ledger.users).into_iter();
        ledger.users = users
            .k_largest_by_key(MAX_USERS, |(_, it)| recent(it, time, half_life) as u64)
            .collect();
    }
}

pub fn recent(user: &UserLedger, now: Time, half_life: u32) -> f64 {
    Usage { amount: user.recent_core_seconds as f64, as_of: Time(user.as_of.0.as_second()) }
        .at(now, half_life)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(day: &str) -> Timestamp {
        format!("{day}T12:00:00Z").parse().unwrap()
    }

    #[test]
    fn each_period_begins_afresh_by_the_calendar() {
        let mut ledger = None;
        // A Wednesday in the first quarter, and the Thursday after it in the second.
        charge(&mut ledger, [("ann", 80)].into_iter(), at("2027-03-31"), 86_400);
        charge(&mut ledger, [("ann", 1), ("bob", 2)].into_iter(), at("2027-04-01"), 86_400);
        let ledger = ledger.unwrap();
        let on = |day| PERIODS.map(|period| spent(&ledger, period, Time(at(day).as_second())));
        assert_eq!(on("2027-04-01"), [3, 83, 3, 3, 83, 83]);
        assert_eq!(on("2027-04-05"), [0, 0, 3, 3, 83, 83]);
        assert_eq!(
            (ledger.users["ann"].core_seconds, ledger.users["ann"].recent_core_seconds),
            (81, 41)
        );
    }
}
