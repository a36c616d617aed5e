//! Guests that start together, as a job that has no object.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use berth_crds::{
    HpcJobSpec, HpcJobStatus, Phase, Reason, Walltime,
    hostlist::natural_order,
    hpc_job::{Charge, Placed},
    quantity,
};
use berth_scheduler::Resources;
use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde_json::json;

use super::{
    Key,
    guest::{Guest, Wants},
    job::{Fingerprint, Job},
    neighbours::Neighbours,
    pod::Pod,
    resource,
    ticket::Seat,
};

/// For this long after its latest pod, nothing is said of a gang that lacks more.
const GATHERING: Duration = Duration::from_secs(3);

#[derive(Debug)]
pub struct Party {
    pub key: Key,
    pub name: String,
    /// Oldest first, and then by name.
    pub pods: Vec<Arc<Pod>>,
    pub state: State,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Held(Reason, String),
    Ready(Ask),
    /// Its pods have their nodes.
    Seated,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Ask {
    pub queue: Option<String>,
    pub walltime: Option<Walltime>,
    /// If not, its walltime is a deadline that Kubernetes enforces, and that may be raised.
    pub is_enforced: bool,
    pub account: Option<String>,
}

/// Pods that any of the same places would suit.
pub struct Role<'a> {
    /// By name, so that neighbouring ranks get neighbouring nodes.
    pub pods: Vec<&'a Arc<Pod>>,
    pub requests: &'a Resources,
    pub wants: &'a Wants,
}

impl Party {
    pub fn guests(&self) -> impl Iterator<Item = (&Arc<Pod>, &Guest)> {
        self.pods.iter().filter_map(|pod| Some((pod, pod.guest.as_deref()?)))
    }

    pub fn unbound(&self) -> impl Iterator<Item = (&Arc<Pod>, &Guest, &Wants)> {
        self.guests().filter_map(|(pod, guest)| Some((pod, guest, guest.wants.as_deref()?)))
    }

    /// The largest first. The planner places that one, and the others ride along.
    pub fn roles(&self) -> Vec<Role<'_>> {
        let alike = self
            .unbound()
            .into_group_map_by(|(pod, _, wants)| (&pod.requests, wants.outline_digest));
        let roles = alike.into_values().map(|all| Role {
            requests: &all[0].0.requests,
            wants: all[0].2,
            pods: all
                .into_iter()
                .map(|(pod, ..)| pod)
                .sorted_by_key(|&pod| natural_order(&pod.key.id))
                .collect(),
        });
        let size = |role: &Role| {
            let all = role.requests.times(role.pods.len() as u32);
            let devices = all
                .iter()
                .filter(|&(id, _)| !resource::is_port(id) && resource::name(id).contains('/'));
            let [cpu, memory] = [resource::cpu(), resource::memory()].map(|id| all.get(id));
            let devices = devices.map(|(_, count)| count).max();
            Reverse((devices, cpu, memory, role.wants.outline_digest, all.iter().collect_vec()))
        };
        roles.sorted_by_cached_key(size).collect()
    }

    pub fn is_same_as(&self, other: &Self) -> bool {
        self.state == other.state
            && self.pods.iter().map(Arc::as_ptr).eq(other.pods.iter().map(Arc::as_ptr))
    }

    pub fn into_job(self) -> Option<Job> {
        let arrival = self.guests().map(|(_, guest)| guest.arrival).max()?;
        let (spec, mut status) = match &self.state {
            State::Seated => self.as_running()?,
            State::Ready(ask) => (self.spec(ask), self.waiting_status()?),
            State::Held(..) => (blank_spec(), self.waiting_status()?),
        };
        if let State::Held(Reason::Dependency, _) = self.state {
            status.not_before = Some(Time(arrival.0 + GATHERING));
        }
        let roles = if let State::Ready(_) = self.state { self.roles() } else { Vec::new() };
        let roles = roles
            .iter()
            .map(|it| (it.pods.len(), format!("{:?}", it.requests), it.wants.outline_digest));
        // Its labels decide whom its pod affinity selects.
        let choosy =
            self.unbound().next().filter(|(.., it)| Neighbours::are_demanded_by(&it.outline));
        let gist = json!({"spec": spec, "roles": roles.collect_vec(), "own": choosy.map(|_| &self.key.id)});
        let fingerprint = Fingerprint::of(&self.key.namespace, &gist, &[]);
        Some(Job {
            key: self.key.clone(),
            name: self.name.clone(),
            index: None,
            nameless: super::job::nameless(&self.key.namespace),
            resource_version: String::new(),
            generation: None,
            arrival,
            deletion: None,
            fingerprint,
            family: fingerprint,
            spec: Ok(Arc::new(spec)),
            status: Some(status),
            party: Some(Arc::new(self)),
        })
    }

    /// Its riders count as what it needs once.
    fn spec(&self, ask: &Ask) -> HpcJobSpec {
        let roles = self.roles();
        let riders =
            roles[1..].iter().flat_map(|it| it.pods.iter().flat_map(|pod| pod.requests.iter()));
        let blank = blank_spec();
        HpcJobSpec {
            tasks: roles[0].pods.len() as u32,
            resources: listed(roles[0].requests),
            resources_per_node: listed(&riders.collect()),
            queue: ask.queue.clone().unwrap_or(blank.queue.clone()),
            walltime: ask.walltime,
            account: ask.account.clone(),
            ..blank
        }
    }

    fn waiting_status(&self) -> Option<HpcJobStatus> {
        let (.., first) = self.unbound().next()?;
        let promise = first.promise.as_ref().filter(|(job, _)| *job == self.key.id);
        Some(HpcJobStatus {
            reason: first.told.as_ref().map(|(reason, _)| *reason),
            reservation: promise.map(|(_, promise)| promise.clone()),
            ..HpcJobStatus::default()
        })
    }

    fn as_running(&self) -> Option<(HpcJobSpec, HpcJobStatus)> {
        let members = || self.pods.iter().filter_map(|pod| pod.membership.as_deref());
        let ticket = &members().next()?.ticket;
        let Seat { walltime, ref spilled_onto, .. } = *ticket.seat.as_ref()?;
        let unpaid = members().filter(|it| it.has_finalizer).map(|it| &it.ticket);
        let (queue, routed_by) = ticket.queues.split_last()?;
        let spec = HpcJobSpec {
            tasks: self.pods.len() as u32,
            resources: listed(&self.pods[0].requests),
            queue: ticket.queues[0].clone(),
            walltime,
            ..blank_spec()
        };
        let status = HpcJobStatus {
            phase: Phase::Running,
            queue: Some(queue.clone()),
            routed_by: routed_by.to_vec(),
            user: Some(ticket.user.clone()),
            charge: Some(Charge {
                account: ticket.account.clone(),
                cores: unpaid.map(|it| it.cores).sum(),
                core_seconds: 0,
            }),
            placement: Some(Placed {
                message: String::new(),
                domains: Vec::new(),
                spilled_onto: spilled_onto.clone(),
            }),
            started_at: Some(Time(ticket.start)),
            walltime,
            deadline: ticket.seat_deadline().map(Time),
            ..HpcJobStatus::default()
        };
        Some((spec, status))
    }
}

fn blank_spec() -> HpcJobSpec {
    serde_json::from_value(json!({})).expect("every field has a default")
}

/// With its CPU even if that is none, which a spec would take for one core.
fn listed(requests: &Resources) -> quantity::ResourceList {
    let amounts = [(resource::cpu(), 0)].into_iter().chain(requests.iter());
    resource::list(amounts)
}
