//! What caps the jobs that run together, as the planner's quotas.

use std::collections::BTreeMap;

use berth_crds::{account::Budget, queue::Caps};
use berth_scheduler::{Quota, ResourceId, Resources};

use crate::{index::Index, model::resource};

/// Whose a job is, where it runs and what it draws on.
#[derive(Clone, Debug)]
pub struct Stake<'a> {
    pub user: &'a str,
    pub account: &'a str,
    pub queues: Vec<&'a str>,
    pub licenses: &'a BTreeMap<String, u32>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Cap<'a> {
    Queue(&'a str),
    PerUser { queue: &'a str, user: &'a str },
    Account(&'a str),
    Budget(&'a str),
    License(&'a str),
}

impl<'a> Stake<'a> {
    /// All that could cap it. Most of them are not set.
    pub(crate) fn caps(&self, index: &'a Index) -> impl Iterator<Item = Cap<'a>> {
        let of_queue = |&queue| [Cap::Queue(queue), Cap::PerUser { queue, user: self.user }];
        let of_account = |account| [Cap::Account(account), Cap::Budget(account)];
        (self.queues.iter().flat_map(of_queue))
            .chain(index.family.lineage(self.account).flat_map(of_account))
            .chain(self.licenses.keys().map(|name| Cap::License(name)))
    }
}

impl Cap<'_> {
    /// With nothing held. `None` if it is not set.
    pub(crate) fn quota(self, index: &Index) -> Option<Quota> {
        let limits = match self {
            Self::Queue(name) => limits(None, &index.queues.named(name)?.spec.quota),
            Self::PerUser { queue, .. } => {
                of_caps(index.queues.named(queue)?.spec.per_user.as_ref()?)
            }
            Self::Account(name) => of_caps(index.accounts.named(name)?.spec.caps.as_ref()?),
            Self::Budget(_) => {
                vec![(resource::core_seconds(), self.budget(index)?.core_seconds())]
            }
            Self::License(name) => {
                vec![(
                    resource::license(name),
                    index.licenses.named(name).map_or(0, |it| it.count).into(),
                )]
            }
        };
        let is_stock = matches!(self, Self::License(_));
        (!limits.is_empty()).then(|| Quota { is_stock, ..Quota::new(limits) })
    }

    pub(crate) fn budget(self, index: &Index) -> Option<Budget> {
        let Self::Budget(account) = self else { return None };
        index.accounts.named(account)?.spec.budget
    }
}

/// What a job counts as against its caps, beside its pods. `cost` is for budgets.
pub fn once(licenses: &BTreeMap<String, u32>, cost: u64) -> Resources {
    let licenses = licenses.iter().map(|(name, &count)| (resource::license(name), count.into()));
    licenses.chain([(resource::jobs(), 1), (resource::core_seconds(), cost)]).collect()
}

/// What must be left of a budget for a job to start. With no walltime, anything will do.
pub fn cost(rate: f64, walltime: Option<u32>) -> u64 {
    (rate * f64::from(walltime.unwrap_or(1))).ceil() as u64
}

fn of_caps(Caps { running_jobs, max }: &Caps) -> Vec<(ResourceId, u64)> {
    limits(*running_jobs, max)
}

fn limits(jobs: Option<u32>, max: &berth_crds::quantity::ResourceList) -> Vec<(ResourceId, u64)> {
    let amounts = resource::named_amounts(Some(max)).map(|(name, most)| (resource::id(name), most));
    amounts.chain(jobs.map(|most| (resource::jobs(), most.into()))).collect()
}
