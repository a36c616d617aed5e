//! What the NodeClasses say about the nodes: their order, their topology and their scarcity.

use std::{collections::BTreeMap, iter::zip, sync::Arc};

use berth_crds::{
    NodeClassSpec, hostlist::natural_order, hpc_job::Placement, node_class::SlowNodes,
};
use berth_scheduler::{
    Hardware, Level, NodeId, NodeSet, Peers, ResourceId, Scarcity, Span, SpillLimit, Step,
    Topology, Wishes,
};
use itertools::Itertools;
use kube::core::SelectorExt;

use crate::{
    index::Index,
    model::{
        lap::digest,
        node::{Node, NodeClass},
        resource,
    },
    policy::Route,
};

pub struct Fleet {
    /// By name.
    pub classes: Vec<Class>,
    /// The names of the levels of all classes, widest first.
    pub levels: Vec<String>,
    pub hardware: Hardware,
    /// For each node and level, the value of its label.
    paths: Vec<Vec<Step<String>>>,
    own_class: Vec<Option<usize>>,
    unclassed: NodeSet,
}

pub struct Class {
    pub name: String,
    pub spec: NodeClassSpec,
    pub nodes: NodeSet,
}

impl Fleet {
    /// With the nodes in topology order, which numbers them.
    pub fn new(index: &Index) -> (Self, Vec<Arc<Node>>) {
        let classes = index.classes.values().map(|class| &**class).collect_vec();
        let levels = merge_levels(&classes);
        let stand = |node: &Arc<Node>| {
            let within =
                classes.iter().positions(|it| it.selector.matches(&node.labels)).collect_vec();
            let path = path(node, within.iter().map(|&class| classes[class]), &levels);
            (node.clone(), within, path)
        };
        let mut stands = index.nodes.values().map(stand).collect_vec();
        stands.sort_by(|(a, _, a_path), (b, _, b_path)| {
            (a_path.iter().map(naturally).cmp(b_path.iter().map(naturally)))
                .then_with(|| natural_order(&a.name).cmp(&natural_order(&b.name)))
        });
        let (nodes, memberships, paths): (Vec<_>, Vec<_>, Vec<_>) = stands.into_iter().multiunzip();

        let class = |(id, class): (usize, &NodeClass)| Class {
            name: class.version.name.clone(),
            spec: class.spec.clone(),
            nodes: memberships.iter().positions(|within| within.contains(&id)).collect(),
        };
        let classes = classes.into_iter().enumerate().map(class).collect_vec();
        let sizes = classes.iter().map(|class| class.nodes.count_ones(..)).collect_vec();
        let smallest = |within: &Vec<usize>| within.iter().copied().min_by_key(|&it| sizes[it]);
        let weight =
            |within: &[usize]| within.iter().filter_map(|&it| classes[it].spec.weight).max();
        let weighted = zip(&nodes, &memberships)
            .map(|(node, within)| (&node.allocatable, weight(within).unwrap_or(0)));
        let hardware = Hardware {
            topology: Arc::new(Topology::new(&paths)),
            scarcity: Scarcity::new(resource::cpu(), scarce_resources(&nodes), weighted),
            spill_limits: classes.iter().filter_map(Class::spill_limit).collect(),
        };
        let own_class = memberships.iter().map(smallest).collect();
        let unclassed = memberships.iter().positions(Vec::is_empty).collect();
        (Self { classes, levels, hardware, paths, own_class, unclassed }, nodes)
    }

    pub fn classes_of(&self, node: NodeId) -> impl Iterator<Item = &Class> {
        self.classes.iter().filter(move |class| class.nodes.contains(node.0))
    }

    /// An empty list stands for every node.
    pub fn is_in_any(&self, node: NodeId, classes: &[String]) -> bool {
        classes.is_empty() || self.classes_of(node).any(|class| classes.contains(&class.name))
    }

    /// The highest that any of a node's classes sets.
    pub fn charge_rate(&self, node: NodeId) -> f64 {
        self.classes_of(node).filter_map(|it| it.spec.charge_rate).reduce(f64::max).unwrap_or(1.0)
    }

    pub fn has_charge_rates(&self) -> bool {
        self.classes.iter().any(|class| class.spec.charge_rate.is_some())
    }

    /// The smallest class that a node is in.
    pub fn own_class(&self, node: NodeId) -> Option<&Class> {
        self.own_class[node.0].map(|class| &self.classes[class])
    }

    /// In the order of their quotas.
    pub fn spill_classes(&self) -> impl Iterator<Item = &Class> {
        self.classes.iter().filter(|class| class.spec.spill.is_some())
    }

    pub fn level(&self, name: &str) -> Option<Level> {
        self.levels.iter().position(|level| level == name).map(Level)
    }

    pub fn step(&self, node: NodeId, level: Level) -> &Step<String> {
        &self.paths[node.0][level.0]
    }

    /// The nodes with which a node's speed is compared, and their settings. `None` if it is not.
    pub fn peers(&self, node: NodeId) -> Option<(Peers, SlowNodes)> {
        let class = self.own_class(node);
        let nodes = class.map_or(&self.unclassed, |class| &class.nodes);
        // Of its classes' settings, the most lenient.
        let all = || self.classes_of(node).filter_map(|class| class.spec.slow_nodes);
        let settings = SlowNodes {
            detect: all().filter_map(|it| it.detect).min(),
            max_share: all().filter_map(|it| it.max_share).min_by_key(|share| share.0),
            probation_after: all().filter_map(|it| it.probation_after).min(),
        };
        let peers = Peers {
            class: digest(class.map(|class| &class.name)),
            nodes: nodes.count_ones(..),
            percent: settings.max_share().0,
        };
        (settings.detect != Some(false)).then_some((peers, settings))
    }

    /// What a placement asks of its suitable nodes.
    pub fn wishes(
        &self,
        placement: &Placement,
        is_mpi: bool,
        route: &Route,
        suitable: &NodeSet,
    ) -> Wishes {
        let narrowest = placement.topology.as_ref().and_then(|it| self.level(&it.within));
        let levels = self.hardware.topology.levels().rev().filter(|&level| {
            Some(level) == narrowest
                || (Some(level) < narrowest
                    && !self.hardware.topology.located(level).is_disjoint(suitable))
        });
        let stays_in_one_class = is_mpi && placement.node_classes.is_empty();
        Wishes {
            is_exclusive: placement.exclusive,
            max_nodes: placement.max_nodes.into_iter().chain(route.max_nodes()).min(),
            is_compact: placement.compact,
            pools: if stays_in_one_class {
                self.pools(route.node_classes(), suitable)
            } else {
                Vec::new()
            },
            within: levels.collect(),
            relax_after: placement.topology.as_ref().and_then(|it| Some(it.relax_after?.seconds())),
            ..Wishes::default()
        }
    }

    /// The classes that a job could stay in, or none if one of them has all its nodes.
    fn pools(&self, of_queue: &[String], suitable: &NodeSet) -> Vec<NodeSet> {
        let classes =
            self.classes.iter().filter(|it| of_queue.is_empty() || of_queue.contains(&it.name));
        let pools = classes.map(|class| &class.nodes).chain([&self.unclassed]);
        let pools = pools.filter(|nodes| !nodes.is_disjoint(suitable)).collect_vec();
        let is_free = pools.iter().any(|nodes| suitable.is_subset(nodes));
        pools.into_iter().filter(|_| !is_free).cloned().collect()
    }
}

impl Class {
    fn spill_limit(&self) -> Option<SpillLimit> {
        let spill = self.spec.spill.as_ref()?;
        Some(SpillLimit {
            nodes: self.nodes.clone(),
            percent: spill.max_share.map_or(100, |share| share.0),
            max_walltime: spill.max_walltime.map_or(Span::ENDLESS, |it| Span::of(it.seconds())),
        })
    }
}

/// Levels of one name are one level, whatever else their classes have above or below it.
fn merge_levels(classes: &[&NodeClass]) -> Vec<String> {
    let mut levels: Vec<String> = Vec::new();
    for class in classes {
        let mut narrower = levels.len();
        for level in class.spec.topology.iter().rev() {
            narrower = levels.iter().position(|name| *name == level.name).unwrap_or_else(|| {
                levels.insert(narrower, level.name.clone());
                narrower
            });
        }
    }
    levels
}

/// Where a node stands at each level, by the first of its classes to have that level.
fn path<'a>(
    node: &Node,
    classes: impl Iterator<Item = &'a NodeClass> + Clone,
    levels: &[String],
) -> Vec<Step<String>> {
    let step = |name: &String| {
        let level = classes.clone().flat_map(|it| &it.spec.topology).find(|it| it.name == *name);
        level.map_or(Step::Skipped, |it| {
            node.labels.get(&it.label).cloned().map_or(Step::Unknown, Step::In)
        })
    };
    levels.iter().map(step).collect()
}

fn naturally(step: &Step<String>) -> Step<impl Ord> {
    match step {
        Step::In(name) => Step::In(natural_order(name)),
        Step::Unknown => Step::Unknown,
        Step::Skipped => Step::Skipped,
    }
}

/// GPUs, then other devices that at most half the nodes have, and then memory. A network card that
/// most nodes have must not push small jobs onto the rest.
fn scarce_resources(nodes: &[Arc<Node>]) -> Vec<ResourceId> {
    let mut owners = BTreeMap::<ResourceId, usize>::new();
    for (id, _) in nodes.iter().flat_map(|node| node.allocatable.iter()) {
        *owners.entry(id).or_default() += 1;
    }
    let devices = owners.into_iter().filter_map(|(id, owners)| {
        let name = resource::name(id);
        let is_gpu = name.contains("gpu") || name.starts_with("nvidia.com/mig");
        let is_scarce = name.contains('/') && (is_gpu || 2 * owners <= nodes.len());
        is_scarce.then_some((!is_gpu, owners, name, id))
    });
    devices.sorted().map(|(.., id)| id).chain([resource::memory()]).collect()
}
