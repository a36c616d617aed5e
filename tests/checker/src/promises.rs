//! A promise that has to move says why.

use crate::{Rule, Verdict, objects::Job};

pub fn on_status(before: &Job, job: &Job, verdict: &mut Verdict) {
    let [old, new] = [before, job].map(|it| it.status.reservation.as_ref().map(|it| it.start_by));
    // An array's promise is its next index's, so it passes on with each start.
    if job.status.phase != "Pending" || job.spec.array.is_some() || old == new {
        return;
    }
    let Some(old) = old else { return verdict.count("promises", 1) };
    if new.is_none_or(|new| old < new) {
        verdict.count("promises moved", 1);
        if job.status.reservation_moved == before.status.reservation_moved && !job.spec.suspend {
            verdict.breach(
                Rule::BrokenPromise,
                &job.metadata.name,
                format!("lost its start at {old} without a word"),
            );
        }
    }
}
