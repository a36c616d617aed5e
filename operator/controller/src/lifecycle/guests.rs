//! The life of a party of guests.
//!
//! Each pod is first given a seat, and only then is any bound. So a successor finds either a whole
//! gang that it can bind, or a part that it can send back. Berth creates none of these pods, and
//! stops them only for their own walltime or for preemption.

use berth_crds::{Reason, labels};
use k8s_openapi::{api::core::v1::Binding, apimachinery::pkg::apis::meta::v1::Time};
use serde_json::{Value, json};

use super::{BATCH, Chore, MAX_MESSAGE, Next, Situation, Step, tidy::halt};
use crate::{
    executor::events,
    model::{
        guest::{OWN_TOLERATIONS, PROMISE_CONDITION, SCHEDULED_CONDITION, Wants},
        job::LiveJob,
        party::{Party, State},
        pod::PodId,
        ticket::{Seat, Ticket},
    },
    schedule::{Start, Verdict, Waiting},
};

/// The most pods that one step tells why they wait, since their start must wait for it.
const TOLD_AT_ONCE: usize = 16;

impl Situation<'_> {
    pub(super) fn advance_party(self, job: LiveJob, party: &Party) -> Next {
        match (&party.state, &self.memory.verdict) {
            (State::Seated, _) => self.advance_seated(job, party),
            (_, Some(Verdict::Start(start))) => Next::Do(Step::Seat(self.seats(party, start))),
            (_, Some(Verdict::Wait(waiting))) => self.tell(job, party, waiting),
            _ => Next::Idle(None),
        }
    }

    fn seats(self, party: &Party, start: &Start) -> Vec<(PodId, Value)> {
        let seats = start.seats.iter().enumerate().filter_map(|(at, placing)| {
            let guest = placing.pod.guest.as_ref()?;
            let wants = guest.wants.as_ref()?;
            let ticket = Ticket {
                job: party.name.clone(),
                user: start.user.clone(),
                account: start.charge.account.clone(),
                queues: start.route.names().map(String::from).collect(),
                licenses: Default::default(),
                cores: placing.cores,
                start: self.now,
                seat: Some(Seat {
                    node: placing.node.clone(),
                    gang: guest.gang.id.clone(),
                    of: start.seats.len(),
                    walltime: start.walltime,
                    enforced: matches!(&party.state, State::Ready(ask) if ask.is_enforced),
                    spilled_onto: start.placed.spilled_onto.clone(),
                    service: wants.is_service,
                }),
            };
            let mut patch = json!({"metadata": {
                "finalizers": [labels::FINALIZER],
                "labels": {labels::JOB_UID: party.key.id, labels::ATTEMPT: (at + 1).to_string()},
                "annotations": {labels::TICKET: json!(ticket).to_string()},
            }});
            if !wants.has_eviction_policy {
                patch["metadata"]["annotations"][labels::SAFE_TO_EVICT] = "false".into();
            }
            let own = wants.outline.tolerations.as_deref().unwrap_or_default();
            let has: Vec<_> = own.iter().chain(&wants.more_tolerations).collect();
            let node = self.index.nodes.named(&placing.node);
            let granted =
                node.map(|it| self.index.granted_tolerations(start.route.node_classes(), &[], it));
            let added: Vec<_> =
                granted.into_iter().flatten().filter(|it| !has.contains(it)).collect();
            if !added.is_empty() {
                patch["spec"]["tolerations"] = json!([has, added].concat());
                patch["metadata"]["annotations"][OWN_TOLERATIONS] = own.len().to_string().into();
            }
            Some((placing.pod.id(), patch))
        });
        seats.collect()
    }

    /// A binding that keeps failing must not hold up the rest.
    fn advance_seated(self, job: LiveJob, party: &Party) -> Next {
        let members = || party.pods.iter().filter_map(|pod| Some((pod, pod.membership.as_ref()?)));
        let is_enforced = members().any(|(_, it)| it.seat().is_some_and(|seat| seat.enforced));
        let notice = match self.memory.verdict {
            Some(Verdict::Preempt(at)) => Some(at),
            _ => None,
        };
        let deadline = job.deadline().filter(|_| is_enforced).into_iter().chain(notice).min();
        let is_over = deadline.is_some_and(|it| it <= self.now);
        let overdue =
            members().filter(|(pod, _)| is_over && !pod.finished && pod.deleted_by.is_none());
        let halts = overdue.filter_map(|(pod, it)| Some((pod.id(), halt(it)?)));
        let chores: Vec<_> = halts.chain(self.chores(&party.key)).take(BATCH).collect();
        let step = if chores.is_empty() { self.bind(party) } else { Some(Step::Tidy(chores)) };
        let until =
            || deadline.filter(|_| !is_over).into_iter().chain(self.last_call(&party.key)).min();
        step.map_or_else(|| Next::Idle(until()), Next::Do)
    }

    /// Binds a whole gang, or sends a part of one back.
    fn bind(self, party: &Party) -> Option<Step> {
        let unbound = party
            .unbound()
            .filter(|(pod, ..)| !pod.finished && !self.memory.bound.contains(&pod.key.id));
        let unbound = unbound.filter_map(|(pod, ..)| Some((pod, pod.membership.as_ref()?.seat()?)));
        let unbound: Vec<_> = unbound.collect();
        let is_whole = unbound.first()?.1.of == unbound.len() && self.memory.refusal.is_none();
        let has_begun = !self.memory.bound.is_empty() || party.pods.iter().any(|pod| pod.is_bound);
        let batch = unbound.into_iter().take(BATCH);
        Some(match has_begun || is_whole {
            true => Step::Bind(batch.map(|(pod, seat)| binding(pod.id(), &seat.node)).collect()),
            false => Step::Tidy(batch.map(|(pod, _)| (pod.id(), Chore::Unseat)).collect()),
        })
    }

    /// Every pod says why it waits, and the first also keeps the promise.
    fn tell(self, job: LiveJob, party: &Party, waiting: &Waiting) -> Next {
        let status = self.wait(job.status, waiting);
        let mut message = status.message.clone();
        message.truncate(message.floor_char_boundary(MAX_MESSAGE));
        message.extend(
            status.reservation.as_ref().map(|it| format!(" It will start by {}.", it.start_by.0)),
        );
        let told = Some((waiting.reason, message.clone()));
        let gist = |reason: Reason| Some(reason).filter(|it| !it.is_queueing());
        let is_news =
            |it: &Wants| it.told.as_ref().map(|told| gist(told.0)) != Some(gist(waiting.reason));
        let is_urgent = job.status.reservation != status.reservation
            || party.unbound().any(|(.., it)| is_news(it));

        let chores = party.unbound().enumerate().filter_map(|(at, (pod, _, wants))| {
            let promise = status.reservation.clone().filter(|_| at == 0).map(|it| (party.key.id.clone(), it));
            if (&wants.told, &wants.promise) == (&told, &promise) {
                return None;
            }
            let mut unscheduled =
                json!({"type": SCHEDULED_CONDITION, "status": "False", "reason": waiting.reason, "message": message});
            if wants.told.is_none() {
                unscheduled["lastTransitionTime"] = json!(Time(self.now));
            }
            let made = promise.map(|it| json!({"type": PROMISE_CONDITION, "status": "True", "message": json!(it).to_string()}));
            let withdrawn = wants.promise.as_ref().map(|_| json!({"type": PROMISE_CONDITION, "$patch": "delete"}));
            let conditions = [unscheduled].into_iter().chain(made.or(withdrawn));
            let patch = json!({
                "metadata": {"resourceVersion": pod.resource_version},
                "status": {"conditions": conditions.collect::<Vec<_>>()},
            });
            let news = (at == 0 && is_news(wants)).then(|| Box::new(events::of_waiting_guests(job.job, waiting.reason, &message)));
            Some((pod.id(), Chore::Tell(patch, news)))
        });
        match chores.take(TOLD_AT_ONCE).collect::<Vec<_>>() {
            chores if chores.is_empty() => Next::Idle(None),
            chores if is_urgent => Next::Explain(Step::Tidy(chores)),
            chores => Next::Refresh(Step::Tidy(chores)),
        }
    }
}

fn binding(pod: PodId, node: &str) -> Binding {
    let mut binding = Binding::default();
    (binding.metadata.name, binding.metadata.uid) = (Some(pod.name), Some(pod.uid));
    (binding.target.kind, binding.target.name) = (Some("Node".into()), Some(node.into()));
    binding
}
