//! Conditions. All but one follow from the rest of a status.

use berth_crds::{HpcJobStatus, Phase, Reason};
use k8s_openapi::{
    apimachinery::pkg::apis::meta::v1::{Condition, Time},
    jiff::Timestamp,
};

const RECONCILING: &str = "Reconciling";
const WALLTIME_CHANGED: &str = "WalltimeChanged";

pub fn update(status: &mut HpcJobStatus, now: Timestamp) {
    let phase = status.phase;
    let has_begun =
        status.array.is_some() && status.started_at.is_some() && phase != Phase::Pending;
    let is_placed = has_begun || !status.allocation.is_empty();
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
        // The others appear when they first hold, which keeps a waiting job small.
        if holds || kind == "Scheduled" || status.conditions.iter().any(|it| it.type_ == kind) {
            set(&mut status.conditions, kind, holds, (reason.into(), message.into()), now);
        }
    }

    // By kstatus, an object is in progress or has failed while one of these is there, and else done.
    status.conditions.retain(|it| it.type_ != RECONCILING || !phase.is_final());
    match phase {
        Phase::Succeeded => {}
        Phase::Failed | Phase::Cancelled => {
            set(&mut status.conditions, "Stalled", true, (why, status.message.clone()), now)
        }
        _ => {
            set(&mut status.conditions, RECONCILING, true, (phase.to_string(), String::new()), now)
        }
    }
}

pub fn note_walltime_change(
    status: &mut HpcJobStatus,
    refusal: Option<Reason>,
    message: String,
    now: Timestamp,
) {
    let reason = refusal.map_or("Granted".into(), |reason| reason.to_string());
    set(&mut status.conditions, WALLTIME_CHANGED, refusal.is_none(), (reason, message), now);
}

pub fn walltime_change(status: &HpcJobStatus) -> Option<&Condition> {
    status.conditions.iter().find(|it| it.type_ == WALLTIME_CHANGED)
}

/// Why the job has not got the walltime of its spec.
pub fn walltime_refusal(status: &HpcJobStatus) -> Option<&str> {
    status.conditions.iter().find(|it| is_refusal(it)).map(|it| it.message.as_str())
}

pub fn is_refusal(condition: &Condition) -> bool {
    condition.type_ == WALLTIME_CHANGED && condition.status == "False"
}

pub fn withdraw_refusal(status: &mut HpcJobStatus) {
    if walltime_refusal(status).is_some() {
        forget_walltime_change(status);
    }
}

pub fn forget_walltime_change(status: &mut HpcJobStatus) {
    status.conditions.retain(|it| it.type_ != WALLTIME_CHANGED);
}

fn set(
    conditions: &mut Vec<Condition>,
    kind: &str,
    holds: bool,
    (reason, message): (String, String),
    now: Timestamp,
) {
    let mut condition = Condition {
        type_: kind.into(),
        status: if holds { "True" } else { "False" }.into(),
        reason,
        message,
        last_transition_time: Time(now),
        observed_generation: None,
    };
    match conditions.iter_mut().find(|it| it.type_ == kind) {
        Some(before) => {
            if before.status == condition.status {
                condition.last_transition_time = before.last_transition_time.clone();
            }
            *before = condition;
        }
        None => conditions.push(condition),
    }
}
