//! Sorts guests into gangs, and gangs into the parties that are planned as jobs.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    str::FromStr,
    sync::Arc,
};

use berth_crds::{Reason, Walltime, labels};
use itertools::Itertools;

use super::{Change, Delta, Store};
use crate::model::{
    Key,
    batch_job::BatchJob,
    guest::{Declared, Guest, NAMED},
    job::Job,
    lap::digest,
    party::{Ask, Party, State},
    pod::Pod,
};

#[derive(Default)]
pub struct Guests {
    pub batch_jobs: Store<BatchJob>,
    /// By gang and then by name.
    pods: BTreeMap<Key, BTreeMap<String, Arc<Pod>>>,
    /// By gang.
    parties: HashMap<Key, Vec<Key>>,
    pub(super) jobs: BTreeMap<Key, Arc<Job>>,
    stale: HashSet<Key>,
    /// The jobs that were starting when their gangs were last sorted, with those gangs.
    kept: HashMap<Key, Key>,
}

type Member<'a> = (&'a Arc<Pod>, &'a Guest);

impl Guests {
    pub(super) fn observe(&mut self, Delta { key, old, new }: &Delta<Pod>) {
        if let Some(Guest { gang, .. }) = old.as_ref().and_then(|it| it.guest.as_deref()) {
            self.pods.get_mut(gang).and_then(|pods| pods.remove(&key.id));
            self.stale.insert(gang.clone());
        }
        if let Some((pod, guest)) = new.as_ref().and_then(|it| Some((it, it.guest.as_deref()?))) {
            // A Job tells of its own progress, and may keep many thousands of finished pods.
            let shows_progress =
                guest.has_succeeded && guest.owner.as_ref().is_some_and(|it| !it.is_job);
            if is_unsettled(pod) || shows_progress {
                self.pods
                    .entry(guest.gang.clone())
                    .or_default()
                    .insert(key.id.clone(), pod.clone());
                self.stale.insert(guest.gang.clone());
            }
        }
    }

    pub fn apply_batch_job(&mut self, change: Change<BatchJob>) {
        for Delta { key, .. } in
            self.batch_jobs.apply(change).into_iter().filter(|it| it.old != it.new)
        {
            let named = self.pods.range(Key::new(&key.namespace, NAMED)..);
            let named = named
                .take_while(|(it, _)| it.namespace == key.namespace && it.id.starts_with(NAMED));
            let is_its =
                |pod: &Arc<Pod>| pod.guest.iter().flat_map(|it| &it.owner).any(|it| it.key == key);
            self.stale.extend(
                named.filter(|(_, pods)| pods.values().any(is_its)).map(|(it, _)| it.clone()),
            );
            self.stale.insert(key);
        }
    }

    /// Brings the jobs up to date. One that is starting stays as it is until that is over.
    pub fn regroup(&mut self, is_starting: impl Fn(&Key) -> bool) -> Vec<Delta<Job>> {
        let mut deltas = Vec::new();
        self.stale.extend(self.kept.extract_if(|job, _| !is_starting(job)).map(|(_, gang)| gang));
        for gang in std::mem::take(&mut self.stale) {
            let before = self.parties.remove(&gang).unwrap_or_default();
            let (mut keys, mut outdated): (Vec<_>, HashSet<_>) =
                before.into_iter().partition_map(|key| {
                    if is_starting(&key) {
                        itertools::Either::Left(key)
                    } else {
                        itertools::Either::Right(key)
                    }
                });
            let starting = keys.iter().filter_map(|key| self.jobs.get(key)?.party.as_deref());
            let parties = self
                .parties_of(&gang, starting.flat_map(|it| &it.pods).map(|it| &it.key).collect());
            self.kept.extend(keys.iter().map(|key| (key.clone(), gang.clone())));
            for party in parties {
                let key = party.key.clone();
                outdated.remove(&key);
                keys.push(key.clone());
                let known = self.jobs.get(&key).and_then(|job| job.party.as_ref());
                if !known.is_some_and(|known| known.is_same_as(&party))
                    && let Some(new) = party.into_job().map(Arc::new)
                {
                    deltas.push(Delta {
                        old: self.jobs.insert(key.clone(), new.clone()),
                        new: Some(new),
                        key,
                    });
                }
            }
            deltas.extend(outdated.into_iter().map(|key| Delta {
                old: self.jobs.remove(&key),
                new: None,
                key,
            }));
            if self.pods.get(&gang).is_some_and(BTreeMap::is_empty) {
                self.pods.remove(&gang);
            }
            self.parties.extend((!keys.is_empty()).then_some((gang, keys)));
        }
        deltas
    }

    fn parties_of(&self, gang: &Key, starting: HashSet<&Key>) -> Vec<Party> {
        let pods = self.pods.get(gang).into_iter().flat_map(BTreeMap::values);
        let pods = pods.filter(|pod| !starting.contains(&pod.key));
        let pods = pods.filter_map(|pod| Some((pod, pod.guest.as_deref()?)));
        // A successor must find the same order, and it has seen other resource versions.
        let pods = pods.sorted_by_key(|(_, guest)| guest.arrival.0).collect_vec();
        let party = |key, members: &[Member], state| Party {
            key,
            name: name(gang, members[0]),
            pods: members.iter().map(|&(pod, _)| pod.clone()).collect(),
            state,
        };
        let unseated = |members: &[Member], state| {
            let id = digest(members.iter().map(|(pod, _)| &pod.uid).collect_vec());
            party(Key::new(&gang.namespace, &format!("{id:016x}")), members, state)
        };

        let seated = pods.iter().filter(|(pod, _)| is_unsettled(pod)).filter_map(|&it| {
            Some((&it.0.membership.as_ref().filter(|member| member.seat().is_some())?.job, it))
        });
        let seated = seated.into_group_map().into_iter();
        let mut parties =
            seated.map(|(key, members)| party(key.clone(), &members, State::Seated)).collect_vec();

        let live =
            || pods.iter().copied().filter(|(pod, _)| !pod.finished && pod.deleted_by.is_none());
        let is_open = |(pod, guest): &Member| {
            pod.membership.is_none() && guest.wants.as_ref().is_some_and(|it| !it.is_gated)
        };
        let waiting = live().filter(is_open).collect_vec();
        if waiting.is_empty() {
            return parties;
        }
        let succeeded: HashSet<_> = pods
            .iter()
            .filter(|it| it.1.has_succeeded)
            .filter_map(|it| Some(&it.1.owner.as_ref()?.key))
            .collect();
        let has_progressed = |(_, guest): &Member| {
            let owner = guest.owner.as_ref().map(|it| &it.key);
            owner.is_some_and(|it| {
                succeeded.contains(it)
                    || self.batch_jobs.get(it).is_some_and(|it| it.has_progressed)
            })
        };
        let state = |members| self.ask(members).map_or_else(|held| held, State::Ready);
        let goes_on =
            |(pod, _): Member| pod.is_bound && pod.membership.as_ref().is_none_or(|it| !it.halted);
        if live().any(goes_on) || waiting.iter().any(has_progressed) {
            parties.extend(waiting.chunks(1).map(|one| unseated(one, state(one))));
        } else if starting.is_empty() && live().all(|(pod, _)| pod.membership.is_none()) {
            let size = self.ask(&waiting[..1]).and_then(|_| self.size(gang, &waiting));
            parties.push(match size {
                Ok(size) if let Some(first) = waiting.get(..size) => unseated(first, state(first)),
                Ok(size) => unseated(
                    &waiting,
                    incomplete(format!("Waiting for all {size} pods of its gang.")),
                ),
                Err(held) => unseated(&waiting, held),
            });
        }
        parties
    }

    fn ask(&self, members: &[Member]) -> Result<Ask, State> {
        if members.iter().any(|(_, it)| {
            it.owner.as_ref().is_some_and(|it| it.is_job) && self.job_of(it).is_none()
        }) {
            return Err(incomplete(
                "Waiting for its Job, whose template must name Berth as the scheduler.".into(),
            ));
        }
        // A deadline is a walltime only if every pod has one.
        let deadlines = members
            .iter()
            .map(|(_, it)| self.declared(it).filter_map(|it| it.deadline_seconds).min());
        let deadline = deadlines.collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max());
        let implied = deadline.and_then(|seconds| format!("{seconds}s").parse().ok());
        let declared = self.agreed::<Walltime>(members, labels::WALLTIME, |it| &it.walltime)?;
        let has_none = |(_, guest): &Member| self.declared(guest).all(|it| it.walltime.is_none());
        if declared.is_some() && members.iter().any(has_none) {
            return Err(invalid(format!(
                "Only some pods of its gang have a {}.",
                labels::WALLTIME
            )));
        }
        Ok(Ask {
            queue: self.agreed(members, labels::QUEUE, |it| &it.queue)?,
            walltime: declared.or(implied),
            is_enforced: declared.is_some(),
            account: self.agreed(members, labels::ACCOUNT, |it| &it.account)?,
        })
    }

    fn size(&self, gang: &Key, members: &[Member]) -> Result<usize, State> {
        let declared =
            self.agreed::<std::num::NonZeroUsize>(members, labels::GANG_SIZE, |it| &it.size)?;
        match (declared, self.job_of(members[0].1)) {
            (Some(size), _) => Ok(size.get()),
            _ if gang.id.starts_with(NAMED) => Err(invalid(format!(
                "It has a {}: give it a {} too.",
                labels::GANG_NAME,
                labels::GANG_SIZE
            ))),
            (None, job) => Ok(job.map_or(1, |it| it.width as usize)),
        }
    }

    /// The value that the pods of a gang declare, if any does.
    fn agreed<T: FromStr<Err: std::fmt::Display> + PartialEq>(
        &self,
        members: &[Member],
        key: &str,
        field: fn(&Declared) -> &Option<String>,
    ) -> Result<Option<T>, State> {
        let texts = members
            .iter()
            .filter_map(|(_, it)| self.declared(it).find_map(|it| field(it).as_ref()));
        let mut agreed = None;
        for text in texts.unique() {
            let value = text
                .parse()
                .map_err(|error| invalid(format!("Its {key} cannot be read: {error}.")))?;
            if agreed.as_ref().is_some_and(|it| *it != value) {
                return Err(invalid(format!("The pods of its gang differ in {key}.")));
            }
            agreed = Some(value);
        }
        Ok(agreed)
    }

    /// By the pod, and then by its Job.
    fn declared<'a>(&'a self, guest: &'a Guest) -> impl Iterator<Item = &'a Declared> {
        guest.wants.iter().map(|it| &it.declared).chain(self.job_of(guest).map(|it| &it.declared))
    }

    fn job_of(&self, guest: &Guest) -> Option<&BatchJob> {
        self.batch_jobs.get(&guest.owner.as_ref()?.key).map(|job| &**job)
    }
}

/// It has yet to end, or to be charged.
fn is_unsettled(pod: &Pod) -> bool {
    !pod.finished || pod.membership.as_ref().is_some_and(|it| it.has_finalizer)
}

fn name(gang: &Key, (pod, guest): Member) -> String {
    let of_job = || guest.owner.as_ref().filter(|it| it.is_job).map(|it| &*it.name);
    gang.id.strip_prefix(NAMED).or_else(of_job).unwrap_or(&pod.key.id).into()
}

fn incomplete(message: String) -> State {
    State::Held(Reason::Dependency, message)
}

fn invalid(message: String) -> State {
    State::Held(Reason::Invalid, message)
}
