//! Turning a recorded placement into pods.

use std::{collections::HashSet, sync::Arc};

use berth_crds::Reason;

use super::{Attempt, BATCH, Ending, Situation, Step, attempt::about};
use crate::{
    executor::Error,
    gang::{self, Blueprint, Identity, handover},
    model::{job::LiveJob, resource},
    policy::Route,
};

impl Situation<'_> {
    /// `None` if a predecessor started the job, and its queue has been deleted since.
    pub(super) fn route(self, job: LiveJob) -> Option<Arc<Route>> {
        self.memory.route.clone().or_else(|| self.index.route_of(job))
    }

    /// What is still to be made for an attempt to run.
    pub(super) fn launch(self, attempt: &Attempt) -> Option<Step> {
        let job = attempt.job;
        // Pods come after the keys, so any pod shows that a predecessor made them.
        let has_keys = self.memory.keys_created || attempt.present().next().is_some();
        if let Some(secret) = job.status.key_secret.clone().filter(|_| !has_keys) {
            return Some(Step::CreateKeys(Box::new(Identity::of(job).metadata(secret))));
        }

        if let Some(route) = attempt.missing().next().and_then(|_| self.route(job)) {
            let limits = self.index.required_limits(&job.job.key.namespace);
            let blueprint = Blueprint::new(job, &route, limits, self.settings);
            let (of_queue, of_job) = (route.node_classes(), &job.spec.placement().node_classes);
            let pods = attempt.missing().take(BATCH).map(|member| {
                let node = self.index.nodes.named(member.node);
                let tolerations =
                    node.map(|it| self.index.granted_tolerations(of_queue, of_job, it));
                let mut pod = blueprint.pod(member, &tolerations.unwrap_or_default(), self.now);
                let (spec, profile) =
                    (pod.spec.get_or_insert_default(), self.memory.profile.as_ref());
                if profile.map_or_else(|| handover::is_possible(spec), |it| it.needs_scheduler) {
                    handover::pin(spec);
                }
                let json = serde_json::to_vec(&pod).expect("a pod can be written");
                (pod.metadata.name.unwrap_or_default(), json)
            });
            return Some(Step::CreatePods(pods.collect()));
        }

        let (_, leader, _) = attempt
            .present()
            .next()
            .filter(|(member, _, it)| job.spec.gathers() && member.index == 0 && !it.knows_gang)?;
        let lines = attempt.present().map(|(member, _, it)| {
            let node = self.index.nodes.named(member.node);
            let cpu = node.map_or(0, |node| node.capacity(resource::cpu()));
            Some(gang::line(job.spec, member, it.address.as_ref()?, cpu))
        });
        Some(Step::PublishGang { pod: leader.id(), gang: lines.collect::<Option<_>>()? })
    }

    /// Compares pods that the server has just returned with what was planned.
    pub fn vet(self, job: LiveJob, mut created: HashSet<&str>) -> Option<Ending> {
        let attempt = Attempt::new(job, self.index);
        for (member, pod, _) in
            attempt.present().filter(|(_, pod, _)| created.remove(pod.key.id.as_str()))
        {
            let planned = self.memory.profile.as_ref().map(|profile| profile.requests(member));
            let has_grown = planned.is_some_and(|planned| !pod.requests.fits_in(&planned));
            let problem = if pod.node.as_deref() != Some(member.node) {
                "was moved elsewhere by admission"
            } else if has_grown && self.index.is_overfull(member.node) {
                "was made too large for it by admission"
            } else {
                continue;
            };
            return Some(Ending::new(Reason::StartFailed, about(member, pod, problem)));
        }
        let stranger = created.into_iter().next()?;
        Some(Ending::new(
            Reason::StartFailed,
            format!("Pod {stranger} is not the one that Berth made."),
        ))
    }
}

/// How an attempt ends when the server will not create a part of it.
pub fn refusal(error: &Error) -> Option<Ending> {
    match error {
        Error::Conflict | Error::Transient(_) => None,
        // Only a Secret can exist already, and Berth cannot read it to see whose it is.
        Error::Refused(status) if status.is_already_exists() => Some(Ending::interrupted()),
        _ if error.is_over_quota() => {
            Some(Ending::new(Reason::Quota, format!("Over quota: {error}.")))
        }
        _ if error.is_invalid() => Some(Ending::invalid(&error.to_string())),
        _ => Some(Ending::new(Reason::StartFailed, format!("The API server refused: {error}."))),
    }
}
