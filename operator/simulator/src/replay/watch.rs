//! Looks out for slow nodes, as the operator does.

use berth_controller::{Layout, digest};
use berth_scheduler::{Lap, NodeId, NodeSet, Slowness, Suspects, Time};
use itertools::Itertools;

use crate::{Job, schedule::Outcome};

pub struct Watch<'a> {
    layout: &'a Layout,
    is_on: bool,
    slowness: Slowness<Option<u32>, NodeId>,
    has_news: bool,
    pub suspects: Suspects<Option<u32>>,
    pub ever_suspected: NodeSet,
}

impl<'a> Watch<'a> {
    pub fn new(layout: &'a Layout, is_on: bool) -> Self {
        let (slowness, suspects) = Default::default();
        Self { layout, is_on, slowness, has_news: false, suspects, ever_suspected: NodeSet::new() }
    }

    /// A log has no commands, so jobs are alike if all else that it says of them is.
    pub fn learn(&mut self, job: &Job, outcome: &Outcome) {
        let nodes = || outcome.shares.iter().map(|share| share.node);
        let peers = nodes().map(|node| self.layout.peers(node)).all_equal_value().ok().flatten();
        let Some((peers, rest)) = peers.filter(|(peers, _)| self.is_on && peers.nodes > 1) else {
            return;
        };
        let (work, attempt) =
            ((job.executable, job.cores, job.kilobytes_per_core, job.walltime), outcome.last());
        let lap = Lap {
            user: job.user,
            kind: digest(work),
            nodes: nodes().collect(),
            start: attempt.start,
            end: attempt.start.plus(attempt.run),
            is_cut_short: attempt.run == job.walltime,
        };

        self.has_news |= nodes().any(|node| self.ever_suspected.contains(node.0));
        let suspected = self.slowness.learn(&lap.among(peers), rest);
        self.has_news |= !suspected.is_empty();
        self.ever_suspected.extend(suspected.into_iter().map(|node| node.0));
    }

    /// Whether anyone now avoids other nodes than before.
    pub fn review(&mut self, now: Time) -> bool {
        if !std::mem::take(&mut self.has_news) && self.suspects.changes_at.is_none_or(|at| now < at)
        {
            return false;
        }
        let find = |&node: &NodeId| Some((node, self.layout.peers(node)?.0));
        let before = std::mem::replace(&mut self.suspects, self.slowness.suspects(now, find));
        before.of_everyone != self.suspects.of_everyone || before.by_user != self.suspects.by_user
    }
}
