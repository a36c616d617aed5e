//! Deals a gang's pods to nodes so that they keep apart as far as they must.

use berth_scheduler::{NodeId, Share};
use itertools::Itertools;

/// How many pods of some kind each domain has, and how many more than the emptiest it may have.
#[derive(Clone)]
pub struct Tally {
    /// By node.
    pub domains: Vec<Option<usize>>,
    pub counts: Vec<u32>,
    pub max_skew: u32,
    /// The emptiest domain counts as having none.
    pub is_absolute: bool,
}

/// What one step of a deal gives a node.
#[derive(Clone, Copy)]
pub struct Hand {
    pub tasks: u32,
    /// It may be fewer, if the node has no room for more.
    pub is_elastic: bool,
    /// The tasks share a pod.
    pub is_one_pod: bool,
    /// The node gets no second hand.
    pub is_only: bool,
}

impl Tally {
    pub fn least(&self) -> u32 {
        self.counts.iter().copied().min().filter(|_| !self.is_absolute).unwrap_or(0)
    }

    /// How far a node's domain is above the least.
    pub fn skew(&self, node: NodeId, least: u32) -> u32 {
        self.domains[node.0].map_or(0, |domain| self.counts[domain] - least)
    }
}

/// Goes round the domains, and within each fills one node after another. `offers` has the tasks
/// that each node has room for.
pub fn deal(
    mut tasks: u32,
    hand: Hand,
    offers: &[Share],
    mut tallies: Vec<Tally>,
) -> Option<Vec<Share>> {
    let smallest = if hand.is_elastic { 1 } else { hand.tasks.min(tasks) };
    let usable = offers.iter().copied().rev().filter(|offer| offer.tasks >= smallest);
    let cells = usable
        .into_group_map_by(|it| tallies.iter().map(|tally| tally.domains[it.node.0]).collect_vec());
    let mut cells = cells.into_values().sorted_by_key(|cell| cell[0].node).collect_vec();
    let mut dealt = Vec::new();
    while tasks > 0 {
        let (before, least) = (tasks, tallies.iter().map(Tally::least).collect_vec());
        for cell in &mut cells {
            let Some(offer) = cell.last_mut().filter(|_| tasks > 0) else { continue };
            if tallies
                .iter()
                .zip(&least)
                .any(|(it, &least)| it.skew(offer.node, least) >= it.max_skew)
            {
                continue;
            }
            let given = hand.tasks.min(tasks).min(offer.tasks);
            for tally in &mut tallies {
                if let Some(domain) = tally.domains[offer.node.0] {
                    tally.counts[domain] += if hand.is_one_pod { 1 } else { given };
                }
            }
            dealt.push((offer.node, given));
            (tasks, offer.tasks) = (tasks - given, offer.tasks - given);
            cell.pop_if(|offer| hand.is_only || offer.tasks == 0);
        }
        if tasks == before {
            return None;
        }
    }
    let is_even = |tally: &Tally| {
        let least = tally.least();
        dealt.iter().all(|&(node, _)| tally.skew(node, least) <= tally.max_skew)
    };
    let by_node = dealt.iter().copied().into_grouping_map().sum();
    let shares = by_node.into_iter().sorted().map(|(node, tasks)| Share { node, tasks });
    tallies.iter().all(is_even).then(|| shares.collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    const ONE_TASK: Hand = Hand { tasks: 1, is_elastic: false, is_one_pod: true, is_only: false };

    /// The tasks on four nodes in two zones.
    fn dealt(tasks: u32, hand: Hand, room: [u32; 4], counts: [u32; 2]) -> Option<[u32; 4]> {
        let domains = [0, 0, 1, 1].map(Some).into();
        let zones = Tally { domains, counts: counts.into(), max_skew: 1, is_absolute: false };
        let offers = (0..4).map(|at| Share { node: NodeId(at), tasks: room[at] }).collect_vec();
        let mut on_nodes = [0; 4];
        deal(tasks, hand, &offers, vec![zones])?
            .iter()
            .for_each(|it| on_nodes[it.node.0] = it.tasks);
        Some(on_nodes)
    }

    #[test]
    fn domains_are_evened_out_and_nodes_are_filled() {
        assert_eq!(dealt(7, ONE_TASK, [3; 4], [0, 0]), Some([3, 1, 3, 0]));
        assert_eq!(dealt(3, ONE_TASK, [3; 4], [5, 0]), Some([0, 0, 3, 0]));
    }

    #[test]
    fn a_full_domain_holds_the_others_back() {
        assert_eq!(dealt(3, ONE_TASK, [4, 4, 1, 0], [0, 0]), Some([2, 0, 1, 0]));
        assert_eq!(dealt(4, ONE_TASK, [4, 4, 1, 0], [0, 0]), None);
    }

    #[test]
    fn a_pod_of_many_tasks_counts_once() {
        let pod = Hand { tasks: u32::MAX, is_elastic: true, is_one_pod: true, is_only: true };
        assert_eq!(dealt(9, pod, [4, 4, 1, 0], [0, 0]), Some([4, 4, 1, 0]));
    }
}
