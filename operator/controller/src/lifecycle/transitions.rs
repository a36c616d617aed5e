//! The changes that a job's status can go through.

use std::time::Duration;

use berth_crds::{HpcJobSpec, HpcJobStatus, Phase, Reason, Walltime, hpc_job::Charge};
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{Attempt, Ending, Situation, conditions, waiting};
use crate::{
    backoff::Backoff,
    gang::{self, Identity, host_list},
    model::{job::LiveJob, ticket::Ticket},
    schedule::{Start, count},
};

const REQUEUE: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(5) };

/// How far a walltime can be extended in a queue that has no maximum.
const MAX_EXTENSION: Duration = Duration::from_hours(30 * 24);

/// What an attempt's end is counted against.
#[derive(PartialEq)]
enum Budget {
    Retries,
    Disruptions,
}

fn budget(reason: Option<Reason>) -> Option<Budget> {
    match reason? {
        Reason::Error | Reason::OutOfMemory => Some(Budget::Retries),
        reason if reason.is_disruption() => Some(Budget::Disruptions),
        _ => None,
    }
}

/// A status holds whole seconds. Rounding up never cuts a walltime or a delay short.
fn rounded_up(time: Timestamp) -> Time {
    let seconds = time.as_second() + i64::from(time.subsec_nanosecond() > 0);
    Time(Timestamp::from_second(seconds).unwrap_or(time))
}

fn explained(status: &HpcJobStatus, ending: &Ending) -> HpcJobStatus {
    HpcJobStatus { reason: Some(ending.reason), message: ending.message.clone(), ..status.clone() }
}

/// The status of an attempt that goes on.
pub fn progress(attempt: &Attempt, mut status: HpcJobStatus) -> HpcJobStatus {
    if attempt.all_started() {
        status.phase = Phase::Running;
    }
    let obstacle = attempt.obstacle().filter(|_| status.phase == Phase::Starting);
    status.reason = obstacle.as_ref().map(|_| Reason::StartBlocked);
    status.message = obstacle.map_or_else(|| summary(&status), |(.., message)| message);
    if status.preempted_at.is_some() {
        status.message += " It is being preempted, and has until its deadline to save its work.";
    } else if let Some(refusal) = conditions::walltime_refusal(&status) {
        status.message = format!("{} {refusal}", status.message);
    }

    // Noting these lets their pods go, or a drain would wait for the job's slowest task.
    if status.phase == Phase::Running && !attempt.job.spec.is_mpi() {
        let deleted =
            attempt.present().filter(|(_, pod, _)| pod.finished && pod.deleted_by.is_some());
        let succeeded = deleted.filter(|(.., it)| it.exit().is_some_and(|exit| exit.code == 0));
        status.retired_tasks.extend(succeeded.map(|(member, ..)| member.index));
        status.retired_tasks.sort_unstable();
    }
    status
}

fn summary(status: &HpcJobStatus) -> String {
    let tasks = count(status.allocation.iter().map(|share| share.tasks as usize).sum(), "task");
    let hint =
        if status.phase == Phase::Starting { " If this lasts, see its pods' events." } else { "" };
    format!("{} {tasks} on {}.{hint}", status.phase, count(status.allocation.len(), "node"))
}

impl Situation<'_> {
    pub(super) fn start(
        self,
        job @ LiveJob { spec, status, .. }: LiveJob,
        start: &Start,
    ) -> HpcJobStatus {
        let attempts = status.attempts + 1;
        let after = |length| rounded_up(self.now + length);
        let longest = |walltime: Walltime| match start.route.max_walltime() {
            // With no agent, only its kubelets can stop it while the operator is away.
            _ if gang::runs_entrypoint(spec) => walltime.duration(),
            Some(max) => max.duration(),
            None => walltime.duration() + MAX_EXTENSION,
        };
        let mut routed_by: Vec<_> = start.route.names().map(String::from).collect();
        let core_seconds = status.charge.as_ref().map_or(0, |charge| charge.core_seconds);
        let mut status = HpcJobStatus {
            phase: Phase::Starting,
            queue: routed_by.pop(),
            routed_by,
            user: Some(start.user.clone()),
            charge: Some(Charge { core_seconds, ..start.charge.clone() }),
            reason: None,
            nodes: Some(host_list(&start.allocation)),
            allocation: start.allocation.clone(),
            placement: Some(start.placed.clone()),
            attempts,
            key_secret: spec.gathers().then(|| Identity::of(job).next_key_secret()),
            started_at: Some(Time(self.now)),
            walltime: start.walltime,
            deadline: start.walltime.map(Walltime::duration).map(after),
            max_deadline: start.walltime.map(longest).map(after),
            exit_code: None,
            ..waiting::over(&self.resumed(status))
        };
        conditions::forget_walltime_change(&mut status);
        status.message = summary(&status);
        status
    }

    pub(super) fn end_waiting(
        self,
        status: &HpcJobStatus,
        phase: Phase,
        ending: &Ending,
    ) -> HpcJobStatus {
        HpcJobStatus {
            phase,
            finished_at: Some(Time(self.now)),
            ..explained(&waiting::over(status), ending)
        }
    }

    /// Records why an attempt is over. Its phase changes once its pods have stopped.
    pub(super) fn stop(self, status: &HpcJobStatus, ending: &Ending) -> HpcJobStatus {
        let mut status = explained(status, ending);
        status.exit_code = ending.exit_code;
        status.stopping_since.get_or_insert(rounded_up(self.now));
        if let Some(node) = ending.node.as_ref().filter(|node| !status.avoided_nodes.contains(node))
        {
            status.avoided_nodes.push(node.clone());
        }
        status
    }

    /// The phase that follows an attempt that is stopping.
    pub(super) fn sequel(self, spec: &HpcJobSpec, status: &HpcJobStatus) -> Phase {
        match (status.reason, budget(status.reason)) {
            (Some(Reason::Completed), _) => Phase::Succeeded,
            (Some(Reason::Cancelled), _) => Phase::Cancelled,
            (
                Some(
                    Reason::Suspended
                    | Reason::Quota
                    | Reason::Interrupted
                    | Reason::Preempted
                    | Reason::Checkpoint,
                ),
                _,
            ) => Phase::Pending,
            (_, Some(Budget::Retries)) if status.failures < spec.retries => Phase::Pending,
            (_, Some(Budget::Disruptions))
                if status.disruptions < self.settings.max_disruptions =>
            {
                Phase::Pending
            }
            _ => Phase::Failed,
        }
    }

    fn requeue_delay(self, status: &HpcJobStatus) -> Duration {
        let ended = match budget(status.reason) {
            Some(_) => status.failures + status.disruptions,
            None if matches!(status.reason, Some(Reason::Preempted | Reason::Checkpoint)) => 1,
            None => status.attempts,
        };
        // A gang that idled its nodes leaves them to others for longer than that, and ever longer.
        let placed =
            status.started_at.as_ref().filter(|_| status.reason == Some(Reason::StartFailed));
        let idled = placed
            .and_then(|at| self.now.duration_since(at.0).try_into().ok())
            .unwrap_or(Duration::ZERO);
        REQUEUE.after(ended - 1).max(idled * ended)
    }

    /// Leaves an attempt whose pods have stopped, or will not be heard from.
    pub(super) fn close(self, attempt: &Attempt, mut status: HpcJobStatus) -> HpcJobStatus {
        status.phase = self.sequel(attempt.job.spec, &status);
        status.stopping_since = None;
        status.key_secret = None;
        status.preempted_at = None;
        status.retired_tasks.clear();
        if let Some((charge, ticket)) = status.charge.as_mut().zip(Ticket::of(attempt.job)) {
            let end = ticket.end(attempt.present().map(|(_, pod, _)| pod), self.now);
            charge.core_seconds = charge.core_seconds.saturating_add(ticket.core_seconds(end));
        }
        status.preemptions += u32::from(status.reason == Some(Reason::Preempted));
        if status.reason == Some(Reason::Checkpoint) {
            // Or a long chain would be the oldest job at every link.
            (status.requeues, status.resumed_at) = (status.requeues + 1, Some(Time(self.now)));
        }
        let budget = budget(status.reason);
        status.failures += u32::from(budget == Some(Budget::Retries));
        status.disruptions += u32::from(budget == Some(Budget::Disruptions));

        if status.phase == Phase::Pending {
            if status.reason != Some(Reason::Suspended) {
                status.message += " It will be tried again.";
                status.not_before = Some(rounded_up(self.now + self.requeue_delay(&status)));
                status.estimated_start.clone_from(&status.not_before);
            }
            return HpcJobStatus {
                nodes: None,
                allocation: Vec::new(),
                placement: None,
                walltime: None,
                deadline: None,
                max_deadline: None,
                ..status
            };
        }
        if budget == Some(Budget::Disruptions) {
            status.message +=
                &format!(" Gave up after {}.", count(status.disruptions as usize, "disruption"));
        } else if status.exit_code.is_none() {
            let codes = attempt.deciders().filter_map(|member| member?.exit_code);
            status.exit_code = codes.min_by_key(|&code| code == 0);
        }
        let run_time = attempt.run_time().filter(|_| status.phase == Phase::Succeeded);
        HpcJobStatus { finished_at: Some(Time(self.now)), run_time, ..status }
    }
}
