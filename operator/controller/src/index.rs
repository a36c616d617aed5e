//! The cluster as last seen.

mod store;
mod watch;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_crds::QueueSpec;
use berth_scheduler::{ResourceId, Resources};
use k8s_openapi::api::core::v1::Toleration;
use kube::core::SelectorExt;

use self::store::{Delta, Store};
pub use self::{
    store::Change,
    watch::{Update, Watches},
};
use crate::model::{
    Key,
    job::Job,
    member::Membership,
    node::{Node, NodeClass},
    pod::Pod,
    policy::{LimitRange, Limits, ResourceQuota},
    reservation::Reservation,
};

#[derive(Default)]
pub struct Index {
    pub jobs: Store<Job>,
    pub pods: Store<Pod>,
    pub nodes: Store<Node>,
    pub classes: Store<NodeClass>,
    pub queues: Store<QueueSpec>,
    pub reservations: Store<Reservation>,
    pub quotas: Store<ResourceQuota>,
    pub limit_ranges: Store<LimitRange>,
    /// Berth's own pods, by job and then by name.
    gangs: HashMap<Key, BTreeMap<String, Arc<Pod>>>,
}

impl Index {
    pub fn is_synced(&self) -> bool {
        self.jobs.is_synced()
            && self.pods.is_synced()
            && self.nodes.is_synced()
            && self.classes.is_synced()
            && self.queues.is_synced()
            && self.reservations.is_synced()
            && self.quotas.is_synced()
            && self.limit_ranges.is_synced()
    }

    pub fn apply_pod(&mut self, change: Change<Pod>) -> Vec<Delta<Pod>> {
        let deltas = self.pods.apply(change);
        let job = |pod: &Arc<Pod>| pod.membership.as_ref().map(|it| it.job.clone());
        for Delta { key, old, new } in &deltas {
            if let Some(job) = old.as_ref().and_then(job)
                && let Some(gang) = self.gangs.get_mut(&job)
                && gang.remove(&key.id).is_some()
                && gang.is_empty()
            {
                self.gangs.remove(&job);
            }
            if let Some((job, pod)) = new.as_ref().and_then(job).zip(new.clone()) {
                self.gangs.entry(job).or_default().insert(key.id.clone(), pod);
            }
        }
        deltas
    }

    /// The pods of all of a job's attempts.
    pub fn pods_of(&self, job: &Key) -> impl Iterator<Item = (&Pod, &Membership)> {
        let pods = self.gangs.get(job).into_iter().flat_map(BTreeMap::values);
        pods.filter_map(|pod| Some((&**pod, pod.membership.as_deref()?)))
    }

    pub fn pod_of(&self, job: &Key, name: &str) -> Option<(&Pod, &Membership)> {
        let pod = self.gangs.get(job)?.get(name)?;
        Some((pod, pod.membership.as_deref()?))
    }

    /// The jobs with a pod on a node.
    pub fn jobs_on(&self, node: &str) -> impl Iterator<Item = &Key> {
        let is_there = move |pod: &Arc<Pod>| pod.holding().is_some_and(|(held, _)| held == node);
        self.gangs.iter().filter(move |(_, pods)| pods.values().any(is_there)).map(|(job, _)| job)
    }

    pub fn is_overfull(&self, node: &str) -> bool {
        let there =
            self.pods.values().filter_map(|pod| pod.holding()).filter(|&(held, _)| held == node);
        let used: Resources = there.flat_map(|(_, requests)| requests.iter()).collect();
        self.nodes
            .named(node)
            .is_none_or(|node| used.iter().any(|(id, amount)| amount > node.capacity(id)))
    }

    pub fn has_unsettled_reservations(&self) -> bool {
        self.reservations.values().any(|it| !it.is_settled())
    }

    pub fn required_limits(&self, namespace: &str) -> Limits {
        let of_quotas = self.quotas.in_namespace(namespace).map(|(_, it)| it.required_limits());
        let of_ranges = self.limit_ranges.in_namespace(namespace).map(|(_, it)| it.required_limits);
        let either =
            |a: Limits, b: Limits| Limits { cpu: a.cpu || b.cpu, memory: a.memory || b.memory };
        of_quotas.chain(of_ranges).fold(Limits::default(), either)
    }

    /// What Berth's own pods count as against a quota.
    pub fn charged_to(&self, quota: &ResourceQuota) -> Resources {
        let pods =
            self.pods.in_namespace(&quota.namespace).filter(|(_, pod)| pod.holding().is_some());
        let members = pods.filter_map(|(_, pod)| pod.membership.as_deref());
        members.filter(|it| quota.covers(&it.scope)).flat_map(|it| it.charge.iter()).collect()
    }

    /// The most of a resource that the namespace lets one pod have.
    pub fn pod_maximum(&self, namespace: &str, resource: ResourceId) -> u64 {
        let maxima = self.limit_ranges.in_namespace(namespace).flat_map(|(_, range)| &range.maxima);
        maxima.map(|max| max.get(resource)).filter(|&max| max > 0).min().unwrap_or(u64::MAX)
    }

    pub fn classes_of_queue(&self, queue: &str) -> &[String] {
        self.queues.named(queue).map_or(&[], |queue| &queue.node_classes)
    }

    /// Whether a node is in one of some classes. An empty list stands for every node.
    pub fn in_any_class(&self, node: &Node, names: &[String]) -> bool {
        let mut classes = names.iter().filter_map(|name| self.classes.named(name));
        names.is_empty() || classes.any(|class| class.selector.matches(&node.labels))
    }

    /// The tolerations that a job gets on a node, from those of its classes that the job may use.
    pub fn granted_tolerations(
        &self,
        queue: &str,
        of_job: &[String],
        node: &Node,
    ) -> Vec<&Toleration> {
        let of_queue = self.classes_of_queue(queue);
        let may_use =
            |name| of_queue.is_empty() || of_queue.contains(name) || of_job.contains(name);
        let classes = self
            .classes
            .in_namespace("")
            .filter(|(key, class)| may_use(&key.id) && class.selector.matches(&node.labels));
        classes.flat_map(|(_, class)| &class.spec.tolerations).collect()
    }
}
