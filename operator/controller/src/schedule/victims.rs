//! What slow nodes mean for the jobs that are running on them.

use k8s_openapi::jiff::Timestamp;

use super::{NodeTable, SlowWatch};
use crate::{
    index::Index,
    model::{job::LiveJob, lap, rules::PodRules},
};

#[derive(Clone, Copy)]
pub struct Victims<'a> {
    pub(super) index: &'a Index,
    pub(super) table: &'a NodeTable,
    pub(super) slow: &'a SlowWatch,
}

impl Victims<'_> {
    /// A node of a job that has become suspect since it started.
    pub fn suspect_under(self, job @ LiveJob { status, .. }: LiveJob<'_>) -> Option<&str> {
        let since = status.started_at.as_ref()?.0;
        let mut nodes = status.allocation.iter().map(|share| share.node.as_str());
        nodes.find(|node| self.slow.has_turned_suspect(self.table, node, job.user(), since))
    }

    /// Whether a job has had its walltime, and like jobs finish well within it on other nodes.
    pub fn is_outrun(self, LiveJob { spec, status, .. }: LiveJob, now: Timestamp) -> bool {
        let lap = lap::cut_short(spec, status, now);
        lap.is_some_and(|lap| self.slow.is_slow(self.table, lap))
    }

    /// Whether a job's rules leave as many nodes as it has, without this one and other suspects.
    pub fn can_leave(self, job: LiveJob, node: &str) -> bool {
        let Some(route) = self.index.route_of(job) else { return false };
        let (spec, status) = (route.complete(job.spec), job.status);
        let pod = spec.template.as_ref().and_then(|template| template.spec.clone());
        let rules = PodRules::new(&pod.unwrap_or_default(), Vec::new());
        let mut left = self.table.check(self.index, &route, spec.placement(), &rules).suitable;
        left.difference_with(&self.slow.suspects.of(job.user()));
        self.table.names_of(&left).filter(|&name| name != node).count() >= status.allocation.len()
    }
}
