//! What is left of each quota, over time.

use std::ops::Range;

use super::{agree, timeline};
use crate::{
    Hold, Quota, QuotaId, ResourceId, Resources, Share, Snapshot, Span, Spill, Time,
    timeline::Timeline,
};

/// A timeline for each limit of each quota.
pub struct Ledger(Vec<Vec<(ResourceId, Timeline)>>);

impl Ledger {
    pub fn new(snapshot: &Snapshot, end_of: fn(&Hold) -> Time) -> Self {
        let account = |Quota { limits, holds, .. }: &Quota| {
            let limit = |&(id, limit)| (id, timeline(snapshot.now, id, limit, holds, end_of));
            limits.iter().map(limit).collect()
        };
        Self(snapshot.quotas.iter().map(account).collect())
    }

    /// A limit that has no room for a charge at some time in a window.
    pub fn shortfall(
        &self,
        quotas: &[QuotaId],
        charge: &Resources,
        window: &Range<Time>,
    ) -> Option<(QuotaId, ResourceId)> {
        let lacks =
            |&(.., timeline, amount): &(_, _, &Timeline, _)| timeline.free(window, amount) < amount;
        self.limits(quotas, charge).find(lacks).map(|(quota, resource, ..)| (quota, resource))
    }

    pub fn opening(
        &self,
        quotas: &[QuotaId],
        charge: &Resources,
        from: Time,
        span: Span,
    ) -> Option<Time> {
        let limits: Vec<_> = self.limits(quotas, charge).collect();
        agree(from, limits.len(), |asked, from| {
            let (.., timeline, amount) = limits[asked];
            timeline.opening(amount, from, span)
        })
    }

    pub fn free(&self, quota: QuotaId, resource: ResourceId, window: &Range<Time>) -> u64 {
        let limit = self.0[quota.0].iter().find(|(id, _)| *id == resource);
        limit.map_or(u64::MAX, |(_, timeline)| timeline.free(window, u64::MAX))
    }

    /// How many tasks on one node a spill's quota has room for, up to `most`.
    pub fn room(&self, spill: &Spill, window: &Range<Time>, most: u32) -> u32 {
        spill.charge.tasks_in(|resource| self.free(spill.quota, resource, window)).min(most)
    }

    /// A spill whose quota has no room for what a placement puts on its nodes.
    pub fn overspill<'a>(
        &self,
        spills: &'a [Spill],
        shares: &[Share],
        window: &Range<Time>,
    ) -> Option<&'a Spill> {
        spills
            .iter()
            .find(|it| self.shortfall(&[it.quota], &it.charge_for(shares), window).is_some())
    }

    pub fn change(
        &mut self,
        quotas: &[QuotaId],
        charge: &Resources,
        edit: impl Fn(&mut Timeline, u64),
    ) {
        for quota in quotas {
            self.0[quota.0].iter_mut().for_each(|(id, timeline)| edit(timeline, charge.get(*id)));
        }
    }

    /// Each limit that a charge counts against, and by how much.
    fn limits(
        &self,
        quotas: &[QuotaId],
        charge: &Resources,
    ) -> impl Iterator<Item = (QuotaId, ResourceId, &Timeline, u64)> {
        let of_quota = move |&quota: &QuotaId| {
            self.0[quota.0]
                .iter()
                .map(move |(id, timeline)| (quota, *id, timeline, charge.get(*id)))
        };
        quotas.iter().flat_map(of_quota).filter(|&(.., amount)| amount > 0)
    }
}
