//! A job's latest attempt: the pods that it should have, beside those that it has.

use berth_crds::Delay;
use k8s_openapi::jiff::Timestamp;

use crate::{
    gang::{self, Identity, Member},
    index::Index,
    model::{job::LiveJob, member::Membership, pod::Pod},
};

pub struct Attempt<'a> {
    pub job: LiveJob<'a>,
    /// In gang order, without the tasks that have retired.
    slots: Vec<(Member<'a>, Option<(&'a Pod, &'a Membership)>)>,
}

impl<'a> Attempt<'a> {
    pub fn new(job: LiveJob<'a>, index: &'a Index) -> Self {
        let identity = Identity::of(job);
        let members = gang::members(job.spec, &job.status.allocation).into_iter();
        let current =
            members.filter(|member| job.status.retired_tasks.binary_search(&member.index).is_err());
        let slots = current.map(|member| {
            let pod = index.pod_of(&job.job.key, &identity.pod_name(member.index));
            (
                member,
                pod.filter(|(_, it)| (it.attempt, it.index) == (job.status.attempts, member.index)),
            )
        });
        Self { job, slots: slots.collect() }
    }

    pub fn present(&self) -> impl Iterator<Item = (&Member<'a>, &'a Pod, &'a Membership)> {
        self.slots.iter().filter_map(|(member, pod)| pod.map(|(pod, it)| (member, pod, it)))
    }

    pub fn missing(&self) -> impl Iterator<Item = &Member<'a>> {
        self.slots.iter().filter(|(_, pod)| pod.is_none()).map(|(member, _)| member)
    }

    pub fn unfinished(&self) -> impl Iterator<Item = (&Member<'a>, &'a Pod)> {
        self.present().filter(|(_, pod, _)| !pod.finished).map(|(member, pod, _)| (member, pod))
    }

    pub fn all_started(&self) -> bool {
        self.slots.iter().all(|(_, pod)| pod.is_some_and(|(_, it)| it.started))
    }

    /// The first pod that its kubelet cannot start, since when, and a sentence on why.
    pub fn obstacle(&self) -> Option<(&Member<'a>, Timestamp, String)> {
        self.present().find_map(|(member, pod, it)| {
            let obstacle = it.obstacle.as_ref()?;
            Some((member, obstacle.since, about(member, pod, &obstacle.what)))
        })
    }

    /// The longest that a deciding pod ran, by its own node's clock. Berth may hear of an exit late.
    pub fn run_time(&self) -> Option<Delay> {
        let seconds = self.deciders().filter_map(|member| {
            let exit = member?.exit()?;
            exit.at?.duration_since(exit.started?).as_secs().try_into().ok()
        });
        seconds.max().map(Delay::from_seconds)
    }

    /// The pods whose exit decides the job's, or `None` for one that is missing. Those of an MPI
    /// job's other nodes only serve the first.
    pub fn deciders(&self) -> impl Iterator<Item = Option<&'a Membership>> {
        let count = if self.job.spec.is_mpi() { 1 } else { self.slots.len() };
        self.slots.iter().take(count).map(|(_, pod)| pod.map(|(_, it)| it))
    }
}

/// A sentence about one pod.
pub fn about(member: &Member, pod: &Pod, what_happened: &str) -> String {
    format!("Pod {} on node {} {what_happened}.", pod.key.id, member.node)
}
