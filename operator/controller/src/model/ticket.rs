//! What an attempt costs and to whom. Each pod carries a copy, which outlasts the job.

use std::{collections::BTreeMap, time::Duration};

use berth_crds::Walltime;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{job::LiveJob, pod::Pod};
use crate::policy::Stake;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Ticket {
    pub job: String,
    pub user: String,
    pub account: String,
    /// The last is the one that it runs in.
    pub queues: Vec<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub licenses: BTreeMap<String, u32>,
    pub cores: f64,
    /// When it was placed.
    pub start: Timestamp,
    /// Set on a guest, which is charged pod by pod.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub seat: Option<Seat>,
}

/// Where a guest is to run. With these, a successor can bind the rest of a gang.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Seat {
    pub node: String,
    pub gang: String,
    /// How many pods start with it, itself included.
    pub of: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub walltime: Option<Walltime>,
    /// Berth stops it at its walltime.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub enforced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spilled_onto: Vec<String>,
    /// It never ends by itself.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub service: bool,
}

impl Ticket {
    /// For a job's latest attempt.
    pub fn of(live @ LiveJob { job, spec, status }: LiveJob) -> Option<Self> {
        let charge = status.charge.as_ref()?;
        Some(Self {
            job: job.name.clone(),
            user: live.user().clone(),
            account: charge.account.clone(),
            queues: status.route().cloned().collect(),
            licenses: spec.licenses.clone(),
            cores: charge.cores,
            start: status.started_at.as_ref()?.0,
            seat: None,
        })
    }

    /// Rounded up, as a walltime is never cut short.
    pub fn seat_deadline(&self) -> Option<Timestamp> {
        let length = self.seat.as_ref()?.walltime?.duration() + Duration::from_secs(1);
        Timestamp::from_second(self.start.as_second()).ok()?.checked_add(length).ok()
    }

    pub fn stake(&self) -> Stake<'_> {
        Stake {
            user: &self.user,
            account: &self.account,
            queues: self.queues.iter().map(String::as_str).collect(),
            licenses: &self.licenses,
        }
    }

    /// When the last of the attempt's pods stopped. A node's clock may be anywhere.
    pub fn end<'a>(&self, pods: impl Iterator<Item = &'a Pod>, now: Timestamp) -> Timestamp {
        let end = |pod: &Pod| match pod.finished {
            true => pod.membership.as_ref()?.ended_at,
            false => Some(now),
        };
        pods.filter_map(end).max().unwrap_or(self.start).min(now).max(self.start)
    }

    pub fn core_seconds(&self, end: Timestamp) -> u64 {
        (self.cores * (end.as_second() - self.start.as_second()) as f64).round() as u64
    }
}
