//! An attempt that holds nodes, or has yet to be charged.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use berth_crds::Walltime;
use berth_scheduler::{NodeId, QuotaId, Resources, Time};
use k8s_openapi::jiff::Timestamp;

use super::{Experience, Inputs, NodeTable, Verdict, granted_deadline, time};
use crate::{
    model::{job::LiveJob, ticket::Ticket},
    policy::Stake,
};

/// A job's present attempt.
pub struct Tenant<'a> {
    pub job: LiveJob<'a>,
    pub tab: Tab<'a>,
    /// When its pods get, or got, SIGTERM: for its walltime, and for any other end.
    pub ends: [Option<Timestamp>; 2],
    /// The longest that any of them may take to stop.
    pub grace: Duration,
    pub held: BTreeMap<NodeId, Resources>,
    /// Its queue's priority and the seconds of notice that it gets, if a waiting job may stop it.
    pub notice: Option<(i32, u32)>,
    /// The NodeClasses that it has spilled onto.
    spilled: &'a [String],
    /// The nodes that an exclusive job has been charged for there.
    taken_whole: HashSet<NodeId>,
}

/// What any attempt runs up, even one that is over or whose job is gone.
pub struct Tab<'a> {
    pub stake: Stake<'a>,
    /// The cores that it is still to be charged for.
    pub rate: f64,
    pub started: Time,
    walltime: Option<Walltime>,
    pub expected: Time,
    /// The last end of its holds.
    pub until: Time,
    /// What its pods count as together.
    pub requests: Resources,
    pub charged: BTreeMap<QuotaId, Resources>,
    /// Whether to fill `charged` and a tenant's `held`, which few passes need.
    pub is_itemized: bool,
    is_over: bool,
}

impl<'a> Tenant<'a> {
    pub fn of(job: LiveJob<'a>, experience: &Experience, inputs: Inputs<'a>) -> Option<Self> {
        let (now, LiveJob { spec, status, .. }) = (inputs.now, job);
        if !status.phase.is_active() && inputs.claim(&job.job.key).is_none() {
            return None;
        }
        let (started, walltime, deadline, placed, user, charge, queues) =
            match inputs.verdict(&job.job.key) {
                Some(Verdict::Start(it)) => {
                    let deadline = it.walltime.map(|walltime| now + walltime.duration());
                    (
                        now,
                        it.walltime,
                        deadline,
                        Some(&it.placed),
                        &it.user,
                        Some(&it.charge),
                        it.route.names().collect(),
                    )
                }
                _ if job.is_array() => return None,
                verdict => (
                    status.started_at.as_ref().map_or(now, |at| at.0),
                    status.walltime,
                    granted_deadline(job, verdict),
                    status.placement.as_ref(),
                    job.user(),
                    status.charge.as_ref(),
                    status.route().map(String::as_str).collect(),
                ),
            };
        let account = charge.map_or(berth_crds::account::DEFAULT, |it| &it.account);
        let tab = Tab {
            walltime,
            expected: experience.expected_end(user, spec, walltime, started, now),
            is_over: false,
            ..Tab::new(
                Stake { user, account, queues, licenses: &spec.licenses },
                charge.map_or(0.0, |it| it.cores),
                started,
                now,
            )
        };
        Some(Self {
            job,
            tab,
            ends: [deadline, status.stopping_since.as_ref().map(|since| since.0)],
            grace: Duration::ZERO,
            held: BTreeMap::new(),
            notice: None,
            spilled: placed.map_or(&[], |it| &it.spilled_onto),
            taken_whole: HashSet::new(),
        })
    }

    /// What one of its pods counts as against the spill limits of its node.
    pub fn spill(
        &mut self,
        table: &NodeTable,
        node: NodeId,
        requests: &Resources,
    ) -> Vec<(QuotaId, Resources)> {
        let taken = match self.job.spec.placement().exclusive {
            _ if self.spilled.is_empty() => return Vec::new(),
            false => requests,
            true if self.taken_whole.insert(node) => &table.node(node).allocatable,
            true => return Vec::new(),
        };
        let limits = table.fleet.spill_classes().enumerate();
        let limits =
            limits.filter(|(_, it)| it.nodes.contains(node.0) && self.spilled.contains(&it.name));
        limits.map(|(quota, _)| (QuotaId(quota), taken.clone())).collect()
    }
}

impl<'a> Tab<'a> {
    /// For an attempt that only its pods tell of.
    pub fn of(ticket: &'a Ticket, is_charged: bool, now: Timestamp) -> Self {
        Self::new(ticket.stake(), if is_charged { 0.0 } else { ticket.cores }, ticket.start, now)
    }

    fn new(stake: Stake<'a>, rate: f64, started: Timestamp, now: Timestamp) -> Self {
        Self {
            stake,
            rate,
            started: time(started),
            walltime: None,
            expected: time(now),
            until: time(now),
            requests: Resources::default(),
            charged: BTreeMap::new(),
            is_itemized: false,
            is_over: true,
        }
    }

    /// Pods that are stopping still use their licences, until Berth gives them up as stuck.
    pub fn holds_caps(&self) -> bool {
        !self.is_over || (self.until != Time::NEVER && self.requests != Resources::default())
    }

    /// The core-seconds that a budget must keep for it.
    pub fn commitment(&self, now: Time) -> u64 {
        let seconds = now.since(self.started).max(self.walltime.map_or(0, Walltime::seconds));
        crate::policy::cost(self.rate, Some(seconds))
    }
}
