//! What becomes of pods that their job no longer needs.

use berth_crds::Reason;
use k8s_openapi::api::events::v1::Event;

use super::Situation;
use crate::model::{
    Key,
    job::{Deletion, Job, LiveJob},
    member::Membership,
    pod::{Pod, PodId},
};

/// A chain can have a thousand attempts, and preemptions have no limit.
const KEPT_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    /// Stop it, and keep its logs.
    Halt,
    Delete,
    /// Delete it if it still has this version. It may be about to be orphaned instead.
    DeleteVersion(String),
    /// Tell its agent the new deadline, in seconds since 1970.
    Retime(i64),
    /// Take the finalizer off.
    Release,
    /// Send a guest back to wait.
    Unseat,
    /// Patch a guest's status, and then publish any event.
    Tell(serde_json::Value, Option<Box<Event>>),
}

/// What has become of the job that some pods belong to.
#[derive(Clone, Copy)]
pub enum Owner<'a> {
    Live(LiveJob<'a>),
    Unreadable,
    /// An index that its array only counts by now.
    Ended {
        reason: Reason,
    },
    Gone {
        keeps_pods: bool,
    },
}

impl<'a> Situation<'a> {
    pub fn owner(self, key: &Key) -> Owner<'a> {
        let (own, in_array) = (self.index.jobs.get(key), key.in_array());
        let Some(job) = own.or_else(|| self.index.jobs.get(&in_array.as_ref()?.0)) else {
            return Owner::Gone { keeps_pods: false };
        };
        match (Job::live(job), job.deletion, in_array.filter(|_| own.is_none())) {
            (Some(job), _, None) => Owner::Live(job),
            (Some(array), _, Some((_, index))) => Owner::Ended {
                reason: match &array.status.array {
                    Some(it) if it.succeeded_set.contains(index) => Reason::Completed,
                    Some(it) if it.failed_set.contains(index) => Reason::Error,
                    _ => Reason::Cancelled,
                },
            },
            (None, None, _) => Owner::Unreadable,
            (None, Some(deletion), _) => {
                Owner::Gone { keeps_pods: deletion == Deletion::LeavingPods }
            }
        }
    }

    pub(super) fn chores(self, key: &Key) -> impl Iterator<Item = (PodId, Chore)> {
        let owner = self.owner(key);
        self.index.pods_of(key).filter_map(move |(pod, member)| {
            let chore = match owner {
                _ if member.seat().is_some() => self.release(member),
                Owner::Live(job) => self.chore(job, pod, member),
                Owner::Unreadable => self.release(member),
                Owner::Ended { .. } => delete(pod)
                    .filter(|_| self.is_pruned || !pod.finished)
                    .or_else(|| self.release(member)),
                Owner::Gone { keeps_pods } if keeps_pods || !member.owned => {
                    stop_orphan(pod, member).or_else(|| self.release(member))
                }
                Owner::Gone { .. } => abandon(pod).or_else(|| self.release(member)),
            };
            Some((pod.id(), chore?))
        })
    }

    fn release(self, member: &Membership) -> Option<Chore> {
        (member.has_finalizer && self.is_paid(member)).then_some(Chore::Release)
    }

    fn chore(
        self,
        job @ LiveJob { spec, status, .. }: LiveJob,
        pod: &Pod,
        member: &Membership,
    ) -> Option<Chore> {
        let is_latest = member.attempt == status.attempts;
        if !(is_latest && status.phase.is_active()) {
            // Keep the output of the last attempt, and of any recent pod whose program failed.
            let failed = member.exit().is_some_and(|exit| exit.code != 0);
            let is_wanted =
                (is_latest && status.phase.is_final()) || failed || !member.has_finalizer;
            let is_recent = status.attempts.saturating_sub(member.attempt) < KEPT_ATTEMPTS;
            let deletion = if pod.finished && is_wanted && is_recent { None } else { delete(pod) };
            return deletion.or_else(|| self.release(member));
        }
        if status.retired_tasks.binary_search(&member.index).is_ok() {
            return member.has_finalizer.then_some(Chore::Release);
        }
        if pod.finished || pod.deleted_by.is_some() {
            return None;
        }
        if status.stopping_since.is_none() {
            let deadline = self.deadline_to_tell(job)?;
            return (member.deadline != Some(deadline)).then_some(Chore::Retime(deadline));
        }
        if member.started && !member.any_container_runs {
            // It is finishing by itself.
            None
        } else if member.started && (member.end.is_some() || self.sequel(spec, status).is_final()) {
            halt(member)
        } else {
            delete(pod)
        }
    }
}

/// The garbage collector would get to it too, but later, and the nodes are wanted now.
fn abandon(pod: &Pod) -> Option<Chore> {
    pod.deleted_by.is_none().then(|| Chore::DeleteVersion(pod.resource_version.clone()))
}

/// It keeps its log, but to run on would be a way around walltimes and charges.
fn stop_orphan(pod: &Pod, member: &Membership) -> Option<Chore> {
    match member.started {
        _ if pod.finished || pod.deleted_by.is_some() => None,
        true => halt(member),
        false => delete(pod),
    }
}

pub(super) fn halt(member: &Membership) -> Option<Chore> {
    (!member.halted).then_some(Chore::Halt)
}

fn delete(pod: &Pod) -> Option<Chore> {
    pod.deleted_by.is_none().then_some(Chore::Delete)
}
