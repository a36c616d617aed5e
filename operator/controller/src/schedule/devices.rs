//! Counts the devices that waiting jobs ask for, as resources of their nodes.
//!
//! kube-scheduler picks the devices. This only has to pick nodes on which it can.

use std::{
    collections::{HashMap, HashSet},
    time::{Duration, Instant},
};

use berth_scheduler::{Demand, NodeId, ResourceId, Resources};
use indexmap::IndexMap;
use itertools::Itertools;
use k8s_openapi::api::resource::v1::{Device, ResourceSliceSpec};
use roaring::RoaringBitmap;

use super::{Candidate, NodeTable};
use crate::{
    index::Index,
    model::{
        Key,
        device::{DeviceKind, DeviceName},
    },
};

/// Of a device that several claims or several nodes can share.
const PLENTY: u64 = u32::MAX as u64;

/// Selectors that take longer over all devices are taken to match, as the planner waits for them.
const PATIENCE: Duration = Duration::from_secs(1);

/// Which devices are of which kind. That takes CEL, so it is kept until a slice changes.
#[derive(Default)]
pub struct Inventory {
    /// `None` if not known.
    devices: Option<IndexMap<DeviceName, Whereabouts>>,
    kinds: HashMap<DeviceKind, RoaringBitmap>,
    too_slow: HashSet<DeviceKind>,
}

struct Whereabouts {
    /// `None` if it is attached by a network.
    node: Option<String>,
    is_shared: bool,
}

/// The devices of one pass.
#[derive(Default)]
pub struct Devices {
    pub everywhere: Resources,
    pub on_nodes: Vec<(NodeId, Resources)>,
    /// By the pod that holds them.
    pub held: HashMap<Key, Resources>,
    /// Those of claims whose pods have ended, which are about to be freed.
    pub loose: Vec<(NodeId, Resources)>,
    /// For a kind, the others that all its devices are of too.
    wider: Vec<(ResourceId, ResourceId)>,
}

impl Inventory {
    pub fn forget(&mut self) {
        self.devices = None;
        self.kinds.clear();
    }

    pub(super) fn count(
        &mut self,
        candidates: &[Candidate],
        table: &NodeTable,
        index: &Index,
    ) -> Devices {
        let wanted = candidates.iter().flat_map(|it| &it.profile.devices);
        let wanted = wanted.unique_by(|it| it.resource).collect_vec();
        self.kinds.retain(|kind, _| wanted.contains(&kind));
        self.too_slow.retain(|kind| wanted.contains(&kind));
        if wanted.is_empty() {
            return Devices::default();
        }
        let all = self.devices.get_or_insert_with(|| listed(index).map(whereabouts).collect());
        for kind in wanted {
            self.kinds.entry(kind.clone()).or_insert_with(|| {
                let (matches, began) = (kind.matcher(), Instant::now());
                let mut is_given_up = || {
                    self.too_slow.contains(kind)
                        || (began.elapsed() > PATIENCE && self.too_slow.insert(kind.clone()))
                };
                let matching =
                    listed(index).filter(|(slice, it)| is_given_up() || matches(&slice.driver, it));
                matching
                    .filter_map(|it| Some(all.get_index_of(&whereabouts(it).0)? as u32))
                    .collect()
            });
        }

        let kinds_of = |device: usize, each: u64| -> Resources {
            let kinds = self.kinds.iter().filter(|(_, members)| members.contains(device as u32));
            kinds.map(|(kind, _)| (kind.resource, each)).collect()
        };
        let mut devices = Devices::default();
        for (at, Whereabouts { node, is_shared }) in all.values().enumerate() {
            match node.as_ref().map(|name| table.id(name)) {
                None => devices.everywhere.raise_to(&kinds_of(at, PLENTY)),
                Some(node) => {
                    let amounts = kinds_of(at, if *is_shared { PLENTY } else { 1 });
                    devices.on_nodes.extend(node.map(|node| (node, amounts)));
                }
            }
        }
        for allocation in index.allocations.values() {
            let is_there =
                |pod: &&Key| index.pods.get(pod).is_some_and(|it| it.holding().is_some());
            let holder = allocation.pods.iter().find(is_there);
            for (at, _, place) in allocation.devices.iter().filter_map(|it| all.get_full(it)) {
                let Some(node) = place.node.as_ref().and_then(|name| table.id(name)) else {
                    continue;
                };
                match holder {
                    Some(pod) => *devices.held.entry(pod.clone()).or_default() += &kinds_of(at, 1),
                    None => devices.loose.push((node, kinds_of(at, 1))),
                }
            }
        }
        let pairs = self.kinds.iter().cartesian_product(&self.kinds);
        let nested = pairs.filter(|((a, inner), (b, outer))| {
            a != b && !inner.is_empty() && inner.is_subset(outer)
        });
        devices.wider = nested.map(|((a, _), (b, _))| (a.resource, b.resource)).collect();
        devices
    }
}

impl Devices {
    /// Whoever takes an A100 also takes one of all GPUs.
    pub fn widen(&self, asked: &Resources) -> Resources {
        let also = self.wider.iter().map(|&(narrow, wide)| (wide, asked.get(narrow)));
        asked.iter().chain(also).collect()
    }

    pub fn widen_demand(&self, Demand { per_task, per_node, floor }: &Demand) -> Demand {
        Demand {
            per_task: self.widen(per_task),
            per_node: self.widen(per_node),
            floor: floor.clone(),
        }
    }
}

/// Only the latest generation of a pool counts.
fn listed(index: &Index) -> impl Iterator<Item = (&ResourceSliceSpec, &Device)> {
    let slices = || index.slices.values().map(|slice| &slice.0);
    let latest = slices().map(|it| ((&it.driver, &it.pool.name), it.pool.generation));
    let latest = latest.into_grouping_map().max();
    let current =
        slices().filter(move |it| latest[&(&it.driver, &it.pool.name)] == it.pool.generation);
    current.flat_map(|slice| slice.devices.iter().flatten().map(move |device| (slice, device)))
}

fn whereabouts((slice, device): (&ResourceSliceSpec, &Device)) -> (DeviceName, Whereabouts) {
    let place = Whereabouts {
        node: slice.node_name.clone().or_else(|| device.node_name.clone()),
        is_shared: device.allow_multiple_allocations == Some(true),
    };
    ([&slice.driver, &slice.pool.name, &device.name].map(String::clone), place)
}
