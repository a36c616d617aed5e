//! Amounts of resources. All sums saturate, so no request can wrap around and fit.

use std::ops::AddAssign;

use smallvec::SmallVec;

/// Anything that can be counted: cores, bytes, GPUs, pods or one host port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ResourceId(pub u32);

/// Amounts by resource, sorted and without zeroes, so that equal amounts compare equal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Resources(SmallVec<[(ResourceId, u64); 4]>);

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
        let mut total = self.per_task.times(tasks);
        total += &self.per_node;
        total.raise_to(&self.floor);
        total
    }

    #[must_use]
    pub fn only(&self, keep: impl Fn(ResourceId) -> bool) -> Self {
        let part = |all: &Resources| all.iter().filter(|&(id, _)| keep(id)).collect();
        Self {
            per_task: part(&self.per_task),
            per_node: part(&self.per_node),
            floor: part(&self.floor),
        }
    }

    /// How many tasks fit on a node that has `free(resource)` of each resource.
    pub fn tasks_in(&self, free: impl Fn(ResourceId) -> u64) -> u32 {
        if self.per_node.iter().chain(self.floor.iter()).any(|(id, amount)| amount > free(id)) {
            return 0;
        }
        let by_resource =
            self.per_task.iter().map(|(id, each)| (free(id) - self.per_node.get(id)) / each);
        by_resource.fold(u32::MAX.into(), u64::min) as u32
    }
}
