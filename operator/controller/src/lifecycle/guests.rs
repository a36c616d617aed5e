//! The life of a party of guests.
//!
//! Each pod is first given a seat, and only then is any bound. So a successor finds either a whole
//! gang that it can bind, or a part that it can send back. Berth creates none of these pods, and
//! stops them only for their own walltime or for preemption.

use berth_crds::{Reason, labels};
use k8s_openapi::{api::core::v1::Binding, apimachinery::pkg::apis::meta::v1::Time};
use serde_json::{Value, json};

use super::{BATCH, Chore, MAX_MESSAGE, Next, Situation, Step};
use crate::{
    executor::events,
    model::{
        guest::{PROMISE_CONDITION, SCHEDULED_CONDITION, Wants},
        job::LiveJob,
        party::{Party, State},
        ticket::{Seat, Ticket},
    },
    schedule::{Start, Verdict, Waiting, granted_deadline},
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

    fn seats(self, party: &Party, start: &Start) -> Vec<(String, Value)> {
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
                    service: wants.is_service,
                }),
            };
            let mut patch = json!({"metadata": {
                "uid": guest.uid,
                "finalizers": [labels::FINALIZER],
                "labels": {labels::JOB_UID: party.key.id, labels::ATTEMPT: (at + 1).to_string()},
                "annotations": {labels::TICKET: json!(ticket).to_string()},
            }});
            if !wants.has_eviction_policy {
                patch["metadata"]["annotations"][labels::SAFE_TO_EVICT] = "false".into();
            }
            let own = wants.outline.tolerations.as_deref().unwrap_or_default();
            let node = self.index.nodes.named(&placing.node);
            let granted =
                node.map(|it| self.index.granted_tolerations(start.route.node_classes(), &[], it));
            let added: Vec<_> =
                granted.into_iter().flatten().filter(|it| !own.contains(it)).collect();
            if !added.is_empty() {
                patch["spec"]["tolerations"] = json!(own.iter().chain(added).collect::<Vec<_>>());
            }
            Some((placing.pod.key.id.clone(), patch))
        });
        seats.collect()
    }

    fn advance_seated(self, job: LiveJob, party: &Party) -> Next {
        let members = || {
            party.guests().filter_map(|(pod, guest)| Some((pod, guest, pod.membership.as_ref()?)))
        };
        let unbound = members().filter(|(pod, ..)| !pod.is_bound && !pod.finished);
        let unbound = unbound.filter(|(pod, ..)| !self.memory.bound.contains(&pod.key.id));
        let unbound: Vec<_> =
            unbound.filter_map(|(pod, guest, it)| Some((pod, guest, it.seat()?))).collect();
        if let Some((.., seat)) = unbound.first() {
            let has_begun =
                !self.memory.bound.is_empty() || party.pods.iter().any(|pod| pod.is_bound);
            let batch = unbound.iter().take(BATCH);
            return Next::Do(if has_begun || unbound.len() == seat.of {
                Step::Bind(
                    batch
                        .map(|(pod, guest, seat)| binding(&pod.key.id, &guest.uid, &seat.node))
                        .collect(),
                )
            } else {
                Step::Tidy(batch.map(|(pod, ..)| (pod.key.id.clone(), Chore::Unseat)).collect())
            });
        }

        let deadline = granted_deadline(job, self.memory.verdict.as_ref());
        let ahead = deadline.filter(|&it| self.now < it);
        let overdue = members().filter(|(pod, _, it)| {
            deadline.is_some()
                && ahead.is_none()
                && !pod.finished
                && pod.deleted_by.is_none()
                && !it.halted
        });
        let halts: Vec<_> =
            overdue.take(BATCH).map(|(pod, ..)| (pod.key.id.clone(), Chore::Halt)).collect();
        match halts.is_empty() {
            true => Next::Idle(ahead.into_iter().chain(self.last_call(&party.key)).min()),
            false => Next::Do(Step::Tidy(halts)),
        }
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
            Some((pod.key.id.clone(), Chore::Tell(patch, news)))
        });
        match chores.take(TOLD_AT_ONCE).collect::<Vec<_>>() {
            chores if chores.is_empty() => Next::Idle(None),
            chores if is_urgent => Next::Explain(Step::Tidy(chores)),
            chores => Next::Refresh(Step::Tidy(chores)),
        }
    }
}

fn binding(pod: &str, uid: &str, node: &str) -> Binding {
    let mut binding = Binding::default();
    (binding.metadata.name, binding.metadata.uid) = (Some(pod.into()), Some(uid.into()));
    (binding.target.kind, binding.target.name) = (Some("Node".into()), Some(node.into()));
    binding
}
