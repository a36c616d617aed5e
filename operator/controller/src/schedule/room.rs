//! What is taken of each node and quota: by pods, and by gangs whose pods do not exist yet.

use std::{collections::HashSet, sync::Arc, time::Duration};

use berth_crds::Phase;
use berth_scheduler::{self as planner, Demand, Hold, Quota, QuotaId, Resources, Time};
use hashbrown::HashMap;
use indexmap::IndexMap;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::{
    Candidate, Devices, Experience, Inputs, NodeTable, Tenant, explain::QuotaName, extension::Wish,
    preemption, tenant::Tab, time,
};
use crate::{
    gang::{self, Blueprint, Member},
    lifecycle::{Attempt, STOP_MARGIN},
    model::{
        Key,
        device::DeviceKind,
        job::{Job, LiveJob},
        member::Membership,
        pod::Pod,
        policy::{ResourceQuota, Scope},
        profile::Profile,
        resource,
    },
    policy::Stake,
};

/// How long promises wait for a pod that is overdue. After that it is stuck, and nothing should
/// idle in wait for it.
const OVERRUN: Duration = Duration::from_mins(1);

pub struct Room<'a> {
    table: &'a NodeTable,
    inputs: Inputs<'a>,
    pub nodes: Vec<planner::Node>,
    devices: Devices,
    /// The first quotas: what the classes with a `spill` allow.
    spills: Vec<Quota>,
    /// Those that follow: the quotas of the waiting jobs' namespaces, with Berth's pods.
    quotas: IndexMap<&'a Key, (&'a ResourceQuota, Vec<Hold>)>,
    tenants: HashMap<&'a Key, Tenant<'a>>,
    /// The attempts that are over or have lost their jobs, and still have pods.
    strays: HashMap<(&'a Key, u32), Tab<'a>>,
    /// When a pod next becomes overdue, or stuck.
    pub next_overdue: Option<Timestamp>,
}

/// One pod's use of a node and of quotas.
struct Stay<'p> {
    node: &'p str,
    requests: Resources,
    charge: Option<(&'p Resources, &'p Scope)>,
    until: Time,
    grace: Duration,
}

impl<'a> Room<'a> {
    pub(super) fn new(
        table: &'a NodeTable,
        candidates: &[Candidate<'a>],
        extending: &[Wish<'a>],
        experience: &'a Experience,
        devices: Devices,
        inputs: Inputs<'a>,
    ) -> Self {
        let index = inputs.index;
        let profiles = candidates.iter().unique_by(|it| it.admission).map(|it| &*it.profile);
        let profiles = profiles.flat_map(|it| it.riders.iter().chain([it]));
        let wanted = profiles
            .flat_map(|profile| profile.demand.of(1).iter().collect_vec())
            .map(|(id, _)| id);
        let ports = wanted.unique().filter(|&id| resource::is_port(id)).map(|id| (id, 1));
        let unlisted: Resources =
            ports.chain([resource::seats(true)]).chain(devices.everywhere.iter()).collect();
        let nodes = table.names().filter_map(|name| index.nodes.named(name)).map(|node| {
            let mut capacity = node.allocatable.clone();
            capacity += &unlisted;
            planner::Node { capacity, up: node.up, holds: Vec::new() }
        });
        let namespaces = candidates.iter().map(|it| &it.job.job.key.namespace).unique();
        let quotas = namespaces.flat_map(|namespace| index.quotas.in_namespace(namespace));
        let quotas = quotas.map(|(key, quota)| (key, (&**quota, Vec::new()))).collect();
        let (mut nodes, tenants) = (nodes.collect_vec(), HashMap::new());
        devices.on_nodes.iter().for_each(|(node, it)| nodes[node.0].capacity += it);
        for (node, resources) in devices.loose.iter().cloned() {
            let until = time(inputs.now).plus(1);
            nodes[node.0].holds.push(Hold { resources, until, expected: until });
        }
        let spills = table.fleet.hardware.spill_quotas(&nodes).collect();
        let mut room = Self {
            table,
            inputs,
            nodes,
            devices,
            spills,
            quotas,
            tenants,
            strays: HashMap::new(),
            next_overdue: None,
        };

        // A job can be deleted while its pods are on their way.
        let is_live = |job: &Arc<Job>| index.jobs.get(&job.key).and_then(Job::live).is_some();
        let deleted = inputs.launching.iter().copied().filter(|job| !is_live(job));
        let has_reservations = index.has_unsettled_reservations();
        let may_preempt = index.queues.values().any(|queue| queue.spec.preemptible.is_some());
        let highest = candidates.iter().filter(|_| may_preempt).map(|it| it.route.priority()).max();
        let extending: HashSet<_> = extending.iter().map(|wish| &wish.job.job.key).collect();
        for job in inputs.jobs.iter().copied().chain(deleted.filter_map(Job::live)) {
            if let Some(mut tenant) = Tenant::of(job, experience, inputs) {
                tenant.notice = highest.and_then(|it| preemption::notice(job, it, inputs));
                tenant.tab.is_itemized =
                    has_reservations || tenant.notice.is_some() || extending.contains(&job.job.key);
                room.tenants.insert(&job.job.key, tenant);
                room.hold_for_missing_pods(job);
            }
        }
        index.pods.values().for_each(|pod| room.hold_for_pod(pod));
        room
    }

    /// All that a job takes of its nodes.
    pub fn demand_of(&self, candidate: &Candidate) -> Demand {
        let mut demand = self.devices.widen_demand(&candidate.profile.demand);
        demand.per_node.extend([resource::seats(candidate.profile.placement.exclusive)]);
        demand
    }

    pub fn tenant(&self, job: &Key) -> &Tenant<'a> {
        &self.tenants[job]
    }

    pub fn tenants(&self) -> impl Iterator<Item = &Tenant<'a>> {
        self.tenants.values()
    }

    pub fn attempts_mut(&mut self) -> impl Iterator<Item = &mut Tab<'a>> {
        self.tenants.values_mut().map(|tenant| &mut tenant.tab).chain(self.strays.values_mut())
    }

    /// The core-seconds that each attempt is expected to add to the ledgers.
    pub fn unbilled(&self) -> impl Iterator<Item = (&Stake<'a>, f64)> {
        let tabs = self.tenants.values().map(|tenant| &tenant.tab).chain(self.strays.values());
        tabs.map(|tab| (&tab.stake, tab.rate * f64::from(tab.expected.since(tab.started))))
    }

    pub fn quota_count(&self) -> usize {
        self.spills.len() + self.quotas.len()
    }

    pub fn quotas_over(&self, namespace: &str, scope: &Scope) -> Vec<QuotaId> {
        if self.quotas.is_empty() {
            return Vec::new();
        }
        let all = self.inputs.index.quotas.in_namespace(namespace);
        let covering = all.filter(|(_, quota)| quota.covers(scope));
        let places = covering.filter_map(|(key, _)| self.quotas.get_index_of(key));
        places.map(|place| QuotaId(self.spills.len() + place)).collect()
    }

    /// The snapshot's nodes and quotas, and the quotas' names.
    pub fn into_parts(self) -> (Vec<planner::Node>, Vec<Quota>, Vec<QuotaName<'a>>) {
        let quota = |(quota, mut holds): (&'a ResourceQuota, Vec<Hold>)| {
            let existing = self.inputs.index.charged_to(quota);
            // What Berth's own pods do not account for is there to stay.
            let resources = quota.used.saturating_sub(&existing);
            holds.push(Hold { resources, until: Time::NEVER, expected: Time::NEVER });
            (Quota { holds, ..Quota::new(quota.limits.clone()) }, QuotaName::Namespace(&quota.name))
        };
        let classes = self.table.fleet.spill_classes().map(|class| QuotaName::Spill(&class.name));
        let spills = self.spills.into_iter().zip(classes);
        let (quotas, names) = spills.chain(self.quotas.into_values().map(quota)).unzip();
        (self.nodes, quotas, names)
    }

    fn hold_for_pod(&mut self, pod: &'a Pod) {
        let member = pod.membership.as_deref();
        // A pod of an earlier attempt is not covered by this one's walltime.
        let tenant = member.and_then(|member| {
            self.tenants.get(&member.job).filter(|it| {
                let status = it.job.status;
                member.seat().is_some()
                    || (status.attempts == member.attempt && status.phase.is_active())
            })
        });
        let stray = member.filter(|it| tenant.is_none() && (it.has_finalizer || !pod.finished));
        if let Some(member) = stray {
            self.strays.entry((&member.job, member.attempt)).or_insert_with(|| {
                let is_charged = !member.has_finalizer
                    || self.inputs.books.is_settled(&(member.job.clone(), member.attempt));
                Tab::of(&member.ticket, is_charged, self.inputs.now)
            });
        }
        let Some((node, requests)) = pod.holding() else { return };
        let (job, exclusive) =
            (tenant.map(|it| it.job), tenant.is_some_and(|it| it.job.spec.placement().exclusive));
        let until = match tenant {
            Some(Tenant { ends, .. }) => {
                let [deadline, stop] = ends.map(|end| end.map(|end| end + pod.grace));
                let is_service = member.and_then(Membership::seat).is_some_and(|it| it.service);
                let unknown = if is_service { Time::NEVER } else { Time::EVENTUALLY };
                self.first_end([deadline, stop, pod.deleted_by]).unwrap_or(unknown)
            }
            None => self.first_end([pod.expired_by, pod.deleted_by]).unwrap_or(Time::NEVER),
        };
        if let Some((member, tab)) =
            stray.and_then(|it| Some((it, self.strays.get_mut(&(&it.job, it.attempt))?)))
        {
            tab.until = tab.until.max(until);
            tab.requests += &member.charge;
        }
        let mut requests = requests.clone();
        requests += &self.devices_of(pod);
        requests.extend((!pod.is_daemon).then(|| resource::seats(exclusive)));
        let charge = member.map(|member| (&member.charge, &member.scope));
        self.hold(
            job,
            &pod.key.namespace,
            Stay { node, requests, charge, until, grace: pod.grace },
        );
    }

    /// Those of its claims or, while they may have none yet, those that it was planned with.
    fn devices_of(&self, pod: &Pod) -> Resources {
        let planned = || {
            let member = pod.membership.as_ref().filter(|it| !it.started)?;
            let profile = self.inputs.memories.get(&member.job)?.profile.as_ref()?;
            let amount = |it: &DeviceKind| (it.resource, profile.demand.of(1).get(it.resource));
            Some(self.devices.widen(&profile.devices.iter().unique().map(amount).collect()))
        };
        self.devices.held.get(&pod.key).cloned().or_else(planned).unwrap_or_default()
    }

    /// When a pod will be gone, given the times at which it will be killed. `None` if there are none.
    fn first_end<const N: usize>(&mut self, kills: [Option<Timestamp>; N]) -> Option<Time> {
        let after =
            |delay| kills.iter().flatten().map(move |at| at.checked_add(delay).unwrap_or(*at));
        let stuck = after(STOP_MARGIN + OVERRUN).max()?;
        let ends = after(STOP_MARGIN).chain([stuck]);
        let Some(end) = ends.filter(|&end| self.inputs.now < end).min() else {
            return Some(Time::NEVER);
        };
        self.next_overdue = Some(self.next_overdue.map_or(end, |next| next.min(end)));
        // A claim's deadline is rounded up when it is recorded.
        Some(time(end).plus((end.subsec_nanosecond() > 0).into()))
    }

    fn hold_for_missing_pods(&mut self, job: LiveJob<'a>) {
        let (members, profile): (Vec<Member>, _) = match self.inputs.claim(&job.job.key) {
            Some(claim) if job.job.party.is_some() => (Vec::new(), claim.profile.clone()),
            Some(claim) => (gang::members(job.spec, &claim.allocation), claim.profile.clone()),
            None if job.status.phase == Phase::Starting && job.status.stopping_since.is_none() => {
                let pods = self.inputs.index.pods_of(&job.job.key);
                let made = pods.filter(|(_, it)| it.attempt == job.status.attempts).count();
                if made
                    >= if job.spec.is_mpi() {
                        job.status.allocation.len()
                    } else {
                        job.spec.tasks as usize
                    }
                {
                    return;
                }
                let missing = Attempt::new(job, self.inputs.index).missing().copied().collect_vec();
                if missing.is_empty() {
                    return;
                }
                let Some(profile) = self.profile(job) else {
                    return self.hold_whole_nodes(job, &missing);
                };
                (missing, profile)
            }
            None => return,
        };
        let grace = Duration::from_secs(profile.grace_seconds.into());
        let kills = self.tenant(&job.job.key).ends.map(|end| end.map(|end| end + grace));
        let until = self.first_end(kills).unwrap_or(Time::EVENTUALLY);
        let seats = resource::seats(job.spec.placement().exclusive);
        let own = members
            .iter()
            .map(|it| (it.node, self.devices.widen(&profile.requests(it)), profile.charge(it)));
        let index = self.inputs.index;
        let guests = self.inputs.claim(&job.job.key).into_iter().flat_map(|it| &it.seats);
        let guests = guests.filter(|it| index.pod_of(&job.job.key, &it.pod.key.id).is_none());
        let guests = guests.map(|it| (&*it.node, it.pod.requests.clone(), it.pod.requests.clone()));
        for (node, mut requests, charge) in own.chain(guests).collect_vec() {
            requests.extend([seats]);
            let stay =
                Stay { node, requests, charge: Some((&charge, &profile.scope)), until, grace };
            self.hold(Some(job), &job.job.key.namespace, stay);
        }
    }

    /// Without its queue the size of its pods is unknown. It is about to be requeued, but if the
    /// queue comes back first they will be made.
    fn hold_whole_nodes(&mut self, job: LiveJob, members: &[Member]) {
        for node in members.iter().map(|it| it.node).dedup() {
            let requests = Resources::from_iter([resource::seats(true)]);
            let until = Time::EVENTUALLY;
            let stay = Stay { node, requests, charge: None, until, grace: Duration::ZERO };
            self.hold(Some(job), &job.job.key.namespace, stay);
        }
    }

    /// What a starting job was planned with or, if a predecessor planned it, the pod as built.
    fn profile(&self, job: LiveJob) -> Option<Arc<Profile>> {
        let Inputs { index, memories, settings, now, .. } = self.inputs;
        memories.get(&job.job.key).and_then(|memory| memory.profile.clone()).or_else(|| {
            let limits = index.required_limits(&job.job.key.namespace);
            let blueprint = Blueprint::new(job, &*index.route_of(job)?, limits, settings);
            let spec = blueprint.spec.clone();
            Some(Arc::new(Profile::as_built(
                &spec,
                limits,
                &job.job.key.namespace,
                blueprint.sample(job.status.walltime, now),
            )))
        })
    }

    fn hold(&mut self, job: Option<LiveJob>, namespace: &str, stay: Stay) {
        let Stay { node, requests, charge, until, grace } = stay;
        let quotas =
            charge.map(|(_, scope)| self.quotas_over(namespace, scope)).unwrap_or_default();
        let mut charged =
            quotas.into_iter().filter_map(|quota| Some((quota, charge?.0.clone()))).collect_vec();
        let held = self.table.id(node).map(|node| (node, requests));

        let mut expected = until;
        if let Some(tenant) = job.and_then(|job| self.tenants.get_mut(&job.job.key)) {
            charged.extend(held.iter().flat_map(|(node, it)| tenant.spill(self.table, *node, it)));
            let Tenant { tab, grace: longest, .. } = tenant;
            (tab.until, *longest) = (tab.until.max(until), grace.max(*longest));
            expected = if until == Time::NEVER { until } else { until.min(tab.expected) };
            charge.iter().for_each(|(charge, _)| tab.requests += charge);
            if tab.is_itemized {
                held.iter().for_each(|(node, it)| *tenant.held.entry(*node).or_default() += it);
                charged.iter().for_each(|(id, it)| *tab.charged.entry(*id).or_default() += it);
            }
        }
        for (quota, resources) in charged {
            let holds = match quota.0.checked_sub(self.spills.len()) {
                Some(place) => &mut self.quotas[place].1,
                None => &mut self.spills[quota.0].holds,
            };
            holds.push(Hold { resources, until, expected });
        }
        if let Some((node, resources)) = held {
            self.nodes[node.0].holds.push(Hold { resources, until, expected });
        }
    }
}
