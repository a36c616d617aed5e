//! Whether an attempt is over, and why.

use std::time::Duration;

use berth_crds::{Phase, Reason, hpc_job::MAIN_CONTAINER};
use k8s_openapi::jiff::Timestamp;

use super::{Attempt, Situation, attempt::about};
use crate::{
    gang::Member,
    model::{
        end::{End, Exit},
        job::LiveJob,
        member::Membership,
    },
};

/// How long a gang keeps its nodes while a kubelet reports that it cannot start a container.
const OBSTACLE_TIMEOUT: Duration = Duration::from_mins(2);

/// How long the pods of a job that has succeeded get to finish by themselves.
const LINGER: Duration = Duration::from_secs(10);

pub enum Judgement {
    Over(Ending),
    /// It goes on, and must be judged again at this time at the latest.
    Open(Option<Timestamp>),
}

#[derive(Clone, Debug)]
pub struct Ending {
    pub reason: Reason,
    pub message: String,
    pub exit_code: Option<i32>,
    /// The node to blame.
    pub node: Option<String>,
}

impl Ending {
    pub fn new(reason: Reason, message: impl Into<String>) -> Self {
        Self { reason, message: message.into(), exit_code: None, node: None }
    }

    fn completed() -> Self {
        Self { exit_code: Some(0), ..Self::new(Reason::Completed, "The job succeeded.") }
    }

    pub fn cancelled() -> Self {
        Self::new(Reason::Cancelled, "Cancelled by spec.cancel.")
    }

    pub fn suspended() -> Self {
        Self::new(Reason::Suspended, "Suspended: set spec.suspend to false to queue it again.")
    }

    pub fn interrupted() -> Self {
        Self::new(Reason::Interrupted, "The operator was interrupted while starting it.")
    }

    pub fn invalid(servers_words: &str) -> Self {
        Self::new(
            Reason::Invalid,
            format!("The API server finds its pods invalid: {servers_words}"),
        )
    }

    #[must_use]
    pub fn blaming(self, node: &str) -> Self {
        Self { node: Some(node.into()), ..self }
    }
}

impl Situation<'_> {
    pub(super) fn judge(self, attempt: &Attempt) -> Judgement {
        let spec = attempt.job.spec;
        if let Some(judgement) = self.success(attempt) {
            return judgement;
        }
        if let Some(judgement) = self.preempted(attempt).filter(|_| !spec.cancel && !spec.suspend) {
            return judgement;
        }
        // A disruption comes before a failure, as it makes the rest of a gang fail.
        let ending = spec
            .cancel
            .then(Ending::cancelled)
            .or_else(|| self.memory.refusal.clone())
            .or_else(|| disruption(attempt))
            .or_else(|| self.lost_pod(attempt))
            .or_else(|| {
                attempt
                    .missing()
                    .next()
                    .filter(|_| self.route(attempt.job).is_none())
                    .map(|_| Ending::interrupted())
            })
            .or_else(|| {
                self.failure(attempt).map(|failure| self.node_down(attempt).unwrap_or(failure))
            })
            .or_else(|| spec.suspend.then(Ending::suspended))
            .or_else(|| self.suspect_node(attempt.job));
        if let Some(ending) = ending {
            let mut codes = spec.requeue_on.iter().flat_map(|it| &it.exit_codes);
            let has_saved = codes.any(|&code| Some(code) == ending.exit_code);
            let saving = self.saving_until(attempt).filter(|_| has_saved);
            return saving.map_or(Judgement::Over(ending), |until| Judgement::Open(Some(until)));
        }

        let timeouts =
            [self.walltime(attempt), self.node_timeout(attempt), self.start_timeout(attempt)];
        match timeouts.into_iter().flatten().min_by_key(|(at, _)| *at) {
            Some((at, ending)) if at <= self.now => Judgement::Over(ending),
            first => Judgement::Open(first.map(|(at, _)| at)),
        }
    }

    /// A better reason for an attempt that is already stopping.
    pub(super) fn reconsider(self, attempt: &Attempt) -> Option<Ending> {
        let job = attempt.job;
        if job.spec.cancel && self.sequel(job.spec, job.status) == Phase::Pending {
            return Some(Ending::cancelled());
        }
        // Berth may have given up on a program whose success it had yet to hear of.
        if !matches!(job.status.reason, Some(Reason::Completed | Reason::Cancelled))
            && attempt.deciders().all(|it| it.is_some_and(|it| it.ended_unasked))
            && self.last_success(attempt).is_some()
        {
            return Some(Ending::completed());
        }
        // A gang's programs notice a lost member sooner than Kubernetes reports the cause.
        if job.status.reason != Some(Reason::Error) {
            return None;
        }
        let out_of_memory =
            || Some(Ending { exit_code: job.status.exit_code, ..out_of_memory(attempt)? });
        disruption(attempt).or_else(|| self.node_down(attempt)).or_else(out_of_memory)
    }

    /// Whether nothing more is to be expected from a node.
    pub(super) fn is_lost(self, node: &str) -> bool {
        self.unready_since(node).is_some_and(|since| since + self.settings.node_timeout <= self.now)
    }

    /// A node that has been deleted has been unready for ever.
    fn unready_since(self, node: &str) -> Option<Timestamp> {
        self.index.nodes.named(node).map_or(Some(Timestamp::UNIX_EPOCH), |node| node.unready_since)
    }

    /// An exit that neither the walltime nor a preemption brought about.
    fn timely_exit<'m>(self, attempt: &Attempt, member: &'m Membership) -> Option<&'m Exit> {
        let notice = attempt.job.status.preempted_at.as_ref().map(|at| at.0);
        let passed = notice.or(attempt.job.deadline().filter(|&it| it <= self.now));
        member
            .exit()
            .filter(|exit| passed.is_none_or(|deadline| exit.at.is_some_and(|at| at < deadline)))
    }

    /// When the last of the deciding pods exited, if all did so in time and with 0.
    fn last_success(self, attempt: &Attempt) -> Option<Timestamp> {
        let mut last_exit = Timestamp::UNIX_EPOCH;
        for member in attempt.deciders() {
            let exit = self.timely_exit(attempt, member?).filter(|exit| exit.code == 0)?;
            last_exit = last_exit.max(exit.at.unwrap_or(last_exit));
        }
        Some(last_exit)
    }

    fn success(self, attempt: &Attempt) -> Option<Judgement> {
        let last_exit = self.last_success(attempt)?;
        let patience = Some(last_exit).filter(|&at| at < self.now + LINGER).map(|at| at + LINGER);
        Some(match patience {
            Some(until) if self.now < until && attempt.unfinished().next().is_some() => {
                Judgement::Open(patience)
            }
            _ => Judgement::Over(Ending::completed()),
        })
    }

    fn failure(self, attempt: &Attempt) -> Option<Ending> {
        let exits = attempt
            .present()
            .filter_map(|(member, pod, it)| Some((member, pod, self.timely_exit(attempt, it)?)));
        let failures = exits.filter(|(.., exit)| exit.code != 0);
        let (member, pod, exit) = failures.min_by_key(|(.., exit)| exit.at)?;
        let mut what = format!("exited with code {}", exit.code);
        if exit.container != MAIN_CONTAINER {
            what = format!("could not start, as its container {} {what}", exit.container);
        }
        what.extend(exit.detail.iter().map(|detail| format!(" ({detail})")));
        let LiveJob { spec, status, .. } = attempt.job;
        let reason = match spec.requeue_on.as_ref().filter(|it| it.exit_codes.contains(&exit.code))
        {
            Some(chain) if status.requeues < chain.max() => Reason::Checkpoint,
            Some(_) => {
                what += ", and requeueOn.max has been reached";
                Reason::Error
            }
            None => Reason::Error,
        };
        let ending = out_of_memory(attempt)
            .unwrap_or_else(|| Ending::new(reason, about(member, pod, &what)));
        Some(Ending { exit_code: Some(exit.code), ..ending })
    }

    /// The first task to have saved its work must not cut the others short.
    fn saving_until(self, attempt: &Attempt) -> Option<Timestamp> {
        let notice = Duration::from_secs(attempt.job.spec.signal?.seconds_before().into());
        attempt.deciders().flatten().find(|it| it.end.is_none())?;
        let first = attempt.deciders().filter_map(|it| it?.exit()?.at).min()?;
        let until = first.checked_add(notice).ok().into_iter().chain(attempt.job.deadline()).min();
        until.filter(|&until| self.now < until && !attempt.job.spec.suspend)
    }

    fn lost_pod(self, attempt: &Attempt) -> Option<Ending> {
        let status = attempt.job.status;
        let existed = |member: &&Member| {
            status.phase == Phase::Running
                || self.memory.seen.contains(&(status.attempts, member.index))
        };
        let deleted = attempt.present().find(|(.., it)| it.end == Some(End::Deleted));
        let member =
            deleted.map(|(member, ..)| member).or_else(|| attempt.missing().find(existed))?;
        Some(Ending::new(
            Reason::PodLost,
            format!("Its pod {} on node {} was deleted.", member.index, member.node),
        ))
    }

    /// The node that has been unready longest, of those where the attempt still has work.
    fn unready_node<'a>(self, attempt: &Attempt<'a>) -> Option<(Timestamp, Ending)> {
        let working =
            attempt.present().filter(|(.., it)| it.end.is_none()).map(|(member, ..)| member);
        let unready = working
            .chain(attempt.missing())
            .filter_map(|member| Some((self.unready_since(member.node)?, member.node)));
        let (since, node) = unready.min()?;
        Some((
            since,
            Ending::new(Reason::NodeLost, format!("Node {node} is gone or not ready."))
                .blaming(node),
        ))
    }

    fn node_down(self, attempt: &Attempt) -> Option<Ending> {
        self.unready_node(attempt).map(|(_, ending)| ending)
    }

    /// Running work rides out a kubelet's restart. A gang that has not started has nothing to lose.
    fn node_timeout(self, attempt: &Attempt) -> Option<(Timestamp, Ending)> {
        let (since, ending) = self.unready_node(attempt)?;
        let is_running = attempt.job.status.phase == Phase::Running || attempt.all_started();
        Some((if is_running { since + self.settings.node_timeout } else { since }, ending))
    }

    fn walltime(self, attempt: &Attempt) -> Option<(Timestamp, Ending)> {
        let deadline = attempt.job.deadline()?;
        let expired = attempt.present().any(|(.., it)| it.end == Some(End::Expired));

        let ending = if attempt.job.status.phase == Phase::Running
            || attempt.present().any(|(.., it)| it.started)
        {
            self.overtime(attempt.job)
        } else {
            let obstacle = attempt.obstacle().map(|(.., message)| message);
            Ending::new(
                Reason::StartFailed,
                obstacle.unwrap_or("Its walltime passed before any pod started.".into()),
            )
        };
        Some((if expired { self.now } else { deadline }, ending))
    }

    fn start_timeout(self, attempt: &Attempt) -> Option<(Timestamp, Ending)> {
        let status = attempt.job.status;
        if status.phase != Phase::Starting || attempt.all_started() {
            return None;
        }
        let (placed, timeout) = (status.started_at.as_ref()?.0, self.settings.start_timeout);
        let failed = |message| Ending::new(Reason::StartFailed, message);
        Some(if let Some((member, since, message)) = attempt.obstacle() {
            ((placed + timeout).min(since + OBSTACLE_TIMEOUT), failed(message).blaming(member.node))
        } else if let Some((member, pod, _)) = attempt.present().find(|(.., it)| !it.started) {
            let message = about(member, pod, "did not start in time: see that pod's events");
            (placed + timeout, failed(message).blaming(member.node))
        } else {
            (placed + timeout, failed("The API server did not create its pods in time.".into()))
        })
    }
}

fn disruption(attempt: &Attempt) -> Option<Ending> {
    attempt.present().find_map(|(member, pod, it)| match &it.end {
        Some(End::Disrupted(reason, what)) => {
            Some(Ending::new(*reason, about(member, pod, what)).blaming(member.node))
        }
        _ => None,
    })
}

fn out_of_memory(attempt: &Attempt) -> Option<Ending> {
    let (member, pod, _) = attempt.present().find(|(.., it)| it.out_of_memory)?;
    Some(Ending::new(
        Reason::OutOfMemory,
        about(member, pod, "ran out of memory: raise spec.resources.memory"),
    ))
}
