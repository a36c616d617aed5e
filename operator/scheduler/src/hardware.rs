//! What the nodes are, and the terms that follow from that for each job.
//!
//! The operator and the simulator both turn a job's wishes into a shape here.

mod scarcity;

use std::{ops::Range, sync::Arc};

pub use self::scarcity::Scarcity;
use self::scarcity::Tier;
use crate::{
    Demand, Level, Node, NodeId, NodeSet, Quota, QuotaId, Resources, Shape, ShapeId, Span, Spill,
    Terms, Topology,
    place::{Gang, Offer, holds},
};

pub struct Hardware {
    pub topology: Arc<Topology>,
    pub scarcity: Scarcity,
    /// The snapshot's first quotas are theirs, in this order.
    pub spill_limits: Vec<SpillLimit>,
}

/// What some nodes allow the jobs whose first choice is elsewhere.
pub struct SpillLimit {
    pub nodes: NodeSet,
    /// Of their cores, all such jobs together.
    pub percent: u32,
    pub max_walltime: Span,
}

/// What a job asks beyond its size.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Wishes {
    pub walltime: Option<Span>,
    pub is_exclusive: bool,
    pub max_nodes: Option<u32>,
    /// It waits for the fewest nodes that could hold it.
    pub is_compact: bool,
    /// If there are any, all its nodes are in one of these.
    pub pools: Vec<NodeSet>,
    /// The levels that it keeps within as it waits, narrowest first.
    pub within: Vec<Level>,
    /// The seconds for which each of those lasts. After the last it may go anywhere.
    pub relax_after: Option<u32>,
    /// It keeps off these, unless it could then never run.
    pub suspects: NodeSet,
    /// Reservations never leave it time on these, so nothing may count on them.
    pub closed: NodeSet,
}

impl Wishes {
    fn hard_terms(&self) -> Terms {
        Terms { pools: self.pools.clone(), max_nodes: self.max_nodes, ..Terms::default() }
    }

    /// How often `within` may have relaxed.
    fn stages(&self) -> Range<usize> {
        0..if self.relax_after.is_some() { self.within.len() + 1 } else { 1 }
    }
}

impl Hardware {
    /// The quotas of the spill limits, with nothing held.
    pub fn spill_quotas(&self, nodes: &[Node]) -> impl Iterator<Item = Quota> {
        let cores = self.scarcity.cores();
        self.spill_limits.iter().map(move |limit| {
            let all = limit.nodes.ones().map(|node| u128::from(nodes[node].capacity.get(cores)));
            let share = all.sum::<u128>() * u128::from(limit.percent) / 100;
            Quota::new(vec![(cores, share.try_into().unwrap_or(u64::MAX))])
        })
    }

    /// Gives a shape its terms, and has `intern` number it. `nodes` are
    /// [as in the end](Node::in_the_end).
    pub fn tailor(
        &self,
        mut shape: Shape,
        wishes: &Wishes,
        nodes: &[Node],
        mut intern: impl FnMut(Shape) -> ShapeId,
    ) -> ShapeId {
        let tiers = self.scarcity.tiers(&shape, wishes.is_exclusive);
        let preferred = tiers.iter().rev().skip(1).rev().map(|tier| tier.nodes.clone());
        let stranding = self.scarcity.stranding(&tiers);
        shape.terms = Terms { tiers: preferred.collect(), stranding, ..wishes.hard_terms() };
        if wishes.is_compact || !wishes.suspects.is_clear() || !shape.terms.tiers.is_empty() {
            let first_possible = wishes.stages().find_map(|stage| {
                let staged = self.staged(&shape, wishes, stage);
                let ideal = ideal_room(&staged, wishes, nodes);
                holds(&self.topology, &staged, &ideal).then_some((staged.terms.within, ideal))
            });
            if let Some((within, ideal)) = first_possible {
                shape.terms.within = within;
                let ideal = self.narrow(&mut shape, wishes, ideal, nodes);
                self.find_home(&mut shape, &tiers, &ideal);
                self.limit_spills(&mut shape, wishes, nodes);
            }
        }
        let link = |wider: Option<ShapeId>, stage| {
            let mut staged = self.staged(&shape, wishes, stage);
            staged.terms.relaxes = wishes.relax_after.zip(wider);
            Some(intern(staged))
        };
        wishes.stages().rev().fold(None, link).expect("there is a stage")
    }

    /// Whether waiting can bring room for a job.
    pub fn could_run(&self, shape: &Shape, wishes: &Wishes, nodes: &[Node]) -> bool {
        let shape = Shape { terms: wishes.hard_terms(), ..shape.clone() };
        let widest = self.staged(&shape, wishes, wishes.stages().end - 1);
        let up = among(&ideal_room(&widest, wishes, nodes), |node| nodes[node].up);
        holds(&self.topology, &widest, &up)
    }

    /// A shape after its `within` has relaxed some times.
    fn staged(&self, shape: &Shape, wishes: &Wishes, stage: usize) -> Shape {
        let mut staged = shape.clone();
        staged.terms.within = wishes.within.get(stage).copied();
        if let Some(levels) = wishes.within.get(..=stage) {
            let located = levels.iter().map(|&level| self.topology.located(level));
            staged.suitable &= located.fold(NodeSet::new(), |all, nodes| &all | nodes);
        }
        staged
    }

    /// Keeps a shape off suspects and makes it compact, as far as that leaves it room on the empty
    /// cluster. Returns that room.
    fn narrow(
        &self,
        shape: &mut Shape,
        wishes: &Wishes,
        mut ideal: Vec<Offer>,
        nodes: &[Node],
    ) -> Vec<Offer> {
        let up = |offers: &[Offer]| among(offers, |node| nodes[node].up);
        if !wishes.suspects.is_clear() {
            let sound = among(&ideal, |node| !wishes.suspects.contains(node));
            if holds(&self.topology, shape, &up(&sound)) {
                shape.suitable.difference_with(&wishes.suspects);
                ideal = sound;
            } else {
                let tiers = &mut shape.terms.tiers;
                tiers.push(shape.suitable.clone());
                tiers.iter_mut().for_each(|tier| tier.difference_with(&wishes.suspects));
            }
        }
        if wishes.is_compact {
            let (gang, up) = (Gang::of(shape), up(&ideal));
            let cells = shape.terms.cells(&self.topology, &up, |offer| offer.node);
            let fewest = cells.filter_map(|cell| gang.needs(gang.worths(&cell))).min();
            shape.terms.max_nodes =
                fewest.map(|nodes| nodes as u32).into_iter().chain(wishes.max_nodes).min();
        }
        ideal
    }

    /// Nodes that are down count, or a reboot would open the scarce ones to week-long spills.
    fn find_home(&self, shape: &mut Shape, tiers: &[Tier], ideal: &[Offer]) {
        let mut home = NodeSet::new();
        for (at, tier) in tiers.iter().enumerate().take(tiers.len().saturating_sub(1)) {
            home |= &tier.nodes;
            if holds(&self.topology, shape, &among(ideal, |node| home.contains(node))) {
                let scarcer = tiers[at + 1..].iter().filter(|worse| worse.is_scarcer_than(tier));
                scarcer.for_each(|worse| shape.terms.scarcer |= &worse.nodes);

                shape.terms.home = Some(&home & &shape.suitable);
                return;
            }
        }
    }

    fn limit_spills(&self, shape: &mut Shape, wishes: &Wishes, nodes: &[Node]) {
        let cores = self.scarcity.cores();
        for (quota, limit) in self.spill_limits.iter().enumerate() {
            let mut spilled = &limit.nodes & &shape.suitable;
            spilled &= &shape.terms.scarcer;
            if wishes.walltime.unwrap_or(Span::ENDLESS) > limit.max_walltime {
                shape.suitable.difference_with(&spilled);
            } else if limit.percent < 100 && !spilled.is_clear() {
                let only_cores = |all: &Resources| Resources::from_iter([(cores, all.get(cores))]);
                let Demand { per_task, per_node, floor } = &shape.demand;
                let [per_task, per_node, mut floor] = [per_task, per_node, floor].map(only_cores);
                if wishes.is_exclusive {
                    spilled.ones().for_each(|it| floor.raise_to(&only_cores(&nodes[it].capacity)));
                }
                let charge = Demand { per_task, per_node, floor };
                shape.terms.spills.push(Spill { nodes: spilled, quota: QuotaId(quota), charge });
            }
        }
    }
}

fn among(offers: &[Offer], is_wanted: impl Fn(usize) -> bool) -> Vec<Offer> {
    offers.iter().copied().filter(|offer| is_wanted(offer.node.0)).collect()
}

/// The room that waiting can bring, on nodes that are down too.
fn ideal_room(shape: &Shape, wishes: &Wishes, nodes: &[Node]) -> Vec<Offer> {
    let offer = |id: usize| {
        let Node { capacity, holds, .. } = &nodes[id];
        let free = |resource| {
            let held = holds.iter().map(|hold| hold.resources.get(resource));
            held.fold(capacity.get(resource), u64::saturating_sub)
        };
        Offer { node: NodeId(id), room: shape.demand.tasks_in(free) }
    };

    shape.suitable.ones().filter(|&id| !wishes.closed.contains(id)).map(offer).collect()
}
