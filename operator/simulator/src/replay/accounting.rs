//! Caps, budgets and the usage behind fair share.

use std::collections::HashMap;

use berth_controller::policy::{self, Cap};
use berth_crds::account::Period;
use berth_scheduler::{Hold, PartyId, QuotaId, Resources, Snapshot, Time, Usage};

use crate::{Job, Workload};

/// Usage fades in steps of this many seconds.
const FADING: i64 = 3600;

pub struct Accounting<'a> {
    workload: &'a Workload<'a>,
    /// Each is added to the snapshot when a job first needs it.
    caps: HashMap<Cap<'a>, QuotaId>,
    budgets: HashMap<QuotaId, Budget>,
    /// By party: what it has been charged, and what its running jobs are expected to add.
    usage: Vec<(Usage, f64)>,
    faded_at: Time,
}

struct Budget {
    period: Period,
    renewal: Time,
    spent: u64,
    kept: u64,
}

/// What is set aside while an attempt runs.
pub struct Advance {
    pub party: PartyId,
    pub budgets: Vec<QuotaId>,
    /// In core-seconds: for its whole walltime, and for as long as it is expected to run.
    pub most: u64,
    pub expected: f64,
}

impl<'a> Accounting<'a> {
    pub fn new(workload: &'a Workload) -> Self {
        let (usage, (caps, budgets, faded_at)) =
            (vec![Default::default(); workload.parties.len()], Default::default());
        Self { workload, caps, budgets, usage, faded_at }
    }

    pub fn quotas(&mut self, snapshot: &mut Snapshot, job: &Job, size: usize) -> Vec<QuotaId> {
        let caps = self.workload.cluster.layout.caps(&self.workload.stake(job, size));
        let id = |(cap, quota, budget): (_, _, Option<berth_crds::account::Budget>)| {
            *self.caps.entry(cap).or_insert_with(|| {
                let id = QuotaId(snapshot.quotas.len());
                snapshot.quotas.push(quota);
                let fresh = |period| Budget { period, renewal: Time(i64::MIN), spent: 0, kept: 0 };
                self.budgets.extend(budget.map(|budget| (id, fresh(budget.period))));
                id
            })
        };
        caps.into_iter().map(id).collect()
    }

    pub fn is_budget(&self, quota: QuotaId) -> bool {
        self.budgets.contains_key(&quota)
    }

    pub fn next_renewal(&self) -> Option<Time> {
        let spent = self.budgets.values().filter(|budget| budget.spent > 0);
        spent.map(|budget| budget.renewal).filter(|time| time.is_known()).min()
    }

    /// Renews budgets and lets usage fade.
    pub fn catch_up(&mut self, snapshot: &mut Snapshot) {
        let (now, epoch) = (snapshot.now, self.workload.epoch);
        for budget in self.budgets.values_mut().filter(|budget| budget.renewal <= now) {
            let end = policy::period_of(budget.period, now.plus(epoch)).end;
            (budget.spent, budget.renewal) =
                (0, if end.is_known() { Time(end.0 - i64::from(epoch)) } else { end });
        }
        if now.0 / FADING != self.faded_at.0 / FADING {
            self.faded_at = now;
            for (party, (charged, running)) in snapshot.parties.iter_mut().zip(&self.usage) {
                party.usage = charged.at(now, self.workload.cluster.half_life) + running;
            }
        }
    }

    pub fn show_budgets(&self, snapshot: &mut Snapshot) {
        for (quota, budget) in &self.budgets {
            let quota = &mut snapshot.quotas[quota.0];
            let resources = Resources::from_iter([(quota.limits[0].0, budget.spent + budget.kept)]);
            quota.holds = vec![Hold { resources, until: budget.renewal, expected: budget.renewal }];
        }
    }

    pub fn open(&mut self, snapshot: &mut Snapshot, advance: &Advance) {
        self.edit_budgets(advance, |budget| budget.kept += advance.most);
        self.add_usage(snapshot, advance.party, 0.0, advance.expected);
    }

    pub fn close(&mut self, snapshot: &mut Snapshot, advance: &Advance, charge: f64) {
        self.edit_budgets(advance, |budget| {
            (budget.kept, budget.spent) =
                (budget.kept - advance.most, budget.spent + charge.round() as u64);
        });
        self.add_usage(snapshot, advance.party, charge, -advance.expected);
    }

    fn edit_budgets(&mut self, advance: &Advance, edit: impl Fn(&mut Budget)) {
        advance.budgets.iter().for_each(|id| self.budgets.get_mut(id).into_iter().for_each(&edit));
    }

    fn add_usage(&mut self, snapshot: &mut Snapshot, user: PartyId, charge: f64, expected: f64) {
        let mut next = (!snapshot.parties.is_empty()).then_some(user);
        while let Some(PartyId(id)) = next {
            let (charged, running) = &mut self.usage[id];
            charged.add(charge, snapshot.now, self.workload.cluster.half_life);
            *running = (*running + expected).max(0.0);
            snapshot.parties[id].usage = charged.amount + *running;
            next = snapshot.parties[id].parent;
        }
    }
}
