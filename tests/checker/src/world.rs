//! The cluster at one point of its history, and what has gone before.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use jiff::Timestamp;

use crate::{
    history::{Object, Record},
    objects::{Account, Job, License, Node, Plain, Pod, Queue, Ticket},
};

#[derive(Default)]
pub struct World<'h> {
    pub now: Timestamp,
    /// By UID, with those that are gone.
    pub jobs: HashMap<&'h str, JobLife<'h>>,
    pub attempts: BTreeMap<AttemptId<'h>, Attempt<'h>>,
    /// Those with a pod that has not ended.
    running: BTreeSet<AttemptId<'h>>,
    /// By UID.
    pub pods: HashMap<&'h str, &'h Pod>,
    pub secrets: HashMap<&'h str, &'h Plain>,
    pub nodes: HashMap<&'h str, &'h Node>,
    pub queues: HashMap<&'h str, &'h Queue>,
    pub accounts: HashMap<&'h str, &'h Account>,
    pub licenses: HashMap<&'h str, &'h License>,
    pub deleted_namespaces: HashSet<&'h str>,
}

pub struct JobLife<'h> {
    pub latest: &'h Job,
    pub is_gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptId<'h> {
    /// Its UID.
    pub job: &'h str,
    pub index: Option<u32>,
    pub number: u32,
}

pub struct Attempt<'h> {
    pub ticket: Ticket,
    /// How many pods it should have.
    pub size: usize,
    /// By their place in the gang.
    pub members: BTreeMap<u32, Member<'h>>,
    /// One of its nodes went while it ran there, so Berth need not wait to hear how it ends.
    pub is_cut_off: bool,
    /// When it was told to save its work, after which an exit with 0 is no success.
    pub notice: Option<Timestamp>,
}

pub struct Member<'h> {
    pub latest: &'h Pod,
    /// When it was seen to end or go.
    pub stopped: Option<Timestamp>,
    /// Whether it succeeded, if it ended by itself.
    pub succeeded: Option<bool>,
}

impl<'h> AttemptId<'h> {
    pub fn of(pod: &'h Pod) -> Option<Self> {
        Some(Self {
            job: pod.metadata.labels.get("berth.dev/job-uid")?,
            index: pod.number("berth.dev/array-index"),
            number: pod.number("berth.dev/attempt")?,
        })
    }
}

impl Attempt<'_> {
    pub fn has_succeeded(&self, job: &Job) -> bool {
        (0..job.deciders())
            .all(|rank| self.members.get(&rank).is_some_and(|it| it.succeeded == Some(true)))
    }

    /// The pods that run or may run, and that nobody has asked to go.
    pub fn at_work(&self) -> impl Iterator<Item = &Member<'_>> {
        self.members
            .values()
            .filter(|it| it.stopped.is_none() && it.latest.metadata.deletion_timestamp.is_none())
    }
}

fn update<'h, T>(map: &mut HashMap<&'h str, &'h T>, key: &'h str, object: &'h T, record: &Record) {
    if record.is_deleted {
        map.remove(key);
    } else {
        map.insert(key, object);
    }
}

impl<'h> World<'h> {
    pub fn job(&self, id: AttemptId) -> &'h Job {
        self.jobs[id.job].latest
    }

    pub fn running(&self) -> impl Iterator<Item = (AttemptId<'h>, &Attempt<'h>)> {
        self.running.iter().map(|id| (*id, &self.attempts[id]))
    }

    /// Of a job, or of one index of an array.
    pub fn attempts_of(
        &self,
        job: &'h str,
        index: Option<u32>,
    ) -> impl Iterator<Item = (&AttemptId<'h>, &Attempt<'h>)> {
        let [first, last] = [0, u32::MAX].map(|number| AttemptId { job, index, number });
        self.attempts.range(first..=last)
    }

    pub fn payer(&self, job: &Job) -> Option<&'h Account> {
        let mut accounts = self.accounts.values();
        let own = accounts.find(|it| it.spec.namespaces.contains(&job.metadata.namespace));
        own.or(self.accounts.get("default")).copied()
    }

    pub fn apply(&mut self, record: &'h Record) {
        match &record.object {
            Object::Job(job) => self.apply_job(job, record),
            Object::Pod(pod) => self.apply_pod(pod, record),
            Object::Node(node) => {
                update(&mut self.nodes, &node.metadata.name, node, record);
                for id in self.running.iter().filter(|_| record.is_deleted) {
                    let attempt = self.attempts.get_mut(id).expect("it runs");
                    attempt.is_cut_off |= attempt
                        .members
                        .values()
                        .any(|it| it.latest.spec.node_name == node.metadata.name);
                }
            }
            Object::Secret(it) => update(&mut self.secrets, &it.metadata.uid, it, record),
            // Its last quota outlasts it, since the operator may hear of its deletion late.
            Object::Queue(it) => _ = self.queues.insert(&it.metadata.name, it),
            Object::Account(it) => update(&mut self.accounts, &it.metadata.name, it, record),
            Object::License(it) => update(&mut self.licenses, &it.metadata.name, it, record),
            Object::Namespace(it) => self
                .deleted_namespaces
                .extend(it.metadata.deletion_timestamp.map(|_| &*it.metadata.name)),
        }
    }

    fn apply_job(&mut self, job: &'h Job, record: &Record) {
        let uid = &job.metadata.uid;
        self.jobs.insert(uid, JobLife { latest: job, is_gone: record.is_deleted });
        let id = AttemptId { job: uid, index: None, number: job.status.attempts };
        if let Some(attempt) = self.attempts.get_mut(&id) {
            attempt.notice = attempt.notice.or(job.status.preempted_at);
        }
    }

    fn apply_pod(&mut self, pod: &'h Pod, record: &Record) {
        update(&mut self.pods, &pod.metadata.uid, pod, record);
        let Some(id) = AttemptId::of(pod).filter(|id| self.jobs.contains_key(id.job)) else {
            return;
        };
        let job = self.job(id);
        let attempt = self.attempts.entry(id).or_insert_with(|| Attempt {
            ticket: pod.ticket().expect("Berth's pods have tickets"),
            size: match &*job.spec.launch {
                "MPI" => job.status.allocation.len(),
                _ => job.spec.tasks as usize,
            },
            members: BTreeMap::new(),
            is_cut_off: false,
            notice: None,
        });
        attempt.is_cut_off |= record.is_new && !self.nodes.contains_key(&*pod.spec.node_name);
        let rank = pod.number("berth.dev/index").unwrap_or(0);
        let member = attempt.members.entry(rank).or_insert(Member {
            latest: pod,
            stopped: None,
            succeeded: None,
        });
        member.latest = pod;
        if record.is_new {
            member.stopped = None;
        }
        if member.stopped.is_none() && (pod.has_ended() || record.is_deleted) {
            member.stopped = Some(self.now);
            let by_itself = pod.has_ended()
                && pod.metadata.deletion_timestamp.is_none()
                && pod.status.reason.is_empty();
            member.succeeded = by_itself.then(|| pod.status.phase == "Succeeded");
        }
        if attempt.members.values().any(|it| it.stopped.is_none()) {
            self.running.insert(id);
        } else {
            self.running.remove(&id);
        }
    }
}
