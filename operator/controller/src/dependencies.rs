//! Which jobs `spec.after` holds back, and why.

mod verdict;

use std::{collections::HashSet, sync::Arc};

use berth_crds::{Reason, hpc_job::Met};
use hashbrown::HashMap;
use itertools::Itertools;
use roaring::RoaringBitmap;

use self::verdict::{Outlook, Weighed, weigh};
use crate::{
    index::Index,
    model::{
        Key,
        job::{Job, LiveJob},
    },
    schedule::Waiting,
};

#[derive(Default)]
pub struct Dependencies {
    /// For the jobs that have any.
    known: HashMap<Key, Readiness>,
    /// The jobs deleted since the last review, each with `newest` as it was then.
    departed: Vec<(Arc<Job>, u64)>,
    /// The latest arrival of a job. One that comes after a deletion must not count on that job.
    newest: u64,
    /// The namespaces in which a job has changed since.
    stale: HashSet<String>,
}

#[derive(Default)]
pub struct Readiness {
    /// A status may lag behind this.
    pub met: Vec<Met>,
    /// The only indices that may start, if some must wait.
    pub ready: Option<RoaringBitmap>,
    /// Why it waits, unless all are met.
    pub waiting: Option<Waiting>,
    generation: Option<i64>,
}

impl Dependencies {
    pub fn of(&self, job: &Key) -> Option<&Readiness> {
        self.known.get(job)
    }

    /// Whether an unfinished job depends on this one, and its status does not show that as met.
    pub fn is_awaited(&self, job: &Job, index: &Index) -> bool {
        let neighbours = self.known.keys().filter(|key| key.namespace == job.key.namespace);
        let dependents = neighbours.filter_map(|key| index.jobs.get(key)?.live());
        dependents.filter(|it| !it.status.phase.is_final()).any(
            |LiveJob { spec, status, .. }| {
                spec.after.iter().any(|it| it.job == job.name && !spec.has_met(it, status))
            },
        )
    }

    pub fn observe(&mut self, old: Option<&Arc<Job>>, new: Option<&Arc<Job>>) {
        self.stale.extend(old.or(new).map(|job| job.key.namespace.clone()));
        match (old, new) {
            (_, Some(job)) => self.newest = self.newest.max(job.arrival.1),
            (Some(job), None) if job.index.is_none() => {
                self.departed.push((job.clone(), self.newest))
            }
            _ => {}
        }
    }

    /// Returns the jobs for which anything has changed.
    pub fn review(&mut self, index: &Index) -> Vec<Key> {
        let (stale, departed) =
            (std::mem::take(&mut self.stale), std::mem::take(&mut self.departed));
        // What is met stays so, until the spec changes.
        let is_done = |key: &Key, it: &Readiness| {
            it.waiting.is_none()
                && index.jobs.get(key).is_some_and(|job| job.generation == it.generation)
        };
        let outdated =
            self.known.extract_if(|key, it| stale.contains(&key.namespace) && !is_done(key, it));
        let before: HashMap<_, _> = outdated.collect();
        let live = index.jobs.objects().filter_map(Job::live);
        let dependents = live
            .filter(|it| !it.spec.after.is_empty() && !it.status.phase.is_final())
            .filter(|it| !self.known.contains_key(&it.job.key))
            .collect_vec();
        if dependents.is_empty() {
            return Vec::new();
        }
        let mut named = HashMap::<&str, HashMap<&str, Vec<_>>>::new();
        let present = index.jobs.objects().map(|job| (job, u64::MAX));
        for (job, newest) in present.chain(departed.iter().map(|(job, newest)| (job, *newest))) {
            named
                .entry(&job.key.namespace)
                .or_default()
                .entry(&job.name)
                .or_default()
                .push((job, newest));
        }
        let weighed = dependents.iter().map(|dependent| {
            let Job { key, arrival, .. } = &**dependent.job;
            let find = |name: &str| {
                let all = named
                    .get(key.namespace.as_str())
                    .and_then(|it| it.get(name))
                    .into_iter()
                    .flatten();
                all.filter(|(_, newest)| arrival.1 <= *newest).map(|(job, _)| &***job).collect()
            };
            let met = before.get(key).map_or(&dependent.status.met_dependencies, |it| &it.met);
            weigh(*dependent, met, find, index)
        });
        let mut weighed = weighed.collect_vec();
        spread_doom(&dependents, &mut weighed);

        let mut changed = Vec::new();
        for (LiveJob { job, .. }, weighed) in dependents.into_iter().zip(weighed) {
            let readiness = readiness(weighed, job.generation);
            let gist = |it: &Readiness| it.waiting.as_ref().map(|it| it.message.clone());
            if before
                .get(&job.key)
                .is_none_or(|it| it.met != readiness.met || gist(it) != gist(&readiness))
            {
                changed.push(job.key.clone());
            }
            self.known.insert(job.key.clone(), readiness);
        }
        changed
    }
}

/// A job that waits for one that can never start can never start either. Nor can those that are
/// left once all that could start in turn have been taken away: they wait for a cycle.
fn spread_doom(jobs: &[LiveJob], weighed: &mut [Weighed]) {
    let stuck = (0..jobs.len()).filter(|&at| weighed[at].is_stuck);
    let places: HashMap<_, _> =
        stuck.map(|at| ((&*jobs[at].job.key.namespace, &*jobs[at].job.name), at)).collect();
    let (mut followers, mut awaited) = (vec![Vec::new(); jobs.len()], vec![0; jobs.len()]);
    for (at, job) in jobs.iter().enumerate() {
        for (nth, (dependency, _)) in weighed[at].unmet.iter().enumerate() {
            if let Some(&other) = places.get(&(&*job.job.key.namespace, &*dependency.job)) {
                followers[other].push((at, nth));
                awaited[at] += 1;
            }
        }
    }
    let mut free = (0..jobs.len()).filter(|&at| awaited[at] == 0).collect_vec();
    while let Some(other) = free.pop() {
        let is_doomed = weighed[other].doom().is_some();
        for (at, nth) in std::mem::take(&mut followers[other]) {
            if is_doomed {
                weighed[at].unmet[nth].1 =
                    Outlook::Never("its own dependencies cannot be met".into());
            }
            awaited[at] -= 1;
            free.extend((awaited[at] == 0).then_some(at));
        }
    }
    for (at, nth) in followers.into_iter().flatten() {
        weighed[at].unmet[nth].1 = Outlook::Never("its dependencies lead to a cycle".into());
    }
}

fn readiness(weighed: Weighed, generation: Option<i64>) -> Readiness {
    let doom = weighed.doom().map(|(dependency, why)| {
        let message = format!(
            "It waits for job {} to have {}, which cannot happen: {why}. Edit spec.after, or delete a job.",
            dependency.job,
            verdict::participle(dependency.outcome),
        );
        Waiting::new(Reason::DependencyFailed, message)
    });
    let next = weighed.unmet.first().map(|(dependency, outlook)| {
        let whose = if dependency.each_index { "the same index of " } else { "" };
        let note = if *outlook == Outlook::Absent { " There is no such job yet." } else { "" };
        let (job, outcome) = (&dependency.job, verdict::participle(dependency.outcome));
        Waiting::new(
            Reason::Dependency,
            format!("Waiting for {whose}job {job} to have {outcome}.{note}"),
        )
    });
    Readiness { waiting: doom.or(next), met: weighed.met, ready: weighed.ready, generation }
}
