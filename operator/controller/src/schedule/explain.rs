//! Why a job waits, in words that its owner can act on.
//!
//! A message names no other job, which may be another tenant's, and no figure that changes with
//! every pass, which would cost a write for every waiting job.

use berth_crds::{Reason, Walltime};
use berth_scheduler::{ResourceId, Wait};
use itertools::Itertools;

use super::{Candidate, Eligibility, Room, Verdict};
use crate::model::{resource, rules::Rule};

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn missing_queue(queue: &str) -> Verdict {
    let message = format!("There is no Queue named {queue}: see `kubectl get queues.berth.dev`.");
    Verdict::Wait(Reason::QueueNotFound, message)
}

pub fn walltime_over_limit(queue: &str, max: Walltime) -> Verdict {
    let message = format!("Queue {queue} allows a walltime of {max} at most: lower spec.walltime.");
    Verdict::Wait(Reason::QueueLimit, message)
}

pub fn slow_admission() -> Verdict {
    Verdict::Wait(Reason::AdmissionPending, "Waiting for the API server to check its pods.".into())
}

pub(super) fn wait(
    wait: &Wait,
    candidate: &Candidate,
    eligibility: &Eligibility,
    room: &Room,
) -> Verdict {
    let suitable = count(eligibility.suitable.count_ones(..), "suitable node");
    let (reason, message) = match wait {
        Wait::TooFewNodes { needed } => {
            let problem = format!(
                "it needs {}, and the cluster has {suitable}",
                count(*needed as usize, "node")
            );
            (Reason::Unschedulable, never(&problem, eligibility))
        }
        Wait::TooLarge { short } => {
            let (tasks, each) = (candidate.job.spec.tasks, &candidate.profile.demand);
            let amounts =
                short.iter().map(|&id| resource::describe(id, each.of(1).get(id))).join(" and ");
            let problem = format!(
                "even when empty, its {suitable} cannot hold {} of {amounts}",
                count(tasks as usize, "task")
            );
            let together = if candidate.profile.on_one_node {
                " on one node, as its ReadWriteOnce volume requires"
            } else {
                ""
            };
            (Reason::Unschedulable, never(&(problem + together), eligibility))
        }
        Wait::NodesDown => (
            Reason::NodesUnavailable,
            "It fits only if nodes that are cordoned, not ready or under pressure return.".into(),
        ),
        &Wait::Quota { quota, resource, needed } => {
            let (quota, amounts) = &room.quotas[quota.0];
            let limit = amounts
                .limits
                .iter()
                .filter(|(id, _)| *id == resource)
                .map(|&(_, limit)| limit)
                .min()
                .unwrap_or(0);
            let (name, needs, allows) = (
                &quota.name,
                resource::describe(resource, needed),
                resource::describe(resource, limit),
            );
            let message = match needed > limit {
                true => format!(
                    "It cannot run: it needs {needs}, and ResourceQuota {name} allows {allows} in all."
                ),
                false => format!("Waiting for ResourceQuota {name} to have {needs} to spare."),
            };
            (Reason::Quota, message)
        }
        Wait::Squatters { short } => (
            Reason::Resources,
            format!(
                "Waiting for {} on its {suitable}, held by pods that have no deadline or are stuck.",
                names(short)
            ),
        ),
        Wait::Busy { short } => {
            (Reason::Resources, format!("Waiting for {} on its {suitable}.", names(short)))
        }
        Wait::Shielded => (
            Reason::Priority,
            "It fits now, but would delay an earlier job. A shorter walltime may let it go first."
                .into(),
        ),
    };
    Verdict::Wait(reason, message)
}

fn names(resources: &[ResourceId]) -> String {
    resources.iter().map(|&id| resource::name(id)).sorted().join(" and ")
}

fn never(problem: &str, eligibility: &Eligibility) -> String {
    let mut message = format!("It cannot run on this cluster: {problem}.");
    if !eligibility.ruled_out.is_empty() {
        let causes = eligibility
            .ruled_out
            .iter()
            .map(|(&rule, &nodes)| format!("{} by {}", count(nodes, "node"), name(rule)));
        message += &format!(" Ruled out: {}.", causes.format(", "));
    }
    message.extend(
        eligibility
            .missing_classes
            .iter()
            .map(|class| format!(" There is no NodeClass named {class}.")),
    );
    message
}

fn name(rule: Rule) -> &'static str {
    match rule {
        Rule::QueueClasses => "the queue's nodeClasses",
        Rule::JobClasses => "placement.nodeClasses",
        Rule::NodeSelector => "nodeSelector",
        Rule::NodeAffinity => "node affinity",
        Rule::Volume => "a volume's node affinity",
        Rule::Taint => "taints",
    }
}
