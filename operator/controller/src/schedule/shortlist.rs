//! The jobs that a brief pass needs, so that a freed node need not wait for a look at a long queue.
//!
//! Like jobs start in order. While one of them is left waiting, those behind it change nothing.

use std::sync::Arc;

use berth_scheduler::{Decision, LONG_QUEUE, NoPromise, Plan, Snapshot};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;

use super::{Candidate, Inputs};
use crate::model::Key;

/// Of each kind of job.
const LISTED: usize = 8;

pub struct Shortlist {
    /// The HpcJobs that are not finished, but for those that are left out.
    jobs: HashSet<Key>,
    /// The last listed of each kind that has more, with how many jobs its user has waiting.
    sentinels: HashMap<Key, u32>,
}

impl Shortlist {
    /// After a full pass. `None` if it would leave out few.
    pub fn new(
        snapshot: &Snapshot,
        plan: &Plan,
        candidates: &[Candidate],
        inputs: Inputs,
    ) -> Option<Self> {
        let is_plain = |&job: &usize| {
            let it = candidates[job].job.job;
            plan.decisions[job] == Decision::Wait(NoPromise::NotDue)
                && snapshot.routes(job).len() == 1
                && it.index.is_none()
                && it.party.is_none()
        };
        let mut kinds = HashMap::<_, Vec<_>>::new();
        for job in plan.queue.iter().copied().filter(is_plain) {
            kinds.entry(candidates[job].kind()).or_default().push(job);
        }
        let long = || kinds.values().filter(|jobs| jobs.len() > LISTED);
        let left_out = long().flat_map(|jobs| &jobs[LISTED..]);
        let left_out: HashSet<_> =
            left_out.map(|&job| Arc::as_ptr(candidates[job].job.job)).collect();
        if left_out.is_empty() || 2 * left_out.len() < candidates.len() {
            return None;
        }
        let waiting =
            snapshot.jobs.iter().filter(|job| !job.is_alternative).counts_by(|job| job.party);
        let sentinel = |job: usize| {
            (candidates[job].job.job.key.clone(), waiting[&snapshot.jobs[job].party] as u32)
        };
        let listed = inputs.jobs.iter().filter(|it| !left_out.contains(&Arc::as_ptr(it.job)));
        Some(Self {
            jobs: listed
                .filter(|it| it.job.index.is_none() && it.job.party.is_none())
                .map(|it| it.job.key.clone())
                .collect(),
            sentinels: long().map(|jobs| sentinel(jobs[LISTED - 1])).collect(),
        })
    }

    pub fn jobs(&self) -> impl Iterator<Item = &Key> {
        self.jobs.iter()
    }

    /// Takes in a job that is new or has changed. `None` if that ends the list's use.
    pub fn with(mut self, job: &Key) -> Option<Self> {
        self.jobs.extend(job.in_array().is_none().then(|| job.clone()));
        (!self.sentinels.contains_key(job)).then_some(self)
    }

    /// Has fair share count the jobs that are left out.
    pub fn complete(&self, jobs: &mut [berth_scheduler::Job], candidates: &[Candidate]) {
        for (job, candidate) in jobs.iter_mut().zip(candidates) {
            job.indices =
                self.sentinels.get(&candidate.job.job.key).map_or(job.indices, |&waiting| waiting);
        }
    }

    /// Whether no job that is left out could have started, or have cost another its turn.
    pub fn suffices(&self, snapshot: &Snapshot, plan: &Plan, candidates: &[Candidate]) -> bool {
        let accounts = snapshot.parties.iter().filter(|party| party.shares.is_some()).count();
        let users = snapshot.parties.len() - accounts;
        let (mut still_waiting, mut undercounted) = (0, HashSet::new());
        for &job in &plan.queue {
            let user = snapshot.jobs[job].party;
            let account = snapshot.parties[user.0].parent.filter(|_| accounts > 1);
            match (&plan.decisions[job], self.sentinels.get(&candidates[job].job.job.key)) {
                (Decision::Wait(_), Some(&waiting)) => {
                    still_waiting += 1;
                    undercounted.extend(account);
                    undercounted.extend((users > 1 && waiting >= LONG_QUEUE).then_some(user));
                }
                (Decision::Start(_), _)
                    if account.iter().chain([&user]).any(|it| undercounted.contains(it)) =>
                {
                    return false;
                }
                _ => {}
            }
        }
        still_waiting == self.sentinels.len()
    }
}
