//! Which nodes a job should take first, so that neither cores nor anything scarce is stranded.
//!
//! For each scarce resource in turn, a node suits a job if it has as much of it a core as the job
//! takes. Of those that suit, the poorest go first. Of the others, the richest do.

use indexmap::IndexMap;

use crate::{Demand, NodeSet, ResourceId, Resources, Shape, Stranding};

/// Nodes within this factor of each other are equally rich: 256 GiB on 28 cores, and 384 on 40.
const ALIKE: f64 = 1.15;

/// A job may take this much more a core than a node has. A node of 4 GiB a core offers some 3.9.
const SLACK: f64 = 1.05;

pub struct Scarcity {
    cores: ResourceId,
    /// The scarcest first, and memory last.
    scarce: Vec<ResourceId>,
    kinds: Vec<Kind>,
}

/// Nodes that are the same for every job.
struct Kind {
    nodes: NodeSet,
    weight: i32,
    capacity: Resources,
    /// For each scarce resource, its place among the kinds by its amount a core.
    grades: Vec<i32>,
}

/// For the weight and each scarce resource: whether a job would strand cores for lack of it, and a
/// place among those of which the same is true. Less is better.
type Rank = Vec<(bool, i32)>;

/// Nodes that are equally good for one job.
pub(super) struct Tier {
    pub nodes: NodeSet,
    rank: Rank,
}

impl Tier {
    /// Whether it comes after a better tier for having more to offer, and not less.
    pub fn is_scarcer_than(&self, better: &Self) -> bool {
        let difference = self.rank.iter().zip(&better.rank).find(|(own, other)| own != other);
        difference.is_some_and(|(&(strands, _), _)| !strands)
    }
}

impl Scarcity {
    /// `nodes` gives each one's capacity and weight. Lower weights go first, whatever is scarce.
    pub fn new<'a>(
        cores: ResourceId,
        scarce: Vec<ResourceId>,
        nodes: impl ExactSizeIterator<Item = (&'a Resources, i32)>,
    ) -> Self {
        let (mut kinds, count) = (IndexMap::new(), nodes.len());
        for (node, (capacity, weight)) in nodes.enumerate() {
            let amounts = scarce.iter().chain([&cores]).map(|&id| roughly(capacity.get(id)));
            let kind = kinds.entry((weight, amounts.collect::<Vec<_>>())).or_insert_with(|| {
                let (nodes, capacity) = (NodeSet::with_capacity(count), capacity.clone());
                Kind { nodes, weight, capacity, grades: Vec::new() }
            });
            kind.nodes.insert(node);
        }
        let mut kinds: Vec<_> = kinds.into_values().collect();
        for &resource in &scarce {
            let a_core = |kind: &Kind| {
                kind.capacity.get(resource) as f64 / kind.capacity.get(cores).max(1) as f64
            };
            kinds.sort_by(|a, b| a_core(a).total_cmp(&a_core(b)));
            let (mut grade, mut poorest) = (0, 0.0);
            for kind in &mut kinds {
                if a_core(kind) > poorest * ALIKE {
                    (grade, poorest) = (grade + 1, a_core(kind));
                }
                kind.grades.push(grade);
            }
        }
        Self { cores, scarce, kinds }
    }

    pub fn cores(&self) -> ResourceId {
        self.cores
    }

    /// Some nodes, in tiers that are equally good for one pod. Best first.
    pub fn ranking(&self, pod: &Resources, nodes: &NodeSet) -> Vec<NodeSet> {
        let demand = Demand { per_task: pod.clone(), ..Demand::default() };
        let tiers = self.tiers(&Shape::new(1, demand, nodes.clone()), false);
        tiers.iter().map(|tier| &tier.nodes & nodes).collect()
    }

    /// The tiers on which a job strands cores for lack of the last scarce resource.
    pub(super) fn stranding(&self, tiers: &[Tier]) -> Option<Stranding> {
        let poor =
            tiers.iter().filter(|tier| tier.rank.last().is_some_and(|&(strands, _)| strands));
        let nodes = poor.map(|tier| tier.nodes.clone()).reduce(|all, more| &all | &more)?;
        Some(Stranding { nodes, memory: *self.scarce.last()?, cores: self.cores })
    }

    /// Best first.
    pub(super) fn tiers(&self, shape: &Shape, is_exclusive: bool) -> Vec<Tier> {
        let kinds = self.kinds.iter().filter(|kind| !kind.nodes.is_disjoint(&shape.suitable));
        let mut ranked: Vec<_> = kinds.map(|it| (self.rank(it, shape, is_exclusive), it)).collect();
        ranked.sort_by(|(a, _), (b, _)| a.cmp(b));
        let tier = |kinds: &[(Rank, &Kind)]| Tier {
            nodes: kinds.iter().fold(NodeSet::new(), |nodes, (_, kind)| &nodes | &kind.nodes),
            rank: kinds[0].0.clone(),
        };
        ranked.chunk_by(|(a, _), (b, _)| a == b).map(tier).collect()
    }

    fn rank(&self, kind: &Kind, shape: &Shape, is_exclusive: bool) -> Rank {
        let tasks =
            shape.demand.tasks_in(|id| match self.scarce.contains(&id) || id == self.cores {
                true => kind.capacity.get(id),
                false => u64::MAX,
            });
        let taken = shape.demand.of(tasks.clamp(1, shape.most_per_node()));
        let share = |id| taken.get(id) as f64 / kind.capacity.get(id).max(1) as f64;

        // Cores that wait for a job's GPUs are not stranded by its memory.
        let mut largest = if is_exclusive { 1.0 } else { share(self.cores) };
        let rank = |(&resource, &grade): (&ResourceId, &i32)| {
            let strands = share(resource) > largest * SLACK;
            largest = largest.max(share(resource));
            (strands, if strands { -grade } else { grade })
        };
        [(false, kind.weight)]
            .into_iter()
            .chain(self.scarce.iter().zip(&kind.grades).map(rank))
            .collect()
    }
}

/// To two digits or so. Like nodes report slightly different amounts of memory.
fn roughly(amount: u64) -> u64 {
    let noise = amount.checked_ilog2().unwrap_or(0).saturating_sub(6);
    amount >> noise << noise
}
