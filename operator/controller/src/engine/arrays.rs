//! Arrays: which indices are offered to the planner, how their statuses share one write, and how
//! many of their pods stay.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
};

use berth_crds::{HpcJobStatus, Phase, Reason};
use indexmap::IndexMap;
use itertools::Itertools;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::Engine;
use crate::{
    lifecycle::{Owner, Staged},
    model::{
        Key,
        job::{Job, LiveJob},
        lap,
        run::Run,
    },
};

/// How many indices all arrays together offer in a pass, and the bounds for one array.
const DRAFTS: usize = 4096;
const FEWEST_DRAFTS: usize = 8;
const MOST_DRAFTS: usize = 512;

/// No index starts that could take the list of active ones past this many bytes. That is some
/// 15,000 indices of one node each, and leaves room within what the API server stores.
const ACTIVE_BYTES: usize = 450_000;

/// About what a cohort takes beside its members. Each MPI index is a cohort, for its keys.
const COHORT_BYTES: usize = 400;

/// How many pods of ended indices an array keeps.
const KEPT_PODS: usize = 200;

#[derive(Default)]
pub struct Arrays {
    staged: HashMap<Key, Staged>,
    /// What is being written.
    sent: HashMap<Key, Staged>,
    /// For each array, the ended indices with their counts of pods: those that succeeded, and the rest.
    kept: HashMap<Key, [IndexMap<Key, usize>; 2]>,
    pruned: HashSet<Key>,
}

impl Arrays {
    pub fn staged(&self, array: &Key) -> &Staged {
        static NOTHING: Staged = Staged::new();
        self.staged.get(array).unwrap_or(&NOTHING)
    }

    pub fn is_pruned(&self, index: &Key) -> bool {
        self.pruned.contains(index)
    }

    pub fn send(&mut self, array: &Key) {
        self.sent.extend(self.staged.remove_entry(array));
    }
}

impl Engine {
    /// Tops up each array's drafts, with the lowest indices that may start.
    pub(super) fn draw_indices(&mut self, now: Timestamp) {
        let is_open = |it: &LiveJob| {
            let is_over = it.status.phase.is_final() || it.status.reason == Some(Reason::Cancelled);
            it.is_array() && !is_over && !it.spec.suspend && !it.spec.cancel
        };
        let arrays =
            self.index.jobs.objects().filter(|it| it.live().is_some_and(|it| is_open(&it)));
        let arrays = arrays.cloned().collect_vec();
        let window = (DRAFTS / arrays.len().max(1)).clamp(FEWEST_DRAFTS, MOST_DRAFTS);
        for array in arrays.iter().filter_map(Job::live) {
            let resumed_at =
                Some(Time(array.queued_at(now))).filter(|at| at.0 != array.job.arrival.0);
            let seed = HpcJobStatus {
                observed_generation: array.status.observed_generation,
                resumed_at,
                ..HpcJobStatus::default()
            };
            // The promise is the first draft's, and a successor finds it here.
            let is_fresh = self.index.jobs.indices_of(&array.job.key).all(|it| !it.is_draft())
                && !self.arrays.sent.contains_key(&array.job.key);
            let mut reservation = array.status.reservation.clone().filter(|_| is_fresh);
            for index in self.next_indices(array, window) {
                let status = HpcJobStatus { reservation: reservation.take(), ..seed.clone() };
                self.index.jobs.add_draft(array.job, index, status);
            }
        }
    }

    fn next_indices(&self, LiveJob { job, spec, status }: LiveJob, window: usize) -> Vec<u32> {
        let Some(array) = &spec.array else { return Vec::new() };
        let present = || self.index.jobs.indices_of(&job.key);
        let drafts = present().filter(|it| it.is_draft()).count();
        let slots = spec.parallelism().saturating_sub(present().count());
        if slots == 0 || drafts >= window {
            return Vec::new();
        }
        let cohorts = status.array.iter().flat_map(|progress| &progress.active);
        let bytes: usize = cohorts.map(|cohort| COHORT_BYTES + cohort.members.len()).sum();
        let names = self.index.nodes.values().map(|node| node.name.len()).collect_vec();
        let nodes =
            (spec.tasks.div_ceil(spec.tasks_per_node.unwrap_or(1)) as usize).min(names.len());
        let each = 20
            + nodes * (names.iter().max().unwrap_or(&0) + 4)
            + if spec.gathers() { COHORT_BYTES } else { 0 };
        // An index that waits to run again will need its room back.
        let bytes = bytes.max((present().count() - drafts) * each);
        let fitting = (ACTIVE_BYTES.saturating_sub(bytes) / each).max((bytes == 0).into());

        let ready = self.dependencies.of(&job.key).and_then(|it| it.ready.as_ref());
        let mut left = ready.unwrap_or(&array.indices.indices).clone();
        if let Some(progress) = &status.array {
            left = left - &*progress.succeeded_set - &*progress.failed_set;
        }
        present().filter_map(|it| it.index).for_each(|index| _ = left.remove(index));
        left.iter().take(slots.min(window.min(fitting).saturating_sub(drafts))).collect()
    }

    /// The index then rests until its array's next write is over.
    pub(super) fn stage(&mut self, index: Arc<Job>, status: HpcJobStatus) {
        let (array, number) = index.key.in_array().expect("it is an index");
        self.busy.insert(index.key.clone(), None);
        self.arrays.staged.entry(array).or_default().insert(number, (index, status));
    }

    /// What was staged for an index that has changed since is worked out again.
    pub(super) fn drop_stale_staging(&mut self, array: &Key) {
        let Some(staged) = self.arrays.staged.get_mut(array) else { return };
        let is_current = |seen: &Arc<Job>| {
            self.index.jobs.get(&seen.key).is_some_and(|it| Arc::ptr_eq(it, seen))
        };
        for (_, (seen, _)) in staged.extract_if(.., |_, (seen, _)| !is_current(seen)) {
            self.busy.remove(&seen.key);
            self.touched.insert(seen.key.clone());
        }
    }

    /// For an array that has no write to make.
    pub(super) fn release_staged(&mut self, array: &Key) {
        for (seen, _) in self.arrays.staged.remove(array).into_iter().flat_map(Staged::into_values)
        {
            self.busy.remove(&seen.key);
        }
    }

    pub(super) fn on_array_written(&mut self, array: &Key, is_written: bool) {
        for (seen, status) in
            self.arrays.sent.remove(array).into_iter().flat_map(Staged::into_values)
        {
            self.busy.remove(&seen.key);
            self.touched.insert(seen.key.clone());
            // The array keeps too little of an attempt that has ended to charge it or learn from it.
            if is_written && !status.phase.is_active() && seen.phase().is_some_and(Phase::is_active)
            {
                self.memories.entry(seen.key.clone()).or_default().outcome =
                    status.reason.map(|it| (status.attempts, it));
            }
            if let Some(index) = seen.index.filter(|_| is_written && status.phase.is_final()) {
                let ended = seen.at_index(index, status);
                let experience = &mut self.scheduler.experience;
                experience.slow.news.extend(lap::closed(Some(&seen), &ended, Timestamp::now()));
                experience
                    .news
                    .extend(Run::of(&ended).inspect(|run| self.archive.add(run.clone())));
            }
        }
    }

    /// Notes an ended index's pods, and lets the oldest go if there are too many.
    pub(super) fn prune_after(&mut self, key: &Key) {
        let Some((array, _)) = key.in_array() else {
            if self.index.jobs.get(key).is_none() {
                self.arrays.kept.remove(key);
            }
            return;
        };
        // Those that a predecessor has deleted may still be there.
        let pods = self.index.pods_of(key).filter(|(pod, _)| pod.deleted_by.is_none()).count();
        let owner = self.situation(key).owner(key);
        let Owner::Ended { reason } = owner else {
            self.arrays.pruned.remove(key);
            return;
        };
        let Arrays { kept, pruned, .. } = &mut self.arrays;
        let lists = kept.entry(array).or_default();
        let list = &mut lists[usize::from(reason != Reason::Completed)];
        if pods == 0 {
            pruned.remove(key);
            list.shift_remove(key);
        } else if !pruned.contains(key) {
            list.insert(key.clone(), pods);
        }
        while lists.iter().flat_map(IndexMap::values).sum::<usize>() > KEPT_PODS
            && lists[0].len() + lists[1].len() > 1
        {
            let (oldest, _) =
                lists.iter_mut().find_map(|it| it.shift_remove_index(0)).expect("two are listed");
            pruned.insert(oldest.clone());
            self.touched.insert(oldest);
        }
    }
}
