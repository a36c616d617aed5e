//! Why a job waits, in words that its owner can act on.
//!
//! A message names no other job, which may be another tenant's, and no figure that changes with
//! every pass, which would cost a write for every waiting job.

use std::fmt;

use berth_crds::Reason;
use berth_scheduler::{
    Breach, NodeSet, QuotaId, ReservationId, ResourceId, Shape, Snapshot, Suspects, Wait,
};
use itertools::Itertools;

use super::{Candidate, NodeTable, Reserved, Waiting, neighbourhood::Fits};
use crate::{
    model::{resource, rules::Rule},
    policy::Cap,
};

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

#[derive(Clone, Copy)]
pub enum QuotaName<'a> {
    Spill(&'a str),
    Namespace(&'a str),
    Cap(Cap<'a>),
}

impl fmt::Display for QuotaName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Spill(name) => write!(f, "NodeClass {name}"),
            Self::Namespace(name) => write!(f, "ResourceQuota {name}"),
            Self::Cap(Cap::Queue(name)) => write!(f, "the quota of Queue {name}"),
            Self::Cap(Cap::PerUser { queue, .. }) => write!(f, "its user's cap in Queue {queue}"),
            Self::Cap(Cap::Account(name)) => write!(f, "the cap of Account {name}"),
            Self::Cap(Cap::Budget(name)) => write!(f, "the budget of Account {name}"),
            Self::Cap(Cap::License(name)) => write!(f, "License {name}"),
        }
    }
}

/// The names behind a snapshot's numbers.
pub struct Words<'a> {
    pub snapshot: &'a Snapshot,
    pub table: &'a NodeTable,
    pub quotas: &'a [QuotaName<'a>],
    pub reserved: &'a Reserved<'a>,
    pub fits: &'a Fits<'a>,
    pub suspects: &'a Suspects<String>,
}

impl Words<'_> {
    pub fn wait(&self, wait: &Wait, job: usize, candidate: &Candidate) -> Waiting {
        let shape = self.snapshot.shape_of(job);
        let suitable = count(shape.suitable.count_ones(..), "suitable node");
        let up = shape
            .suitable
            .ones()
            .map(|node| &self.snapshot.nodes[node])
            .filter(|node| node.up)
            .collect_vec();
        let usable =
            up.iter().filter(|node| shape.demand.tasks_in(|id| node.capacity.get(id)) > 0).count();
        let waiting_for = |short: &[ResourceId]| {
            format!(
                "Waiting for {} on its {}",
                names(short, candidate),
                count(usable, "suitable node")
            )
        };
        let never = |problem| format!("It cannot run on this cluster: {problem}.");

        let (reason, can_run, mut message) = match *wait {
            Wait::TooFewNodes { .. } | Wait::TooLarge { .. } | Wait::TooConfined | Wait::Scattered
                if self.fits.contains_key(&candidate.kind()) =>
            {
                let message = "Waiting for nodes on which its pod affinity and spread constraints hold.";
                (Reason::Resources, true, message.into())
            }
            Wait::TooFewNodes { needed } => {
                let needed = count(needed as usize, "node");
                (Reason::Unschedulable, false, never(format!("it needs {needed}, and the cluster has {suitable}")))
            }
            Wait::TooLarge { ref short } => {
                let problem = format!("even when empty, its {suitable} cannot hold {}", size(short, candidate));
                (Reason::Unschedulable, false, never(problem))
            }
            Wait::TooConfined => {
                let problem = format!("even when empty, its {suitable} cannot hold it {}", self.terms(shape, candidate));
                (Reason::Unschedulable, false, never(problem))
            }
            Wait::Relaxing => {
                let message = format!("Waiting for its topology to relax, as its nodes cannot hold it {}.", self.terms(shape, candidate));
                (Reason::Resources, true, message)
            }
            Wait::Scattered => {
                let message = format!("There is room for it, but not {}.", self.terms(shape, candidate));
                (Reason::Resources, true, message)
            }
            Wait::Spill(quota) => {
                let message = format!(
                    "Waiting for the nodes of its first choice. {} has room, but jobs that spill there would pass its spill.maxShare.",
                    self.quotas[quota.0]
                );
                (Reason::Resources, true, message)
            }
            Wait::NodesDown => (
                Reason::NodesUnavailable,
                false,
                "It fits only if nodes that are cordoned, not ready or under pressure return.".into(),
            ),
            Wait::Quota { quota, resource, needed } => return self.quota(quota, resource, needed),
            Wait::NoWindow(id) => (Reason::Reservation, false, self.no_window(id, shape, candidate)),
            Wait::Reserved(id) => (Reason::Reservation, true, self.reserved(id, shape)),
            Wait::Squatters { ref short } => {
                let message = waiting_for(short) + ", held by pods that have no deadline or are stuck.";
                (Reason::Resources, true, message)
            }
            Wait::Busy { ref short } => (Reason::Resources, true, waiting_for(short) + "."),
            Wait::Yields => (
                Reason::Priority,
                true,
                "It fits now, but would delay a job ahead of it. A shorter walltime may let it go first.".into(),
            ),
        };
        let topology = candidate.job.spec.placement().topology.as_ref();
        let relaxation = topology
            .and_then(|it| it.relax_after)
            .filter(|_| can_run && shape.terms.relaxes.is_some());
        message.extend(
            relaxation
                .map(|it| format!(" Its topology widens by a level for each {it} that it waits.")),
        );
        message += &self.ruled_out(shape, up.len(), usable, candidate);
        Waiting { can_run, ..Waiting::new(reason, message) }
    }

    pub(super) fn suspects(&self, candidate: &Candidate) -> NodeSet {
        self.suspects.of(candidate.vetted.user)
    }

    /// What a gang's nodes must have in common, in words that follow "hold it".
    fn terms(&self, shape: &Shape, candidate: &Candidate) -> String {
        let field = match candidate.job.spec.placement().compact {
            _ if shape.terms.max_nodes == candidate.route.max_nodes() => {
                "the queue's perJob.maxNodes"
            }
            _ if shape.terms.max_nodes == candidate.affordable_nodes() => "the queue's perJob.max",
            true => "placement.compact",
            false => "placement.maxNodes",
        };
        let nodes = shape
            .terms
            .max_nodes
            .map(|most| format!("on {} ({field})", count(most as usize, "node")));
        let within = shape
            .terms
            .within
            .map(|it| format!("within one {} (placement.topology)", self.table.fleet.levels[it.0]));
        let class = (!shape.terms.pools.is_empty())
            .then(|| "in one NodeClass (an MPI job spans several only if placement.nodeClasses lists them)".into());
        [nodes, within, class].into_iter().flatten().join(" and ")
    }

    /// A clause that follows "as".
    pub fn breach(&self, breach: &Breach) -> String {
        match *breach {
            Breach::Late => "work ahead of it ran late".into(),
            Breach::NodeLost => "one of its nodes is down, is gone or no longer suits it, by its speed, labels or NodeClass".into(),
            Breach::NodeTaken(node) => {
                format!(
                    "node {} is held by a stuck pod or another scheduler's",
                    self.table.name(node)
                )
            }
            Breach::Reserved(id) => {
                format!("Reservation {} was made or changed", self.reserved[id].name())
            }
            Breach::Quota => "a quota, cap or licence had no room then".into(),
        }
    }

    fn quota(&self, quota: QuotaId, resource: ResourceId, needed: u64) -> Waiting {
        let limits = self.snapshot.quotas[quota.0].limits.iter().filter(|(id, _)| *id == resource);
        let limit = limits.map(|&(_, limit)| limit).min().unwrap_or(0);
        let (name, can_run) = (self.quotas[quota.0], needed <= limit);
        let describe = |amount| match name {
            QuotaName::Cap(Cap::License(_)) => u64::to_string(&amount),
            QuotaName::Cap(Cap::Budget(_)) => format!("{:.2} core-hours", amount as f64 / 3600.0),
            _ if resource == resource::jobs() => count(amount as usize, "running job"),
            _ => resource::describe(resource, amount),
        };
        let [needs, allows] = [needed, limit].map(describe);
        let message = match can_run {
            true => format!("Waiting for {name}, of {allows} in all, to have {needs} to spare."),
            false => format!("It cannot run: it needs {needs}, and {name} allows {allows} in all."),
        };
        let reason = match name {
            QuotaName::Cap(Cap::License(_)) => Reason::Licenses,
            QuotaName::Cap(Cap::Budget(_)) => Reason::Budget,
            _ => Reason::Quota,
        };
        Waiting { can_run, ..Waiting::new(reason, message) }
    }

    fn no_window(&self, id: ReservationId, shape: &Shape, candidate: &Candidate) -> String {
        let place =
            if shape.reservation == Some(id) { "within a window" } else { "between the windows" };
        let (subject, fix) = match candidate.walltime {
            Some(_) => ("its walltime and grace period do", "a shorter spec.walltime"),
            None => ("a job with no walltime does", "spec.walltime"),
        };
        format!(
            "It cannot run: {subject} not fit {place} of Reservation {}. Set {fix}.",
            self.reserved[id].name()
        )
    }

    fn reserved(&self, id: ReservationId, shape: &Shape) -> String {
        let (name, window) = (self.reserved[id].name(), &self.reserved[id].windows[0]);
        if shape.reservation == Some(id) {
            return format!("Waiting for a window of Reservation {name} to open.");
        }
        let advice = " A job can use them first only if its walltime ends before the window.";
        let advice = if self.snapshot.now < window.start { advice } else { "" };
        format!("Waiting for nodes that Reservation {name} sets aside.{advice}")
    }

    /// How many nodes each rule was the first to rule out, and the names that lead nowhere.
    fn ruled_out(&self, shape: &Shape, up: usize, usable: usize, candidate: &Candidate) -> String {
        let eligibility = self.table.eligibility(candidate);
        let mut left = eligibility.suitable.clone();
        let mut keep_to = |nodes: Option<&NodeSet>| {
            let before = left.count_ones(..);
            nodes.into_iter().for_each(|nodes| left &= nodes);
            before - left.count_ones(..)
        };
        let located =
            shape.terms.within.map(|it| self.snapshot.topology.located(it) | &shape.suitable);
        let mut trusted = eligibility.suitable.clone();
        trusted.difference_with(&self.suspects(candidate));
        trusted.union_with(&shape.suitable);
        let by_rule = eligibility.ruled_out.iter().map(|(&rule, &nodes)| (nodes, name(rule)));
        let others = [
            (
                keep_to(shape.reservation.map(|id| &self.reserved[id].nodes)),
                "placement.reservation",
            ),
            (keep_to(located.as_ref()), "lacking a label for placement.topology"),
            (
                keep_to(self.fits.get(&candidate.kind()).map(|fit| &fit.nodes)),
                "its size, pod affinity or spread constraints",
            ),
            (keep_to(Some(&trusted)), "being suspected as slow"),
            (keep_to(Some(&shape.suitable)), "spill.maxWalltime"),
            (shape.suitable.count_ones(..) - up, "being cordoned or down"),
            (up - usable, "having too little for one task"),
        ];
        let causes = by_rule.chain(others).filter(|&(nodes, _)| nodes > 0);
        let causes =
            causes.map(|(nodes, rule)| format!("{} by {rule}", count(nodes, "node"))).join(", ");

        let mut text = if causes.is_empty() { causes } else { format!(" Ruled out: {causes}.") };
        text.extend(eligibility.misses.iter().map(|sentence| format!(" {sentence}")));
        text
    }
}

fn names(resources: &[ResourceId], candidate: &Candidate) -> String {
    let name = |&id: &ResourceId| match candidate.job.spec.placement().exclusive {
        _ if id != resource::seats(false).0 => resource::name(id),
        true => "whole nodes".into(),
        false => "room that no exclusive job holds".into(),
    };
    let real = resources.iter().filter(|&&id| !resource::is_places(id));
    real.map(name).sorted().join(" and ")
}

fn size(short: &[ResourceId], Candidate { job, profile, .. }: &Candidate) -> String {
    let each = profile.demand.of(1);
    let amounts = short.iter().map(|&id| resource::describe(id, each.get(id))).join(" and ");
    let together =
        if profile.on_one_node { " on one node, as a claim of its pods requires" } else { "" };
    format!("{} of {amounts}{together}", count(job.spec.tasks as usize, "task"))
}

fn name(rule: Rule) -> &'static str {
    match rule {
        Rule::QueueClasses => "the queue's nodeClasses",
        Rule::JobClasses => "placement.nodeClasses",
        Rule::Features => "placement.features",
        Rule::Topology => "placement.topology",
        Rule::Include => "placement.include",
        Rule::Exclude => "placement.exclude",
        Rule::NodeSelector => "nodeSelector",
        Rule::NodeAffinity => "node affinity",
        Rule::Volume => "a volume's node affinity",
        Rule::Taint => "taints",
    }
}
