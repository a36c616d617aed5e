//! HpcJobs and, beside them, the indices of arrays that are under way and the parties of guests.

use std::{
    collections::{BTreeMap, HashSet},
    sync::Arc,
};

use berth_crds::HpcJobStatus;

use super::{Change, Delta, Store, guests::Guests};
use crate::model::{Key, array, job::Job};

#[derive(Default)]
pub struct Jobs {
    objects: Store<Job>,
    indices: BTreeMap<Key, Arc<Job>>,
    pub guests: Guests,
    /// Berth has deleted these, and a watch that lags may still show their whole lives.
    expired: HashSet<Key>,
}

impl Jobs {
    pub fn is_synced(&self) -> bool {
        self.objects.is_synced() && self.guests.batch_jobs.is_synced()
    }

    pub fn get(&self, key: &Key) -> Option<&Arc<Job>> {
        self.objects
            .get(key)
            .or_else(|| self.indices.get(key))
            .or_else(|| self.guests.jobs.get(key))
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.submitted().chain(self.indices.values())
    }

    /// The indices and the parties.
    pub fn derived(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.guests.jobs.values().chain(self.indices.values())
    }

    /// All but the indices.
    pub fn submitted(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.objects().chain(self.guests.jobs.values())
    }

    pub fn objects(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.objects.values()
    }

    /// In order, with the drafts.
    pub fn indices_of(&self, array: &Key) -> impl Iterator<Item = &Arc<Job>> {
        self.indices.range(array.indices()).map(|(_, index)| index)
    }

    pub fn add_draft(&mut self, array: &Job, index: u32, status: HpcJobStatus) {
        let draft = array.at_index(index, status);
        self.indices.insert(draft.key.clone(), Arc::new(draft));
    }

    /// Call this once its removal has been applied.
    pub fn keep_out(&mut self, expired: Key) {
        self.expired.insert(expired);
    }

    pub fn apply(&mut self, change: Change<Job>) -> Vec<Delta<Job>> {
        match &change {
            Change::Put { key, .. } if self.expired.contains(key) => return Vec::new(),
            Change::Remove(key) => _ = self.expired.remove(key),
            Change::ListBegan => self.expired.clear(),
            _ => {}
        }
        let mut deltas = Vec::new();
        for delta in self.objects.apply(change) {
            let is_array = |job: &Arc<Job>| job.spec.as_ref().is_ok_and(|it| it.array.is_some());
            if delta.old.iter().chain(&delta.new).any(is_array) {
                self.expand(&delta.key, delta.new.as_deref(), &mut deltas);
            }
            deltas.push(delta);
        }
        deltas
    }

    /// Makes an array's indices match its status. Drafts last until it is edited or ends.
    fn expand(&mut self, key: &Key, array: Option<&Job>, deltas: &mut Vec<Delta<Job>>) {
        let status = array.and_then(|array| array.status.as_ref());
        let progress = status.and_then(|status| status.array.as_deref());
        let mut active: BTreeMap<_, _> =
            array::load(progress.map_or(&[], |progress| &progress.active)).collect();
        let mut changes = Vec::new();
        for old in self.indices_of(key) {
            let Some(index) = old.index else { continue };
            let is_current = array
                .is_some_and(|it| (it.generation, it.deletion) == (old.generation, old.deletion));
            let has_ended = status.is_none_or(|it| it.phase.is_final())
                || progress.is_some_and(|it| {
                    it.succeeded_set.contains(index) || it.failed_set.contains(index)
                });
            match active.remove(&index) {
                None if old.is_draft() && is_current && !has_ended => {}
                new if is_current && new == old.status => {}
                new => changes.push((index, new)),
            }
        }
        changes.extend(active.into_iter().map(|(index, status)| (index, Some(status))));
        for (index, status) in changes {
            let key = key.of_index(index);
            let new = array.zip(status).map(|(array, it)| Arc::new(array.at_index(index, it)));
            let old = match &new {
                Some(new) => self.indices.insert(key.clone(), new.clone()),
                None => self.indices.remove(&key),
            };
            deltas.push(Delta { key, old, new });
        }
    }
}
