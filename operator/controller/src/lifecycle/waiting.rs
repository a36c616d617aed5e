//! The status of a job that waits.

use std::time::Duration;

use berth_crds::{HpcJobStatus, Reason};
use itertools::Itertools;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::Situation;
use crate::schedule::Waiting;

/// An estimate is rewritten when it is off by a tenth of the wait, and by at least this.
const ESTIMATE_TOLERANCE: Duration = Duration::from_mins(1);

impl Situation<'_> {
    pub(super) fn wait(self, before: &HpcJobStatus, waiting: &Waiting) -> HpcJobStatus {
        let reservation = waiting.promise.as_ref().map(|(promise, _)| (**promise).clone());
        let withdrawn = before.reservation.as_ref().filter(|_| reservation.is_none());
        let moved = waiting.moved.as_deref().map(String::from).or_else(|| {
            let withdrawal = withdrawn
                .map(|it| format!("Its promised start of {} was withdrawn.", it.start_by.0));
            withdrawal.or_else(|| before.reservation_moved.clone())
        });
        let sentences = [Some(&*waiting.message), moved.as_deref(), waiting.unpromised];
        let message = sentences.into_iter().flatten().join(" ");

        let estimate = self.estimate(before).filter(|_| waiting.can_run);
        let promised = reservation.as_ref().map(|it| it.start_by.0);
        HpcJobStatus {
            reason: Some(waiting.reason),
            message,
            estimated_start: estimate
                .map(|it| Time(promised.map_or(it, |promised| it.min(promised)))),
            reservation,
            reservation_moved: moved,
            ..if waiting.reason.stops_the_clock() { before.clone() } else { self.resumed(before) }
        }
    }

    /// Starts the clock, if it was stopped.
    pub(super) fn resumed(self, before: &HpcJobStatus) -> HpcJobStatus {
        let now = before.reason.is_some_and(Reason::stops_the_clock).then_some(Time(self.now));
        HpcJobStatus { resumed_at: now.or_else(|| before.resumed_at.clone()), ..before.clone() }
    }

    /// The latest forecast, unless the one on record is close enough.
    fn estimate(self, before: &HpcJobStatus) -> Option<Timestamp> {
        let recorded = before.estimated_start.as_ref().map(|it| it.0);
        let Some(forecast) = self.memory.estimate else { return recorded };
        let forecast = forecast?;
        recorded.filter(|&it| is_close(it, forecast, self.now)).or(Some(forecast))
    }
}

/// Whether an estimate on record can stand.
pub fn is_close(recorded: Timestamp, forecast: Timestamp, now: Timestamp) -> bool {
    let tolerance = (forecast.duration_since(now).unsigned_abs() / 10).max(ESTIMATE_TOLERANCE);
    recorded.duration_since(forecast).unsigned_abs() <= tolerance
}

/// The status of a job that leaves the queue.
pub fn over(status: &HpcJobStatus) -> HpcJobStatus {
    HpcJobStatus {
        estimated_start: None,
        reservation: None,
        reservation_moved: None,
        not_before: None,
        ..status.clone()
    }
}

/// Whether a change to a waiting job's status can wait its turn among thousands.
/// Whole queues flip between the reasons of queueing, as room comes and goes.
pub fn is_refresh(before: &HpcJobStatus, after: &HpcJobStatus) -> bool {
    let gist = |it: &HpcJobStatus| {
        (
            it.reason.filter(|it| !it.is_queueing()),
            it.observed_generation,
            it.estimated_start.is_some(),
        )
    };
    gist(before) == gist(after)
        && before.met_dependencies == after.met_dependencies
        && (&before.reservation, &before.reservation_moved)
            == (&after.reservation, &after.reservation_moved)
}
