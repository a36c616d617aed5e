//! Amounts of resources. All sums saturate, so no request can wrap around and fit.

use std::ops::AddAssign;

use smallvec::SmallVec;

use crate::Share;

/// Anything that can be counted: cores, bytes, GPUs, pods or one host port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(pub u32);

/// Amounts by resource, sorted and without zeroes, so that equal amounts compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(SmallVec<(ResourceId, u64), 4>);

impl Resources {
    pub fn get(&self, resource: ResourceId) -> u64 {
        self.iter().find(|&(id, _)| id == resource).map_or(0, |(_, amount)| amount)
    }

    pub fn iter(&self) -> impl Iterator<Item = (ResourceId, u64)> + '_ {
        self.0.iter().copied()
    }

    #[must_use]
    pub fn times(&self, factor: u32) -> Self {
        self.iter().map(|(id, amount)| (id, amount.saturating_mul(factor.into()))).collect()
    }

    #[must_use]
    pub fn saturating_sub(&self, other: &Self) -> Self {
        self.iter().map(|(id, amount)| (id, amount.saturating_sub(other.get(id)))).collect()
    }

    /// Raises each amount to at least that of `other`.
    pub fn raise_to(&mut self, other: &Self) {
        other.iter().for_each(|(id, amount)| self.merge(id, amount, u64::max));
    }

    pub fn fits_in(&self, other: &Self) -> bool {
        self.iter().all(|(id, amount)| amount <= other.get(id))
    }

    fn merge(&mut self, resource: ResourceId, amount: u64, combine: fn(u64, u64) -> u64) {
        match self.0.binary_search_by_key(&resource, |&(id, _)| id) {
            Ok(at) => self.0[at].1 = combine(self.0[at].1, amount),
            Err(at) if amount > 0 => self.0.insert(at, (resource, amount)),
            Err(_) => {}
        }
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        self.extend(other.iter());
    }
}

/// Adds the amounts to those already there.
impl Extend<(ResourceId, u64)> for Resources {
    fn extend<I: IntoIterator<Item = (ResourceId, u64)>>(&mut self, amounts: I) {
        amounts.into_iter().for_each(|(id, amount)| self.merge(id, amount, u64::saturating_add));
    }
}

impl FromIterator<(ResourceId, u64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (ResourceId, u64)>>(amounts: I) -> Self {
        let mut sum = Self::default();
        sum.extend(amounts);
        sum
    }
}

/// What a job takes on one node, as a function of its tasks there.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Demand {
    pub per_task: Resources,
    pub per_node: Resources,
    /// The least that it takes on a node, as when its start-up needs more than its tasks.
    pub floor: Resources,
}

impl Demand {
    pub fn of(&self, tasks: u32) -> Resources {
        self.needs().map(|need| (need.resource, need.of(tasks))).collect()
    }

    pub(crate) fn of_all<'a>(&self, shares: impl Iterator<Item = &'a Share>) -> Resources {
        let of = |it: &'a Share| self.needs().map(|need| (need.resource, need.of(it.tasks)));
        shares.flat_map(of).collect()
    }

    /// How many tasks fit on a node that has `free(resource)` of each resource.
    pub fn tasks_in(&self, free: impl Fn(ResourceId) -> u64) -> u32 {
        self.needs().fold(u32::MAX, |most, need| need.tasks_in(free(need.resource), most))
    }

    /// One for each resource that it asks for.
    pub(crate) fn needs(&self) -> impl Iterator<Item = Need> {
        let Self { per_task, per_node, floor } = self;
        let only_per_node = per_node.iter().filter(|&(id, _)| per_task.get(id) == 0);
        let only_floor =
            floor.iter().filter(|&(id, _)| per_task.get(id) == 0 && per_node.get(id) == 0);
        per_task.iter().chain(only_per_node).chain(only_floor).map(|(resource, _)| Need {
            resource,
            per_task: per_task.get(resource),
            per_node: per_node.get(resource),
            floor: floor.get(resource),
        })
    }
}

/// A [`Demand`] for one resource.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Need {
    pub resource: ResourceId,
    per_task: u64,
    per_node: u64,
    floor: u64,
}

impl Need {
    pub fn of(&self, tasks: u32) -> u64 {
        self.per_task.saturating_mul(tasks.into()).saturating_add(self.per_node).max(self.floor)
    }

    /// How many tasks fit in an amount, up to `most`.
    pub fn tasks_in(&self, free: u64, most: u32) -> u32 {
        if free < self.of(1) {
            0
        } else if free >= self.of(most) {
            most
        } else {
            ((free - self.per_node) / self.per_task) as u32
        }
    }
}
