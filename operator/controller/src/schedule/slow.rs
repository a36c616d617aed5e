//! Slow nodes, by name: the evidence, who avoids them, and the news of that.

use std::collections::BTreeMap;

use berth_crds::node_class::{Suspect, SuspectState};
use berth_scheduler::{Evidence, NodeId, Slowness, Suspects, Time, WITNESSES};
use itertools::Itertools;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1 as meta, jiff::Timestamp};
use serde::{Deserialize, Serialize};

use super::{NodeTable, count, time, timestamp};
use crate::model::lap::Lap;

/// The most evidence that is stored, which keeps it well within a ConfigMap.
const STORED: usize = 1000;

#[derive(Default)]
pub struct SlowWatch {
    slowness: Slowness<String, String>,
    /// Not yet learnt from. After a restart, that is every finished job.
    pub news: Vec<Lap>,
    /// A predecessor has weighed the runs that ended by then.
    inherited_until: Time,
    weighed_until: Time,
    pub suspects: Suspects<String>,
    /// By node. `None` until the first look, of which nothing is news.
    reports: Option<BTreeMap<String, Suspect>>,
    /// Whether `suspects` and `reports` are for the present nodes and classes.
    pub is_current: bool,
}

/// What a successor needs beside the finished jobs.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dossier {
    weighed_until: Time,
    evidence: Vec<((String, String), Evidence<String>)>,
}

/// A node whose standing has changed, and how it stands now if it is still suspect.
pub struct Turn {
    pub node: String,
    pub report: Option<Suspect>,
}

impl SlowWatch {
    pub fn inherit(&mut self, dossier: Dossier) {
        (self.inherited_until, self.weighed_until) = (dossier.weighed_until, dossier.weighed_until);
        self.slowness.evidence.extend(dossier.evidence);
    }

    pub fn dossier(&self) -> Dossier {
        let evidence = self.slowness.evidence.iter();
        let gravest =
            evidence.k_largest_by_key(STORED, |(_, it)| (it.rest.is_some(), it.last_start));
        let evidence = gravest.map(|(key, it)| (key.clone(), it.clone())).collect();
        Dossier { weighed_until: self.weighed_until, evidence }
    }

    pub fn report(&self, node: &str) -> Option<&Suspect> {
        self.reports.as_ref()?.get(node)
    }

    /// Whether a user's jobs have come to avoid a node since one of them started there.
    pub fn has_turned_suspect(
        &self,
        table: &NodeTable,
        node: &str,
        user: &String,
        since: Timestamp,
    ) -> bool {
        let is_later =
            |it: &Evidence<_>| it.rest.as_ref().is_some_and(|rest| time(since) <= rest.start);
        self.report(node).is_some()
            && table.id(node).is_some_and(|id| self.suspects.of(user).contains(id.0))
            && self.against(node).any(is_later)
    }

    pub fn is_slow(&self, table: &NodeTable, lap: Lap) -> bool {
        comparable(table, lap).is_some_and(|(lap, _)| self.slowness.is_slow(&lap))
    }

    pub fn catch_up(&mut self, table: &NodeTable, now: Timestamp) -> Vec<Turn> {
        let now = time(now);
        if self.reports.is_none() {
            self.review(table, now);
        }
        let mut is_due = !self.is_current || self.suspects.changes_at.is_some_and(|at| at <= now);
        self.news.sort_by_key(|lap| lap.end);
        for (lap, rest) in self.news.drain(..).filter_map(|lap| comparable(table, lap)) {
            if lap.end <= self.inherited_until {
                self.slowness.recall(&lap);
                continue;
            }
            self.weighed_until = self.weighed_until.max(lap.end);
            let is_known = |node| self.reports.as_ref().is_some_and(|it| it.contains_key(node));
            is_due |= lap.nodes.iter().any(is_known);
            for node in self.slowness.learn(&lap, rest) {
                is_due = true;
                // A job that was placed there before the news came in is a victim too.
                let evidence = self.slowness.evidence.get_mut(&(node, lap.user.clone()));
                evidence.and_then(|it| it.rest.as_mut()).into_iter().for_each(|it| it.start = now);
            }
        }
        if is_due { self.review(table, now) } else { Vec::new() }
    }

    fn review(&mut self, table: &NodeTable, now: Time) -> Vec<Turn> {
        let find = |node: &String| {
            let id = table.id(node)?;
            Some((id, table.fleet.peers(id)?.0))
        };
        self.slowness.sweep(now);
        let is_void =
            |node: &str, start| table.id(node).is_some_and(|id| is_cleared(table, id, start));
        self.slowness.evidence.retain(|(node, _), it| !is_void(node, it.last_start));
        self.suspects = self.slowness.suspects(now, find);
        self.is_current = true;

        let accused = self.slowness.evidence.iter().filter(|(_, it)| it.rest.is_some());
        let nodes = accused.map(|((node, _), _)| node).dedup();
        let reports: BTreeMap<_, _> = nodes
            .filter_map(|node| Some((node.clone(), self.describe(node, find(node)?.0, now)?)))
            .collect();
        let Some(before) = self.reports.replace(reports.clone()) else { return Vec::new() };
        let gist = |report: Option<&Suspect>| report.map(|it| (it.state, it.users));
        let nodes = before.keys().merge(reports.keys()).dedup();
        let changed = nodes.filter(|&node| gist(before.get(node)) != gist(reports.get(node)));
        changed
            .map(|node| Turn { node: node.clone(), report: reports.get(node).cloned() })
            .collect()
    }

    /// The evidence that has made a node suspect, a user at a time.
    fn against(&self, node: &str) -> impl Iterator<Item = &Evidence<String>> {
        let from_first = self.slowness.evidence.range((node.to_owned(), String::new())..);
        let of_node = from_first.take_while(move |((of, _), _)| of == node);
        of_node.map(|(_, evidence)| evidence).filter(|it| it.rest.is_some())
    }

    /// `None` for a node that nobody avoids because too many others are worse.
    fn describe(&self, node: &str, id: NodeId, now: Time) -> Option<Suspect> {
        let end = |it: &Evidence<_>| it.rest.as_ref().map(|rest| rest.end).filter(|&end| now < end);
        let (resting, rested): (Vec<_>, Vec<_>) =
            self.against(node).partition(|it| end(it).is_some());
        let ends = resting.iter().filter_map(|it| end(it)).sorted().rev().collect_vec();
        let (state, until, consequence) = if self.suspects.of_everyone.contains(id.0) {
            (SuspectState::AvoidedByAll, ends.get(WITNESSES - 1), "All new jobs avoid it.")
        } else if self.suspects.by_user.values().any(|nodes| nodes.contains(id.0)) {
            (SuspectState::AvoidedByWitnesses, ends.first(), "New jobs of the same users avoid it.")
        } else if resting.is_empty() {
            (SuspectState::Probation, None, "It is on probation, and takes work again.")
        } else {
            return None;
        };
        let evidence = if resting.is_empty() { rested } else { resting };
        let slow_runs = evidence.iter().map(|it| it.slow_runs).sum();
        let slowdown = evidence.iter().max_by_key(|it| it.last_start)?.slowdown;
        let walltimes = match evidence.iter().map(|it| it.cut_short).sum() {
            0u32 => String::new(),
            runs => format!(", and {runs} of them reached their walltime"),
        };
        Some(Suspect {
            node: node.into(),
            state,
            users: evidence.len() as u32,
            slow_runs,
            until: until.copied().and_then(timestamp).map(meta::Time),
            message: format!(
                "On node {node}, {slow_runs} runs in a row of {} were slow{walltimes}. The last took \
                 {slowdown:.1} times as long as like jobs on other nodes. {consequence}",
                count(evidence.len(), "user"),
            ),
        })
    }
}

/// A run as one of its class, with the seconds for which a suspect rests there.
fn comparable(table: &NodeTable, lap: Lap) -> Option<(Lap, u32)> {
    let peers = lap.nodes.iter().map(|node| {
        let id = table.id(node).filter(|&id| !is_cleared(table, id, lap.start))?;
        table.fleet.peers(id)
    });
    let (peers, settings) = peers.into_iter().all_equal_value().ok()??;
    Some((lap.among(peers), settings.probation_after().seconds()))
}

fn is_cleared(table: &NodeTable, node: NodeId, start: Time) -> bool {
    matches!(table.node(node).cleared, Some(Ok(cleared)) if start <= time(cleared))
}
