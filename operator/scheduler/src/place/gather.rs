//! The fewest domains that hold a gang.
//!
//! Taking the roomiest block first can miss a pair of blocks that needs fewer racks, so this is a
//! knapsack over the tree. Each domain lists its cheapest way to hold each number of tasks, from
//! the lists of the domains within it.

use std::{cmp::Reverse, collections::HashMap, rc::Rc};

use super::{Gang, Offer, Offers, gang::room};
use crate::{Level, Share, Topology};

/// For a gang on more nodes than this, only domains are counted while they are chosen. Counting
/// nodes too would cost the square of their number.
const COUNTED_NODES: usize = 32;

/// `offers` are in topology order.
pub fn gather(topology: &Topology, gang: Gang, offers: &[Offer]) -> Option<Vec<Share>> {
    if topology.depth() == 0 {
        return gang.pack(offers);
    }
    let worths = gang.worths(offers);
    let fewest = gang.needs(worths.iter().copied()).filter(|&nodes| nodes <= gang.max_nodes)?;
    let search = Search { topology, gang, counts_nodes: fewest <= COUNTED_NODES };
    // The fewest domains can take more nodes than the gang may have. Roomy nodes take fewer.
    let among_roomy = || {
        let is_roomy = |offer: &&Offer| gang.worth(offer.room) >= worths[fewest - 1];
        search.best(&offers.iter().filter(is_roomy).copied().collect::<Offers>())
    };
    search.best(offers).or_else(among_roomy).or_else(|| gang.pack(offers))
}

struct Search<'a> {
    topology: &'a Topology,
    gang: Gang,
    counts_nodes: bool,
}

/// A way to hold some tasks.
#[derive(Clone, Default)]
struct Way<'a> {
    /// The domains of each level and then the nodes, as the digits of one number.
    cost: u128,
    worth: u32,
    /// The room in its narrowest domains, and in the wider ones. Less keeps more of them whole.
    room: (u64, u64),
    domains: Option<Rc<Domains<'a>>>,
}

/// Narrowest domains, shared between the ways that grew from one another.
enum Domains<'a> {
    One(&'a [Offer]),
    Both(Rc<Self>, Rc<Self>),
}

impl Search<'_> {
    fn best(&self, offers: &[Offer]) -> Option<Vec<Share>> {
        let mut to_visit = vec![self.ways(offers, 0, self.gang.tasks).pop()?.domains?];
        let mut chosen = Offers::new();
        while let Some(domains) = to_visit.pop() {
            match &*domains {
                Domains::One(offers) => chosen.extend(*offers),
                Domains::Both(first, second) => to_visit.extend([second.clone(), first.clone()]),
            }
        }
        self.gang.pack(&chosen)
    }

    /// The ways to hold at least `least` tasks in one domain, whose parts are of level `depth`.
    /// Each costs more and is worth more than the one before.
    fn ways<'a>(&self, offers: &'a [Offer], depth: usize, least: u32) -> Vec<Way<'a>> {
        let Self { topology, gang, .. } = *self;
        if depth == topology.depth() {
            return self.ways_on_nodes(offers, least);
        }
        let domain = |offer: &Offer| topology.domain(offer.node, Level(depth));
        let worth =
            |part: &[Offer]| part.iter().fold(0, |sum, it| gang.join(sum, gang.worth(it.room)));
        let parts = offers.chunk_by(|a, b| domain(a) == domain(b));
        let mut parts: Vec<_> = parts.map(|part| (worth(part), part)).collect();
        parts.sort_by_key(|&(worth, _)| Reverse(worth));

        // No cheapest way takes more parts than the roomiest need, so each must bring this much.
        let most = gang.needs(parts.iter().map(|&(worth, _)| worth)).unwrap_or(parts.len());
        let others = parts.iter().take(most.saturating_sub(1)).map(|&(worth, _)| worth);
        let each = others.fold(least, u32::saturating_sub).max(1);
        let digit = 1 << (128 / (topology.depth() + 1) * (topology.depth() - depth));

        parts.retain(|&(worth, _)| worth >= each);
        if depth + 1 == topology.depth() && parts.len() > most {
            // Nor does it take more than that of parts that are the same.
            let mut seen = HashMap::<_, usize>::new();
            parts.retain(|(_, part)| {
                let same = seen.entry((gang.worths(part), room(part))).or_default();
                *same += 1;
                *same <= most
            });
        }

        let mut to_come: u64 = parts.iter().map(|&(worth, _)| u64::from(worth)).sum();
        let mut ways = vec![Way::default()];
        for &(worth, part) in &parts {
            let (mut of_part, room) = (self.ways(part, depth + 1, each), room(part));
            for way in &mut of_part {
                way.cost += digit;
                *if depth + 1 == topology.depth() { &mut way.room.0 } else { &mut way.room.1 } +=
                    room;
            }
            to_come -= u64::from(worth);
            ways = self.combine(&ways, &of_part);
            ways.retain(|way| u64::from(way.worth) + to_come >= least.into());
        }
        ways.retain(|way| way.worth >= least);
        ways
    }

    fn ways_on_nodes<'a>(&self, offers: &'a [Offer], least: u32) -> Vec<Way<'a>> {
        let (mut ways, mut worth, domains) = (Vec::new(), 0, Rc::new(Domains::One(offers)));
        for (nodes, more) in (1..).zip(self.gang.worths(offers)) {
            let before = worth;
            worth = self.gang.join(worth, more);
            if worth > before && worth >= least {
                let is_counted = self.counts_nodes || worth == self.gang.tasks;
                let cost = if is_counted { nodes } else { 0 };
                ways.pop_if(|way: &mut Way| way.cost == cost);
                ways.push(Way { cost, worth, room: (0, 0), domains: Some(domains.clone()) });
            }
        }
        ways
    }

    /// The ways worth keeping, of those so far with or without one of another part.
    fn combine<'a>(&self, so_far: &[Way<'a>], of_part: &[Way<'a>]) -> Vec<Way<'a>> {
        let nothing = Way::default();
        let pairs =
            [&nothing].into_iter().chain(of_part).flat_map(|b| so_far.iter().map(move |a| (a, b)));
        let rated = pairs.map(|(a, b)| {
            let room = (a.room.0 + b.room.0, a.room.1 + b.room.1);
            ((a.cost + b.cost, Reverse(self.gang.join(a.worth, b.worth)), room), a, b)
        });
        let mut rated: Vec<_> = rated.collect();
        rated.sort_by_key(|&(rating, ..)| rating);

        let mut ways: Vec<Way> = Vec::new();
        for ((cost, Reverse(worth), room), a, b) in rated {
            if ways.last().is_none_or(|cheaper| cheaper.worth < worth) {
                let domains = match (a.domains.clone(), b.domains.clone()) {
                    (Some(a), Some(b)) => Some(Rc::new(Domains::Both(a, b))),
                    (a, b) => a.or(b),
                };
                ways.push(Way { cost, worth, room, domains });
            }
        }
        ways
    }
}
