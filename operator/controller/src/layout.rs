//! The operator's view of nodes and policy, for a cluster that exists only as manifests.

use berth_crds::{
    Account, HostList, License, NodeClass, Queue, Walltime, account::Budget, hpc_job::Placement,
};
use berth_scheduler::{
    self as planner, Demand, Hardware, NodeId, NodeSet, PartyId, Peers, Quota, Shape, Share, Wishes,
};
use k8s_openapi::api::core::v1::{Namespace, Node, PodSpec};
use kube::core::DeserializeGuard;

use crate::{
    index::{Change, Index, Store},
    model::{View, resource, rules::PodRules},
    policy::{Cap, Family, Parties, Refusal, Request, Route, Routing, Stake},
    schedule::NodeTable,
};

#[derive(Default)]
pub struct Manifests {
    pub nodes: Vec<Node>,
    pub namespaces: Vec<Namespace>,
    pub classes: Vec<NodeClass>,
    pub queues: Vec<Queue>,
    pub accounts: Vec<Account>,
    pub licenses: Vec<License>,
}

/// Nodes are numbered as the planner numbers them.
pub struct Layout {
    index: Index,
    table: NodeTable,
}

impl Layout {
    pub fn new(manifests: Manifests) -> Self {
        fn fill<V: View>(store: &mut Store<V>, objects: impl Iterator<Item = V::Object>) {
            objects.for_each(|object| drop(store.apply(Change::put(object))));
        }
        fn guarded<K>(objects: Vec<K>) -> impl Iterator<Item = DeserializeGuard<K>> {
            objects.into_iter().map(|object| DeserializeGuard(Ok(object)))
        }
        let mut index = Index::default();
        fill(&mut index.nodes, manifests.nodes.into_iter());
        fill(&mut index.namespaces, manifests.namespaces.into_iter());
        fill(&mut index.classes, guarded(manifests.classes));
        fill(&mut index.queues, guarded(manifests.queues));
        fill(&mut index.accounts, guarded(manifests.accounts));
        fill(&mut index.licenses, guarded(manifests.licenses));
        index.link();
        Self { table: NodeTable::new(&index), index }
    }

    /// All nodes, empty.
    pub fn nodes(&self) -> Vec<planner::Node> {
        let empty = |node| {
            let node = self.table.node(NodeId(node));
            let mut capacity = node.allocatable.clone();
            capacity.extend([resource::seats(true)]);
            planner::Node { capacity, up: node.up, holds: Vec::new() }
        };
        (0..self.table.names().count()).map(empty).collect()
    }

    pub fn hardware(&self) -> &Hardware {
        &self.table.fleet.hardware
    }

    /// The names of the topology's levels, widest first.
    pub fn levels(&self) -> &[String] {
        &self.table.fleet.levels
    }

    pub fn host_list(&self, nodes: &NodeSet) -> String {
        self.table.host_list(nodes.ones().map(NodeId))
    }

    /// The nodes of a host list, and its names that match none.
    pub fn named(&self, list: &HostList) -> (NodeSet, Vec<String>) {
        self.table.named(list)
    }

    pub fn routing(&self, queue: &str) -> Option<&Routing> {
        self.index.routing(queue)
    }

    pub fn family(&self) -> &Family {
        &self.index.family
    }

    /// The nodes that a plain job may use by a route, and a sentence for each name in the route or
    /// the placement that leads nowhere.
    pub fn suitable(&self, route: &Route, placement: &Placement) -> (NodeSet, Vec<String>) {
        let rules = PodRules::new(&PodSpec::default(), Vec::new());
        let eligibility = self.table.check(&self.index, route, placement, &rules);
        (eligibility.suitable, eligibility.misses)
    }

    /// What an MPI job asks of those nodes.
    pub fn wishes(&self, route: &Route, placement: &Placement, suitable: &NodeSet) -> Wishes {
        self.table.fleet.wishes(placement, true, route, suitable)
    }

    /// Why a route would not take a new job.
    pub fn refusal(
        &self,
        route: &Route,
        namespace: &str,
        has_user: bool,
        shape: &Shape,
        walltime: Walltime,
        priority: i32,
    ) -> Option<Refusal> {
        let listed = self.index.namespaces.named(namespace).map(|it| it.labels.clone());
        let mut labels = listed.unwrap_or_default();
        labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
        let (resources, walltime) = (shape.demand.of(shape.tasks), Some(walltime));
        let request =
            Request { namespace: &labels, has_user, resources, nodes: 1, walltime, priority };
        route.refusal(&request).or_else(|| route.closure(0))
    }

    /// Each cap over a job, with its quota and, for a budget, its terms.
    pub fn caps<'a>(&'a self, stake: &Stake<'a>) -> Vec<(Cap<'a>, Quota, Option<Budget>)> {
        let caps = stake.caps(&self.index);
        caps.filter_map(|cap| Some((cap, cap.quota(&self.index)?, cap.budget(&self.index))))
            .collect()
    }

    pub fn party<'a>(
        &'a self,
        parties: &mut Parties<'a>,
        account: &'a str,
        user: &'a str,
    ) -> PartyId {
        parties.enter(&self.index, account, user)
    }

    /// The cores that a job is charged for.
    pub fn rate(&self, route: &Route, shape: &Shape, shares: &[Share]) -> f64 {
        route.rate(shape, shares, &self.table)
    }

    pub fn lowest_rate(&self, route: &Route, shape: &Shape) -> f64 {
        route.lowest_rate(shape, &self.table)
    }

    /// The nodes with which a node's speed is compared, and the seconds for which a suspect rests.
    pub fn peers(&self, node: NodeId) -> Option<(Peers, u32)> {
        self.table.fleet.peers(node).map(|(peers, it)| (peers, it.probation_after().seconds()))
    }

    /// Of tasks of one core. Seats matter only where some job is exclusive.
    pub fn demand(bytes_a_task: u64, is_exclusive: Option<bool>) -> Demand {
        Demand {
            per_task: [(resource::cpu(), 1000), (resource::memory(), bytes_a_task)]
                .into_iter()
                .collect(),
            per_node: is_exclusive.map(resource::seats).into_iter().collect(),
            ..Demand::default()
        }
    }
}
