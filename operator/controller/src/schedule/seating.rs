//! Gives each pod of a party its node. The planner has placed its largest role, and the others,
//! such as a launcher, take room that delays nobody.

use std::{collections::HashMap, time::Duration};

use berth_scheduler::{Calendar, NodeId, NodeSet, Outlook, Resources, Share};
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::{Candidate, Inputs, NodeTable, Waiting, verdict::Placing};
use crate::{
    index::Index,
    model::{Key, party::Party, profile::Profile, resource},
};

/// The parties that could not start after all, and leave their room to others for a while.
#[derive(Default)]
pub struct Rebuffs(HashMap<Key, Rebuff>);

struct Rebuff {
    until: Timestamp,
    waiting: Waiting,
    /// Its riders need these.
    avoid: Vec<String>,
}

impl Rebuffs {
    pub fn add(&mut self, job: Key, waiting: Waiting, until: Timestamp, avoid: Vec<String>) {
        self.0.insert(job, Rebuff { until, waiting, avoid });
    }

    pub fn in_force(&self, job: &Key, now: Timestamp) -> Option<(&Waiting, Timestamp)> {
        self.0.get(job).filter(|it| now < it.until).map(|it| (&it.waiting, it.until))
    }

    pub fn avoided(&self, job: &Key) -> &[String] {
        self.0.get(job).map_or(&[], |it| &it.avoid)
    }

    pub fn prune(&mut self, index: &Index) {
        self.0.retain(|job, _| index.jobs.get(job).is_some());
    }
}

/// How soon a party tries again whose riders found no room.
pub const RETRY: Duration = Duration::from_secs(5);

pub struct Seating<'s> {
    pub table: &'s NodeTable,
    pub calendar: &'s Calendar<'s>,
    pub inputs: Inputs<'s>,
}

impl Seating<'_> {
    /// A node for each rider, in order, beside the shares of the largest role. Else the name of a
    /// pod that has none.
    pub fn riders(
        &self,
        outlook: &Outlook,
        (job, candidate): (usize, &Candidate),
        party: &Party,
        shares: &[Share],
    ) -> Result<Vec<(NodeId, Resources)>, String> {
        let (snapshot, profile) = (outlook.snapshot(), &candidate.profile);
        let stay = snapshot.jobs[job].runtime.from(snapshot.now);
        let demand = &snapshot.shape_of(job).demand;
        let mut taken: HashMap<_, _> =
            shares.iter().map(|it| (it.node, demand.of(it.tasks))).collect();
        let mut ties: HashMap<_, _> =
            profile.tied_by.iter().cartesian_product(shares.iter().map(|it| it.node)).collect();
        let mut riders = Vec::new();
        for (role, rider) in party.roles()[1..].iter().zip(&profile.riders) {
            let mut requests = role.requests.clone();
            requests.extend([resource::seats(false)]);
            let mut nodes = self.choices(candidate, rider, shares).into_iter().peekable();
            for pod in &role.pods {
                let suits = |node: &NodeId| {
                    let mut all = taken.get(node).cloned().unwrap_or_default();
                    all += &requests;
                    snapshot.nodes[node.0].up
                        && rider
                            .tied_by
                            .iter()
                            .all(|claim| ties.get(claim).is_none_or(|it| it == node))
                        && self.calendar.obstacle(*node, None, &stay).is_none()
                        && outlook.shortage(*node, stay.end, &all).is_none()
                };
                while nodes.next_if(|node| !suits(node)).is_some() {}
                let node = *nodes.peek().ok_or_else(|| pod.key.id.clone())?;
                *taken.entry(node).or_default() += &requests;
                ties.extend(rider.tied_by.iter().map(|claim| (claim, node)));
                riders.push((node, requests.clone()));
            }
        }
        Ok(riders)
    }

    /// The gang's own nodes, and then the least scarce.
    fn choices(&self, candidate: &Candidate, rider: &Profile, shares: &[Share]) -> Vec<NodeId> {
        let suitable = self
            .table
            .check(self.inputs.index, candidate.route, &rider.placement, &rider.rules)
            .suitable;
        let tiers = self.table.fleet.hardware.scarcity.ranking(&rider.demand.per_task, &suitable);
        let own = shares.iter().map(|it| it.node).filter(|node| suitable.contains(node.0));
        own.chain(tiers.iter().flat_map(NodeSet::ones).map(NodeId)).collect()
    }

    pub fn placings(
        &self,
        candidate: &Candidate,
        party: &Party,
        shares: &[Share],
        riders: impl Iterator<Item = NodeId>,
    ) -> Vec<Placing> {
        let nodes = shares.iter().flat_map(|it| std::iter::repeat_n(it.node, it.tasks as usize));
        let pods = party.roles().into_iter().flat_map(|role| role.pods);
        let placings = pods.zip(nodes.chain(riders)).map(|(pod, node)| Placing {
            pod: pod.clone(),
            node: self.table.name(node).into(),
            cores: candidate.route.rate_of_pod(&pod.requests, node, self.table),
        });
        placings.collect()
    }
}
