//! The cluster as last seen.

mod guests;
mod jobs;
mod store;
mod watch;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_crds::Reason;
use berth_scheduler::{ResourceId, Resources, Time};
use k8s_openapi::api::core::v1::Toleration;
use kube::core::SelectorExt;

use self::jobs::Jobs;
pub use self::{
    store::{Change, Delta, Store},
    watch::{Update, Watches},
};
use crate::model::{
    Key,
    account::Account,
    device::{Allocation, Slice},
    identity::{Namespace, Policy, PolicyBinding, USER_POLICY},
    job::LiveJob,
    license::License,
    member::Membership,
    node::{Node, NodeClass},
    order::Request,
    pod::Pod,
    policy::{LimitRange, Limits, ResourceQuota},
    queue::Queue,
    reservation::Reservation,
};
use crate::policy::{self, Family, Route, Routing};

#[derive(Default)]
pub struct Index {
    pub jobs: Jobs,
    pub pods: Store<Pod>,
    pub nodes: Store<Node>,
    pub classes: Store<NodeClass>,
    pub queues: Store<Queue>,
    pub accounts: Store<Account>,
    pub licenses: Store<License>,
    pub namespaces: Store<Namespace>,
    pub policies: Store<Policy>,
    pub bindings: Store<PolicyBinding>,
    pub reservations: Store<Reservation>,
    pub quotas: Store<ResourceQuota>,
    pub limit_ranges: Store<LimitRange>,
    pub slices: Store<Slice>,
    pub allocations: Store<Allocation>,
    pub requests: Store<Request>,
    /// The pods that Berth has placed, by job and then by name.
    gangs: BTreeMap<Key, BTreeMap<String, Arc<Pod>>>,
    /// By queue.
    routings: HashMap<String, Routing>,
    pub family: Family,
}

impl Index {
    pub fn is_synced(&self) -> bool {
        self.jobs.is_synced()
            && self.pods.is_synced()
            && self.nodes.is_synced()
            && self.classes.is_synced()
            && self.queues.is_synced()
            && self.accounts.is_synced()
            && self.licenses.is_synced()
            && self.namespaces.is_synced()
            && self.policies.is_synced()
            && self.bindings.is_synced()
            && self.reservations.is_synced()
            && self.quotas.is_synced()
            && self.limit_ranges.is_synced()
            && self.slices.is_synced()
            && self.allocations.is_synced()
            && self.requests.is_synced()
    }

    pub fn apply_pod(&mut self, change: Change<Pod>) -> Vec<Delta<Pod>> {
        let deltas = self.pods.apply(change);
        let job = |pod: &Arc<Pod>| pod.membership.as_ref().map(|it| it.job.clone());
        for delta @ Delta { key, old, new } in &deltas {
            self.jobs.guests.observe(delta);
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

    /// Works out what follows from the specs of Queues and Accounts.
    pub fn link(&mut self) {
        let routing =
            |queue: &Arc<Queue>| (queue.name().into(), Routing::from(queue, &self.queues));
        self.routings = self.queues.values().map(routing).collect();
        self.family = Family::new(&self.accounts);
    }

    pub fn routing(&self, queue: &str) -> Option<&Routing> {
        self.routings.get(queue)
    }

    /// The route that a job has started by, as far as its queues still exist.
    pub fn route_of(&self, job: LiveJob) -> Option<Arc<Route>> {
        let names = job.status.route().map(String::as_str);
        let mut known = self.routing(&job.spec.queue).into_iter().flat_map(|it| &it.routes);
        known.find(|route| route.names().eq(names.clone())).cloned().or_else(|| {
            self.queues.named(job.status.queue.as_ref()?)?;
            let queues = names.filter_map(|name| self.queues.named(name)).cloned();
            Some(Arc::new(Route::through(queues.collect())))
        })
    }

    /// Whether a job's queue exists, and took the job before any closing.
    pub fn accepts(&self, job: LiveJob) -> bool {
        let array = job.job.key.in_array().and_then(|(array, _)| self.jobs.get(&array)?.live());
        let live @ LiveJob { job, spec, status } = array.unwrap_or(job);
        let came_before = |closed_at| match status.route().next() {
            Some(queue) => *queue == spec.queue,
            None => {
                status.reason != Some(Reason::QueueClosed)
                    && job.arrival.0 < closed_at
                    && !live.is_edited()
            }
        };
        self.queues.named(&spec.queue).is_some_and(|queue| queue.closed_at.is_none_or(came_before))
    }

    /// A job's `spec.user`, if the policy that checks it was in force when the job was created.
    pub fn checked_user<'a>(&self, LiveJob { job, spec, .. }: LiveJob<'a>) -> Option<&'a String> {
        let user = spec.user.as_ref()?;
        let since = self.policies.named(USER_POLICY)?.0.max(self.bindings.named(USER_POLICY)?.0);
        (since <= job.arrival.0).then_some(user)
    }

    /// What each account and those within it have been charged, in its budget's period or else ever.
    pub fn spending(&self, now: Time) -> HashMap<&str, u64> {
        let mut spending = HashMap::<_, u64>::new();
        for (account, ledger) in self.accounts.values().filter_map(|it| Some((it, it.ledger()?))) {
            for above in
                self.family.lineage(account.name()).filter_map(|it| self.accounts.named(it))
            {
                let sum = spending.entry(above.name()).or_default();
                *sum = sum.saturating_add(policy::spent(ledger, above.period(), now));
            }
        }
        spending
    }

    /// The indices of an array that have pods.
    pub fn indices_with_pods(&self, array: &Key) -> impl Iterator<Item = &Key> {
        self.gangs.range(array.indices()).map(|(index, _)| index)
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

    /// The tolerations that a job gets on a node, from those of its classes that the job may use.
    pub fn granted_tolerations(
        &self,
        of_queue: &[String],
        of_job: &[String],
        node: &Node,
    ) -> Vec<&Toleration> {
        let may_use =
            |name| of_queue.is_empty() || of_queue.contains(name) || of_job.contains(name);
        let classes = self
            .classes
            .in_namespace("")
            .filter(|(key, class)| may_use(&key.id) && class.selector.matches(&node.labels));
        classes.flat_map(|(_, class)| &class.spec.tolerations).collect()
    }
}
