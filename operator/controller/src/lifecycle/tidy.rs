//! What becomes of pods that their job no longer needs.

use std::sync::Arc;

use super::Situation;
use crate::model::{
    Key,
    job::{Deletion, Job, LiveJob},
    member::Membership,
    pod::Pod,
};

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
}

impl Situation<'_> {
    pub(super) fn chores(
        self,
        key: &Key,
        job: Option<&Arc<Job>>,
    ) -> impl Iterator<Item = (String, Chore)> {
        self.index.pods_of(key).filter_map(move |(pod, member)| {
            let chore = match job.map(|job| (job.live(), job.deletion)) {
                Some((Some(job), _)) => self.chore(job, pod, member),
                Some((None, None)) => None,
                Some((None, Some(Deletion::LeavingPods))) => release(member),
                Some((None, Some(Deletion::WithPods))) | None => abandoned(pod, member),
            };
            Some((pod.key.id.clone(), chore?))
        })
    }

    fn chore(
        self,
        job @ LiveJob { spec, status, .. }: LiveJob,
        pod: &Pod,
        member: &Membership,
    ) -> Option<Chore> {
        let is_latest = member.attempt == status.attempts;
        if !(is_latest && status.phase.is_active()) {
            // Keep the output of the last attempt, and of any pod whose program failed.
            let failed = member.exit().is_some_and(|exit| exit.code != 0);
            let is_wanted =
                (is_latest && status.phase.is_final()) || failed || !member.has_finalizer;
            let deletion = if pod.finished && is_wanted { None } else { delete(pod) };
            return deletion.or_else(|| release(member));
        }
        if status.retired_tasks.binary_search(&member.index).is_ok() {
            return release(member);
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
            (!member.halted).then_some(Chore::Halt)
        } else {
            Some(Chore::Delete)
        }
    }
}

/// The garbage collector would get to it too, but later, and the nodes are wanted now.
fn abandoned(pod: &Pod, member: &Membership) -> Option<Chore> {
    let deletion = delete(pod)
        .filter(|_| member.owned)
        .map(|_| Chore::DeleteVersion(pod.resource_version.clone()));
    deletion.or_else(|| release(member))
}

fn delete(pod: &Pod) -> Option<Chore> {
    pod.deleted_by.is_none().then_some(Chore::Delete)
}

fn release(member: &Membership) -> Option<Chore> {
    member.has_finalizer.then_some(Chore::Release)
}
