//! The caps over the waiting jobs, with what running jobs hold of them.

use std::cell::LazyCell;

use berth_scheduler::{Hold, Quota, QuotaId, Resources, Time};
use indexmap::IndexMap;
use itertools::Itertools;

use super::{Candidate, Inputs, Room, explain::QuotaName, time};
use crate::{
    index::Index,
    model::resource,
    policy::{self, Cap, Stake},
};

pub struct Limits<'a> {
    /// Their quotas follow the room's.
    first: usize,
    caps: IndexMap<Cap<'a>, Quota>,
    /// When the first of the budgets is renewed.
    pub renewal: Option<Time>,
}

impl<'a> Limits<'a> {
    pub fn new(kinds: &[Candidate<'a>], room: &mut Room<'a>, inputs: Inputs<'a>) -> Self {
        let (index, now) = (inputs.index, time(inputs.now));
        let stakes = kinds.iter().map(Candidate::stake);
        let wanted = stakes.flat_map(|stake| stake.caps(index).collect_vec()).unique();
        let caps = wanted.filter_map(|cap| Some((cap, cap.quota(index)?))).collect();
        let mut limits = Self { first: room.quota_count(), caps, renewal: None };
        if limits.caps.is_empty() {
            return limits;
        }

        let (mut spent, spending) = (IndexMap::new(), LazyCell::new(|| index.spending(now)));
        for &cap in limits.caps.keys() {
            if let (Cap::Budget(account), Some(budget)) = (cap, cap.budget(index)) {
                let renewal = policy::period_of(budget.period, now).end;
                spent.insert(cap, (spending.get(account).copied().unwrap_or(0), renewal));
            }
        }
        for tenant in room.attempts_mut() {
            let mut resources = tenant.requests.clone();
            resources += &policy::once(tenant.stake.licenses, 0);
            for cap in tenant.stake.caps(index) {
                if let Some((spent, _)) = spent.get_mut(&cap) {
                    *spent = spent.saturating_add(tenant.commitment(now));
                } else if let Some((at, _, quota)) =
                    limits.caps.get_full_mut(&cap).filter(|_| tenant.holds_caps())
                {
                    let (until, expected) = (tenant.until, tenant.until.min(tenant.expected));
                    quota.holds.push(Hold { resources: resources.clone(), until, expected });
                    if tenant.is_itemized {
                        tenant.charged.insert(QuotaId(limits.first + at), resources.clone());
                    }
                }
            }
        }
        limits.renewal = spent.values().map(|&(_, renewal)| renewal).min();
        for (cap, (spent, until)) in spent {
            let resources = Resources::from_iter([(resource::core_seconds(), spent)]);
            limits.caps[&cap].holds.push(Hold { resources, until, expected: until });
        }
        limits
    }

    /// The quotas over a job, and whether any is a budget.
    pub fn over(&self, stake: &Stake<'a>, index: &'a Index) -> (Vec<QuotaId>, bool) {
        let caps = stake.caps(index).filter_map(|cap| Some((self.caps.get_index_of(&cap)?, cap)));
        let (places, caps): (Vec<_>, Vec<_>) = caps.unzip();
        let quotas = places.into_iter().map(|at| QuotaId(self.first + at)).collect();
        (quotas, caps.iter().any(|cap| matches!(cap, Cap::Budget(_))))
    }

    pub fn add_to(self, quotas: &mut Vec<Quota>, names: &mut Vec<QuotaName<'a>>) {
        names.extend(self.caps.keys().map(|&cap| QuotaName::Cap(cap)));
        quotas.extend(self.caps.into_values());
    }
}
