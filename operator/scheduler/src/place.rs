//! Choosing nodes for a gang, among those that have room.
//!
//! Hard terms come first. Then come the best tiers, the fewest domains, the fewest nodes and the
//! tightest fit.

mod gang;
mod gather;

use std::cmp::Reverse;

use smallvec::SmallVec;

pub use self::gang::{Gang, Offer};
use self::gather::gather;
use crate::{NodeId, Shape, Share, Topology};

/// How nodes are chosen. All but the first are baselines, and keep only to the hard terms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Choice {
    #[default]
    Best,
    /// The first nodes that have room.
    FirstFit,
    /// The nodes with the largest share of their resources free, as kube-scheduler prefers.
    LeastAllocated,
}

type Offers = SmallVec<Offer, 8>;

/// The shares of a gang in rank order. Among equally good nodes, the one offered first is chosen.
pub fn place(
    choice: Choice,
    topology: &Topology,
    shape: &Shape,
    offers: impl Iterator<Item = Offer>,
) -> Option<Vec<Share>> {
    let gang = Gang::of(shape);
    let mut offers: Offers = offers.filter(|offer| gang.worth(offer.room) > 0).collect();
    if !gang.fits(&offers) {
        return None;
    }
    if choice != Choice::Best {
        let enough = (1..offers.len()).find(|&count| holds(topology, shape, &offers[..count]));
        offers.truncate(enough.unwrap_or(offers.len()));
    }
    topology.sort(&mut offers, |offer| offer.node);

    let tiers = if choice == Choice::Best { shape.terms.tiers.len() } else { 0 };
    let placer = Placer { topology, shape, gang, tiers };
    let mut shares = if shape.terms.is_confined() {
        let cells = shape.terms.cells(topology, &offers, |offer| offer.node);
        let placed = cells.filter_map(|cell| Some((placer.by_tiers(&cell)?, gang::room(&cell))));
        placed.min_by_key(|(shares, room)| (placer.cost(shares), *room))?.0
    } else {
        placer.by_tiers(&offers)?
    };
    rank(topology, gang, &mut shares);
    Some(shares)
}

/// Whether some nodes can hold a gang on its terms.
pub fn holds(topology: &Topology, shape: &Shape, offers: &[Offer]) -> bool {
    let gang = Gang::of(shape);
    if !shape.terms.is_confined() {
        return gang.fits(offers);
    }
    let mut offers = Offers::from(offers);
    topology.sort(&mut offers, |offer| offer.node);
    shape.terms.cells(topology, &offers, |offer| offer.node).any(|cell| gang.fits(&cell))
}

struct Placer<'a> {
    topology: &'a Topology,
    shape: &'a Shape,
    gang: Gang,
    /// How many of the shape's tiers are told from the rest.
    tiers: usize,
}

impl Placer<'_> {
    fn tier(&self, node: NodeId) -> usize {
        self.shape.terms.tier(node).min(self.tiers)
    }

    /// Goes no further down the tiers than it must, and puts as little as it can on the last.
    fn by_tiers(&self, offers: &[Offer]) -> Option<Vec<Share>> {
        let gang = self.gang;
        if self.tiers == 0 {
            return gather(self.topology, gang, offers);
        }
        let mut better = Offers::new();
        for tier in 0..=self.tiers {
            let last: Offers =
                offers.iter().copied().filter(|it| self.tier(it.node) == tier).collect();
            let both: Offers = better.iter().chain(&last).copied().collect();
            if gang.fits(&both) {
                better.sort_by_key(|offer| Reverse(gang.worth(offer.room)));
                return (0..=gang.most_beside_another(&better)).rev().find_map(|count| {
                    let mut shares = gang.fill(&better[..count]);
                    shares.extend(self.beside(&shares, &last)?);
                    Some(shares)
                });
            }
            better = both;
        }
        None
    }

    /// Places the rest of the gang, in the narrowest domains that it already uses if it can.
    fn beside(&self, taken: &[Share], offers: &[Offer]) -> Option<Vec<Share>> {
        let (rest, topology) = (self.gang.without(taken), self.topology);
        let near = topology.levels().rev().filter(|_| !taken.is_empty()).find_map(|level| {
            let used = topology.domains(level, taken.iter().map(|share| share.node));
            let is_near =
                |it: &&Offer| used.binary_search(&topology.domain(it.node, level)).is_ok();
            gather(topology, rest, &offers.iter().filter(is_near).copied().collect::<Offers>())
        });
        near.or_else(|| gather(topology, rest, offers))
    }

    /// Less is better.
    fn cost(&self, shares: &[Share]) -> impl Ord + use<> {
        let nodes = || shares.iter().map(|share| share.node);
        let tier = nodes().map(|node| self.tier(node)).max();
        let on_tier = shares.iter().filter(|it| Some(self.tier(it.node)) == tier);
        let domains = self.topology.levels().map(|it| self.topology.domains(it, nodes()).len());
        let tasks: u32 = on_tier.map(|share| share.tasks).sum();
        (tier, tasks, domains.collect::<Vec<_>>(), shares.len())
    }
}

/// Topology order. A node that is short of `tasks_per_node` goes last, and its domains with it.
fn rank(topology: &Topology, gang: Gang, shares: &mut [Share]) {
    shares.sort_unstable_by_key(|share| share.node);
    let Some(short) = shares.iter().find(|it| gang.is_short(it.tasks)).map(|it| it.node) else {
        return;
    };
    let is_shared = |node, level| topology.domain(node, level) == topology.domain(short, level);
    shares.sort_by_key(|it| {
        (topology.levels().filter(|&level| is_shared(it.node, level)).count(), it.node == short)
    });
}
