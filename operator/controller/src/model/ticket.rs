//! What an attempt costs and to whom. Each pod carries a copy, which outlasts the job.

use std::collections::BTreeMap;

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
        })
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
