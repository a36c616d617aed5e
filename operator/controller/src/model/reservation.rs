//! Reservations, and the times of their windows.

use std::ops::Range;

use berth_crds::{ReservationSpec, ReservationStatus, reservation::ReservationPhase};
use jiff::{SignedDuration, Span, Timestamp, tz::TimeZone};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;
use serde_json::Value;

use super::View;

const DAY: i64 = 86_400;

/// A Reservation not yet parsed, so that one that cannot be read can still say so.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = berth_crds::Reservation)]
pub struct RawReservation {
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

#[derive(Debug)]
pub struct Reservation {
    pub name: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    pub created: Timestamp,
    pub spec: Result<ReservationSpec, String>,
    pub status: Option<ReservationStatus>,
    zone: TimeZone,
}

impl View for Reservation {
    type Object = RawReservation;

    fn of(RawReservation { metadata, spec, status }: RawReservation) -> Option<Self> {
        let spec = ReservationSpec::deserialize(spec).map_err(|error| error.to_string());
        let zone = match spec.as_ref().ok().and_then(|it| it.repeat.as_ref()?.time_zone.as_ref()) {
            Some(name) => TimeZone::get(name)
                .map_err(|_| format!("{name:?} is not a time zone, such as Europe/Berlin")),
            None => Ok(TimeZone::UTC),
        };
        Some(Self {
            name: metadata.name?,
            resource_version: metadata.resource_version?,
            generation: metadata.generation,
            created: metadata.creation_timestamp?.0,
            spec: zone.clone().and(spec),
            status: serde_json::from_value(status).ok(),
            zone: zone.unwrap_or(TimeZone::UTC),
        })
    }
}

/// The windows of a Reservation that overlap a stretch of time.
pub fn windows_of(
    reservation: &berth_crds::Reservation,
    during: Range<Timestamp>,
) -> Vec<Range<Timestamp>> {
    let (metadata, spec) = (reservation.metadata.clone(), serde_json::json!(reservation.spec));
    let view = Reservation::of(RawReservation { metadata, spec, status: Value::Null });
    let windows = view.iter().flat_map(|it| it.windows(during.start));
    windows.take_while(|window| window.start < during.end).collect()
}

impl Reservation {
    /// Whether it is over, and says so.
    pub fn is_settled(&self) -> bool {
        let is_final = |it: &ReservationStatus| {
            (it.phase, it.observed_generation) == (ReservationPhase::Ended, self.generation)
        };
        self.status.as_ref().is_some_and(is_final)
    }

    /// The windows that have not closed by `now`, in order. There may be no last one.
    pub fn windows(&self, now: Timestamp) -> impl Iterator<Item = Range<Timestamp>> {
        self.spec.iter().flat_map(move |spec| {
            let start = spec.start.0;
            let length = match (&spec.end, spec.duration) {
                (Some(end), _) => end.0.duration_since(start),
                (None, duration) => {
                    SignedDuration::from_secs(duration.map_or(0, |it| it.seconds().into()))
                }
            };
            let period = spec.repeat.as_ref().map(|repeat| i64::from(repeat.every.seconds()));
            let last = spec
                .repeat
                .as_ref()
                .and_then(|it| it.until.as_ref())
                .map_or(Timestamp::MAX, |it| it.0);
            // One early, as a change of the clocks can shift a window.
            let past = now.duration_since(start).saturating_sub(length).as_secs();
            let first = period.map_or(0, |period| (past / period - 1).max(0));
            (first..period.map_or(1, |_| i64::MAX))
                .map_while(move |nth| self.shifted(start, period.unwrap_or(0), nth))
                .take_while(move |&start| start <= last)
                .map(move |start| start..start.saturating_add(length).unwrap_or(Timestamp::MAX))
                .skip_while(move |window| window.end <= now)
        })
    }

    /// Whole days are the zone's days, which are not all of one length.
    fn shifted(&self, start: Timestamp, period: i64, nth: i64) -> Option<Timestamp> {
        let seconds = period.checked_mul(nth)?;
        if period % DAY != 0 {
            return start.checked_add(SignedDuration::from_secs(seconds)).ok();
        }
        let days = Span::new().try_days(seconds / DAY).ok()?;
        Some(start.to_zoned(self.zone.clone()).checked_add(days).ok()?.timestamp())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::model::from_json;

    fn starts(repeat: Value, now: &str) -> Vec<String> {
        let metadata = json!({"name": "r", "resourceVersion": "1", "creationTimestamp": now});
        let spec =
            json!({"start": "2027-03-01T08:00:00+01:00", "duration": "2h", "repeat": repeat});
        let reservation =
            Reservation::of(from_json(json!({"metadata": metadata, "spec": spec}))).unwrap();
        reservation.windows(now.parse().unwrap()).take(2).map(|it| it.start.to_string()).collect()
    }

    #[test]
    fn a_window_counts_until_it_closes() {
        assert_eq!(starts(Value::Null, "2027-03-01T08:59:59Z"), ["2027-03-01T07:00:00Z"]);
        assert_eq!(starts(Value::Null, "2027-03-01T09:00:00Z"), [""; 0]);
    }

    #[test]
    fn days_follow_the_zones_clock_and_end_with_until() {
        let berlin = json!({"every": "7d", "timeZone": "Europe/Berlin"});
        assert_eq!(
            starts(berlin, "2027-03-20T00:00:00Z"),
            ["2027-03-22T07:00:00Z", "2027-03-29T06:00:00Z"]
        );
        let limited = json!({"every": "12h", "until": "2027-04-01T07:00:00Z"});
        assert_eq!(starts(limited, "2027-04-01T00:00:00Z"), ["2027-04-01T07:00:00Z"]);
    }
}
