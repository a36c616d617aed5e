//! Why a job does not fit.

use super::{Pass, instant, pack_into, suitable};
use crate::{NodeId, ResourceId, Shape, Wait, pack::pack};

impl Pass<'_> {
    /// Tries the shape on ever less ideal clusters. The first that fails is the deepest cause.
    pub(super) fn diagnose(&self, shape: &Shape) -> Wait {
        let suitable: Vec<_> = suitable(shape).collect();
        let usable: Vec<_> = self.usable(shape).collect();
        let empty = |node, resource| self.capacity(node, resource);
        let now = |node, resource| self.free(node, resource, &instant(self.snapshot.now));
        let in_the_end = |node: NodeId, resource| {
            empty(node, resource).saturating_sub(self.squatted[node.0].get(resource))
        };

        let needed = shape.tasks.div_ceil(shape.tasks_per_node.unwrap_or(shape.max_per_node));
        if suitable.len() < needed as usize {
            return Wait::TooFewNodes { needed };
        }
        let Some(ideal) = pack_into(shape, suitable.iter().copied(), empty) else {
            return Wait::TooLarge { short: lacking(shape, &suitable, empty) };
        };
        let fails =
            |free: &dyn Fn(_, _) -> _| pack_into(shape, usable.iter().copied(), free).is_none();
        if let Err(over_quota) = self.charge(shape, &ideal) {
            over_quota
        } else if fails(&empty) {
            Wait::NodesDown
        } else if !fails(&now) {
            Wait::Shielded
        } else if fails(&in_the_end) {
            Wait::Squatters { short: lacking(shape, &usable, in_the_end) }
        } else {
            Wait::Busy { short: lacking(shape, &usable, now) }
        }
    }
}

/// The resources that would each stop the shape on their own. If it takes several together,
/// those that are short on some node.
fn lacking(
    shape: &Shape,
    nodes: &[NodeId],
    free: impl Fn(NodeId, ResourceId) -> u64,
) -> Vec<ResourceId> {
    let on_one_node = shape.demand.of(shape.tasks_per_node.unwrap_or(shape.tasks).min(shape.tasks));
    let stops_it_alone = |&resource: &ResourceId| {
        let demand = shape.demand.only(|id| id == resource);
        pack(shape, nodes.iter().map(|&node| (node, demand.tasks_in(|id| free(node, id)))))
            .is_none()
    };
    let alone: Vec<_> = on_one_node.iter().map(|(id, _)| id).filter(stops_it_alone).collect();
    if !alone.is_empty() {
        return alone;
    }
    let short_somewhere = on_one_node
        .iter()
        .filter(|&(id, amount)| nodes.iter().any(|&node| free(node, id) < amount));
    short_somewhere.map(|(id, _)| id).collect()
}
