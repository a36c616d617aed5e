//! When an attempt is ready to be charged.

use std::cell::LazyCell;

use berth_crds::Reason;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::{STOP_MARGIN, Situation, tidy::Owner};
use crate::{
    books::{AttemptKey, Bill},
    model::{Key, member::Membership, pod::Pod},
    schedule::Verdict,
};

impl Situation<'_> {
    /// The attempts of a job that are over, and that the books have yet to hear of.
    pub fn bills(self, key: &Key) -> Vec<(AttemptKey, Bill)> {
        let owner = self.owner(key);
        let are_all_gone = LazyCell::new(|| {
            self.index.pods_of(key).all(|(pod, _)| pod.finished && pod.deleted_by.is_some())
        });
        let may_be_over = |pod: &Pod, it: &Membership| match owner {
            _ if it.seat().is_some() => {
                pod.finished || gone_by(pod).is_some_and(|at| at <= self.now)
            }
            Owner::Live(job) => it.attempt != job.status.attempts || !job.status.phase.is_active(),
            // Its namespace could not be deleted otherwise.
            Owner::Unreadable => *are_all_gone,
            Owner::Ended { .. } | Owner::Gone { .. } => true,
        };
        let held =
            self.index.pods_of(key).filter(|(pod, it)| it.has_finalizer && may_be_over(pod, it));
        let numbers = held.map(|(_, it)| it.attempt).unique();
        let due = numbers.map(|number| (key.clone(), number)).filter(|it| !self.books.knows(it));
        let pods =
            LazyCell::new(|| self.index.pods_of(key).into_group_map_by(|(_, it)| it.attempt));
        let bill = |attempt: AttemptKey| {
            Some((attempt.clone(), self.bill(&attempt.1, &pods[&attempt.1], owner)?))
        };
        due.filter_map(bill).collect()
    }

    fn bill(self, number: &u32, pods: &[(&Pod, &Membership)], owner: Owner) -> Option<Bill> {
        let pods = || pods.iter().copied();
        let ticket = &pods().next()?.1.ticket;
        let is_awaited =
            |(pod, _): (&Pod, _)| !pod.finished && gone_by(pod).is_none_or(|at| self.now < at);
        let outcome = match owner {
            _ if let Some((pod, member)) = pods().find(|(_, it)| it.seat().is_some()) => {
                self.outcome_of_guest(pod, member)
            }
            _ if let Some((_, reason)) = self.memory.outcome.filter(|it| it.0 == *number) => {
                reason.to_string()
            }
            Owner::Live(job) => {
                let reason = job.status.reason.filter(|_| job.status.attempts == *number);
                reason.map_or("Requeued".into(), |reason| reason.to_string())
            }
            Owner::Ended { reason } => Reason::to_string(&reason),
            Owner::Gone { .. } if pods().any(is_awaited) => return None,
            Owner::Gone { .. } | Owner::Unreadable => "Deleted".into(),
        };
        Some(Bill {
            ticket: ticket.clone(),
            end: ticket.end(pods().map(|(pod, _)| pod), self.now),
            outcome,
            exit_code: pods().filter_map(|(_, it)| it.exit_code).min_by_key(|&code| code == 0),
            nodes: pods().filter_map(|(pod, _)| pod.node.clone()).unique().collect(),
        })
    }

    fn outcome_of_guest(self, pod: &Pod, member: &Membership) -> String {
        let reason = match &self.memory.verdict {
            Some(Verdict::Preempt(_)) if member.halted => Reason::Preempted,
            _ if member.halted => Reason::Walltime,
            _ if pod.guest.as_ref().is_some_and(|it| it.has_succeeded) => Reason::Completed,
            _ if pod.deleted_by.is_some() => return "Deleted".into(),
            _ => Reason::Error,
        };
        reason.to_string()
    }

    /// When Berth next stops waiting for a pod of a job that is gone.
    pub(super) fn last_call(self, key: &Key) -> Option<Timestamp> {
        let stopping =
            self.index.pods_of(key).filter(|(pod, it)| it.has_finalizer && !pod.finished);
        stopping.filter_map(|(pod, _)| gone_by(pod)).filter(|&at| self.now < at).min()
    }

    pub(super) fn is_paid(self, member: &Membership) -> bool {
        self.books.is_settled(&(member.job.clone(), member.attempt))
    }
}

fn gone_by(pod: &Pod) -> Option<Timestamp> {
    pod.deleted_by.map(|at| at.checked_add(STOP_MARGIN).unwrap_or(at))
}
