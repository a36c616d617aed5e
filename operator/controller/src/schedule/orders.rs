//! Which waiting gangs ask an autoscaler for nodes, and for what.

use std::{collections::HashMap, sync::Arc};

use berth_crds::{Reason, labels};
use berth_scheduler::{Decision, Explainer, NodeId, Plan, Resources, Shape, Snapshot, Wait};
use itertools::Itertools;
use k8s_openapi::api::core::v1::{Container, NodeSelectorTerm, PodSpec, ResourceRequirements};
use serde_json::json;

use super::{Candidate, Inputs, NodeTable, Verdict, Waiting, explain::Words, fleet::Class};
use crate::{
    index::Index,
    model::{
        Key,
        lap::digest,
        order::Order,
        profile::Profile,
        resource,
        rules::{narrow, requirements},
    },
};

/// An autoscaler works through requests one by one, so later ones would only wait.
const MAX_ORDERS: usize = 64;

const MAX_ORDERS_A_NAMESPACE: usize = 16;

/// By the API's rule.
const MAX_POD_SETS: usize = 32;

/// By the index of each job's first route.
pub fn wanted(
    Words { snapshot, table, .. }: &Words,
    plan: &Plan,
    candidates: &[Candidate],
    explainer: &mut Explainer,
    inputs: Inputs,
) -> HashMap<usize, Order> {
    let growing = table.fleet.classes.iter().filter(|it| it.spec.autoscaling.is_some());
    let growing = growing.sorted_by_key(|it| it.spec.weight.unwrap_or(0)).collect_vec();
    let mut orders = HashMap::new();
    if growing.is_empty() {
        return orders;
    }
    let (mut headroom, mut classes) = (Headroom::new(snapshot), HashMap::new());
    let mut by_namespace = HashMap::<_, usize>::new();
    for (job, decision) in plan.decisions.iter().enumerate() {
        if let Decision::Start(_) = decision {
            headroom.take(snapshot.shape_of(job));
        }
    }
    for &job in &plan.queue {
        let (candidate, shape, first) =
            (&candidates[job], snapshot.shape_of(job), snapshot.routes(job).start);
        if orders.len() == MAX_ORDERS {
            break;
        } else if orders.contains_key(&first) || plan.starts(snapshot, job) {
            continue;
        }
        let count = by_namespace.entry(&candidate.job.job.key.namespace).or_default();
        if *count == MAX_ORDERS_A_NAMESPACE
            || !is_plain(&candidate.profile)
            || !lacks_capacity(explainer.why(job))
        {
            continue;
        }
        let usable = classes.entry(candidate.kind()).or_insert_with(|| {
            growing
                .iter()
                .copied()
                .filter(|class| could_serve(class, candidate, table))
                .collect_vec()
        });
        let class = choose(candidate, &growing, usable, inputs);
        if let Some(order) = class.and_then(|class| order(candidate, class, table, inputs.index))
            && headroom.take(shape)
        {
            *count += 1;
            orders.insert(first, order);
        }
    }
    orders
}

pub fn announce(waiting: Waiting, order: Order, index: &Index) -> Waiting {
    let (why, class) = (&waiting.message, &order.class);
    let (reason, message) = match index.requests.is_served {
        false => {
            let message = format!(
                "{why} NodeClass {class} cannot grow, as the cluster has no ProvisioningRequest API."
            );
            return Waiting { message: message.into(), ..waiting };
        }
        true if waiting.can_run => {
            (waiting.reason, format!("{why} It has asked for more nodes of NodeClass {class}."))
        }
        true => (
            Reason::Resources,
            format!(
                "Waiting for NodeClass {class} to grow: see `kubectl get provisioningrequests`."
            ),
        ),
    };
    Waiting { reason, message: message.into(), order: Some(Arc::new(order)), ..waiting }
}

/// A job stays with its class, whose first new nodes may not suit it yet. It asks the next once the
/// autoscaler has given up.
fn choose<'c>(
    candidate: &Candidate,
    growing: &[&'c Class],
    usable: &[&'c Class],
    inputs: Inputs,
) -> Option<&'c Class> {
    let (index, key) = (inputs.index, &candidate.job.job.key);
    let last = match inputs.verdict(key) {
        Some(Verdict::Wait(waiting)) => waiting.order.as_ref().map(|order| &order.key),
        _ => index
            .requests
            .in_namespace(&key.namespace)
            .find(|(_, it)| it.job == *key)
            .map(|(_, it)| &it.order),
    };
    let current = growing
        .iter()
        .find(|class| last.is_some() && order_key(candidate, class, index).as_ref() == last);
    let has_failed = index.requests.in_namespace(&key.namespace).any(|(_, it)| {
        Some(&it.order) == last && !it.was_met && it.renew_at.is_some_and(|at| at <= inputs.now)
    });
    let later = usable
        .iter()
        .skip_while(|it| current.is_some_and(|current| current.name != it.name))
        .nth(1);
    match current {
        Some(_) if has_failed => later.or(usable.first()).copied(),
        _ => current.or(usable.first()).copied(),
    }
}

/// A request has no way to say the rest.
fn is_plain(Profile { placement, devices, .. }: &Profile) -> bool {
    placement.include.is_none() && placement.reservation.is_none() && devices.is_empty()
}

fn lacks_capacity(wait: &Wait) -> bool {
    matches!(
        wait,
        Wait::TooFewNodes { .. }
            | Wait::TooLarge { .. }
            | Wait::NodesDown
            | Wait::Busy { .. }
            | Wait::Squatters { .. }
    )
}

/// Whether a new node of a class might suit a job, going by any that it has.
fn could_serve(class: &Class, candidate: &Candidate, table: &NodeTable) -> bool {
    let Profile { placement, demand, .. } = &*candidate.profile;
    let of_queues = candidate.route.queues.iter().map(|queue| &queue.spec.node_classes);
    let mut lists = of_queues.chain([&placement.node_classes]);
    let suitable = &class.nodes & &table.eligibility(candidate).suitable;
    let holds_a_task = |node| demand.tasks_in(|id| table.node(NodeId(node)).capacity(id)) > 0;
    let by_name = class.nodes.is_clear()
        && lists.all(|list| list.is_empty() || list.contains(&class.name))
        && placement.features.iter().all(|it| class.spec.features.contains(it));
    by_name || suitable.ones().any(holds_a_task)
}

/// What the quotas would have to spare, if the jobs that have ordered nodes were running.
struct Headroom<'a> {
    snapshot: &'a Snapshot,
    used: Vec<Resources>,
}

impl<'a> Headroom<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let used = snapshot
            .quotas
            .iter()
            .map(|it| it.holds.iter().flat_map(|hold| hold.resources.iter()).collect());
        Self { snapshot, used: used.collect() }
    }

    fn take(&mut self, shape: &Shape) -> bool {
        let mut charge = shape.charge.of(shape.tasks);
        charge += &shape.once;
        let fits = shape.quotas.iter().all(|quota| {
            let (limits, used) = (&self.snapshot.quotas[quota.0].limits, &self.used[quota.0]);
            limits.iter().all(|&(id, limit)| charge.get(id) <= limit.saturating_sub(used.get(id)))
        });
        shape.quotas.iter().filter(|_| fits).for_each(|quota| self.used[quota.0] += &charge);
        fits
    }
}

fn order_key(candidate: &Candidate, class: &Class, index: &Index) -> Option<Key> {
    let (job, edition) = (candidate.job.job, index.classes.named(&class.name)?.version.edition());
    let id = digest((
        &job.key,
        job.generation,
        candidate.job.status.attempts,
        edition,
        candidate.route.key,
    ));
    Some(Key::new(&job.key.namespace, &format!("{id:016x}")))
}

fn order(candidate: &Candidate, class: &Class, table: &NodeTable, index: &Index) -> Option<Order> {
    let (job, spec, profile) = (candidate.job.job, candidate.job.spec, &*candidate.profile);
    let key = order_key(candidate, class, index)?;
    let id = &key.id;

    let mut each = spec.tasks_per_node.or(profile.on_one_node.then_some(spec.tasks));
    // What it needs once a node must not be asked for once a task.
    if each.is_none()
        && spec.tasks > 1
        && job.party.is_none()
        && !spec.resources_per_node.is_empty()
    {
        let room = |node| profile.demand.tasks_in(|id| table.node(NodeId(node)).capacity(id));
        each = Some(class.nodes.ones().map(room).max().filter(|&most| most > 0)?);
    }
    let mut apart = Vec::from_iter(each.map(|_| json!({"matchLabels": {labels::ORDER: id}})));
    if profile.placement.exclusive {
        apart.push(json!({"matchExpressions": [{"key": labels::JOB_UID, "operator": "Exists"}]}));
    }
    let each = each.unwrap_or(1).min(spec.tasks);
    let sizes = [(each, spec.tasks / each), (spec.tasks % each, 1)]
        .into_iter()
        .filter(|&(tasks, _)| tasks > 0);
    let own = sizes.map(|(tasks, count)| (pod(profile, tasks, class, &apart), count));
    let roles = job.party.iter().flat_map(|party| party.roles()).skip(1);
    let riders = profile
        .riders
        .iter()
        .zip(roles)
        .map(|(it, role)| (pod(it, 1, class, &[]), role.pods.len() as u32));
    let pod_sets: Option<Vec<_>> =
        own.chain(riders).map(|(pod, count)| Some((pod?, count))).collect();
    let pod_sets = pod_sets.filter(|sets| sets.len() <= MAX_POD_SETS)?;
    Some(Order {
        key,
        job: job.key.id.clone(),
        owner: job.reference(),
        class: class.name.clone(),
        autoscaling: class.spec.autoscaling.clone()?,
        pod_sets,
    })
}

/// A pod that takes as much as some tasks, on a node of a class. It is never run. It shares no node with
/// the pods that `apart` selects.
fn pod(
    profile: &Profile,
    tasks: u32,
    class: &Class,
    apart: &[serde_json::Value],
) -> Option<PodSpec> {
    let mut spec = profile.rules.outline()?;
    let of_class = class.spec.node_selector.as_ref().map(requirements).filter(|it| !it.is_empty());
    if of_class.is_some() {
        narrow(&mut spec, &[NodeSelectorTerm { match_expressions: of_class, match_fields: None }]);
    }
    spec.tolerations.get_or_insert_default().extend(class.spec.tolerations.iter().cloned());
    if !apart.is_empty() {
        let term = |selector| json!({"labelSelector": selector, "namespaceSelector": {}, "topologyKey": "kubernetes.io/hostname"});
        let rules = json!({"requiredDuringSchedulingIgnoredDuringExecution": apart.iter().map(term).collect_vec()});
        spec.affinity.get_or_insert_default().pod_anti_affinity =
            serde_json::from_value(rules).ok();
    }
    let amounts = Some(resource::list(profile.demand.of(tasks).iter()));
    spec.containers.push(Container {
        name: "demand".into(),
        image: Some("none".into()),
        resources: Some(ResourceRequirements {
            limits: amounts.clone(),
            requests: amounts,
            claims: None,
        }),
        ..Container::default()
    });
    Some(spec)
}
