//! What a job is charged for, in cores.

use berth_crds::{quantity, queue::Tariff};
use berth_scheduler::{NodeId, ResourceId, Resources, Shape, Share};

use super::Route;
use crate::{model::resource, schedule::NodeTable};

#[derive(Debug, Default)]
pub struct Prices {
    bytes_a_core: Option<f64>,
    weights: Vec<(ResourceId, f64)>,
}

impl Prices {
    pub fn of(tariff: Option<&Tariff>) -> Self {
        let Some(Tariff { memory_per_cpu, weights }) = tariff else { return Self::default() };
        let bytes = memory_per_cpu.as_ref().and_then(|it| quantity::amount("memory", it));
        Self {
            bytes_a_core: bytes.filter(|&bytes| bytes > 0).map(|bytes| bytes as f64),
            weights: weights.iter().map(|(name, &weight)| (resource::id(name), weight)).collect(),
        }
    }

    fn cores(&self, held: &Resources) -> f64 {
        let amount = |id| held.get(id) as f64;
        let of_memory = self.bytes_a_core.map_or(0.0, |bytes| amount(resource::memory()) / bytes);
        let of_devices = self.weights.iter().map(|&(id, weight)| amount(id) * weight).sum();
        (amount(resource::cpu()) / 1000.0).max(of_memory).max(of_devices)
    }
}

impl Route {
    /// For a job as it is placed, to a thousandth of a core.
    pub(crate) fn rate(&self, shape: &Shape, shares: &[Share], table: &NodeTable) -> f64 {
        let on_node = |&Share { node, tasks }: &Share| {
            let cores = match is_exclusive(shape) {
                true => self.prices.cores(&table.node(node).allocatable),
                false => self.prices.cores(&shape.demand.of(tasks)),
            };
            cores * table.fleet.charge_rate(node)
        };
        (shares.iter().map(on_node).sum::<f64>() * 1000.0).round() / 1000.0
    }

    /// For pods that have no nodes yet.
    pub(crate) fn base_rate(&self, requests: &Resources) -> f64 {
        self.prices.cores(requests)
    }

    /// For one pod that shares its node.
    pub(crate) fn rate_of_pod(&self, requests: &Resources, node: NodeId, table: &NodeTable) -> f64 {
        (self.prices.cores(requests) * table.fleet.charge_rate(node) * 1000.0).round() / 1000.0
    }

    /// For a job on the cheapest nodes that suit it.
    pub(crate) fn lowest_rate(&self, shape: &Shape, table: &NodeTable) -> f64 {
        let asked = self.prices.cores(&shape.demand.of(shape.tasks));
        if !is_exclusive(shape) && !table.fleet.has_charge_rates() {
            return asked;
        }
        let on_nodes_like = |node: NodeId| {
            let whole = &table.node(node).allocatable;
            let fitting = shape.demand.per_task.iter().map(|(id, each)| whole.get(id) / each).min();
            let each =
                fitting.unwrap_or(u64::MAX).min(shape.tasks_per_node.unwrap_or(shape.tasks).into());
            let nodes = (each > 0).then(|| u64::from(shape.tasks).div_ceil(each))?;
            let cores =
                if is_exclusive(shape) { self.prices.cores(whole) * nodes as f64 } else { asked };
            Some(cores * table.fleet.charge_rate(node))
        };
        shape
            .suitable
            .ones()
            .map(NodeId)
            .filter_map(on_nodes_like)
            .reduce(f64::min)
            .unwrap_or(asked)
    }
}

fn is_exclusive(shape: &Shape) -> bool {
    let (seats, all) = resource::seats(true);
    shape.demand.per_node.get(seats) == all
}
