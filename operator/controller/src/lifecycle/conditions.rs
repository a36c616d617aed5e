//! Conditions, which follow from the rest of a status.

use berth_crds::{HpcJobStatus, Phase};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

pub fn update(status: &mut HpcJobStatus, now: Timestamp) {
    let phase = status.phase;
    let is_placed = !status.allocation.is_empty();
    let why = status.reason.map_or_else(|| phase.to_string(), |reason| reason.to_string());
    for (kind, holds) in [
        ("Scheduled", is_placed),
        ("Running", phase == Phase::Running),
        ("Complete", phase == Phase::Succeeded),
        ("Failed", phase == Phase::Failed),
        ("Finished", phase.is_final()),
    ] {
        let (reason, message) = match (kind, holds) {
            ("Scheduled", true) => ("Placed", ""),
            ("Running", true) => ("Running", ""),
            ("Scheduled" | "Failed", _) => (why.as_str(), status.message.as_str()),
            _ => (why.as_str(), ""),
        };
        let mut condition = Condition {
            type_: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: message.into(),
            last_transition_time: Time(now),
            observed_generation: None,
        };
        match status.conditions.iter_mut().find(|it| it.type_ == kind) {
            Some(before) => {
                if before.status == condition.status {
                    condition.last_transition_time = before.last_transition_time.clone();
                }
                *before = condition;
            }
            // The others appear when they first hold, which keeps a waiting job small.
            None if holds || kind == "Scheduled" => status.conditions.push(condition),
            None => {}
        }
    }
}
