//! Starts that cannot be planned side by side, as each changes where the other may go.

use std::collections::HashSet;

use berth_crds::Phase;

use super::{Candidate, Inputs};
use crate::{lifecycle::Attempt, model::profile::Profile};

/// By namespace: a claim that is about to be tied to a node, or `None` for pods whose neighbours
/// matter and that do not exist yet.
#[derive(Default)]
pub struct Turns<'a>(HashSet<(&'a str, Option<&'a str>)>);

impl<'a> Turns<'a> {
    /// With those that starting jobs have.
    pub fn new(candidates: &[Candidate], inputs: Inputs<'a>) -> Self {
        let mut turns = Self::default();
        if !candidates.iter().any(|it| are_needed_by(&it.profile)) {
            return turns;
        }
        for &job in inputs.jobs {
            let key = &job.job.key;
            if let Some(start) = inputs.claim(key) {
                turns.0.extend(of(&key.namespace, &start.profile));
            } else if job.status.phase == Phase::Starting
                && job.status.stopping_since.is_none()
                && let Some(profile) = inputs.memories.get(key).and_then(|it| it.profile.as_ref())
            {
                let attempt = Attempt::new(job, inputs.index);
                let lacks_pods = attempt.missing().next().is_some();
                let is_unbound = attempt.present().any(|(_, pod, _)| !pod.is_bound);
                let kept = of(&key.namespace, profile);
                turns.0.extend(
                    kept.filter(|(_, claim)| lacks_pods || (is_unbound && claim.is_some())),
                );
            }
        }
        turns
    }

    /// If another job has the turn, names the claim that it is about, if any.
    pub fn take(&mut self, candidate: &'a Candidate) -> Result<(), Option<&'a str>> {
        let wanted = || of(&candidate.job.job.key.namespace, &candidate.profile);
        if let Some((_, claim)) = wanted().find(|turn| self.0.contains(turn)) {
            return Err(claim);
        }
        self.0.extend(wanted());
        Ok(())
    }
}

pub fn are_needed_by(profile: &Profile) -> bool {
    of("", profile).next().is_some()
}

fn of<'a>(
    namespace: &'a str,
    profile: &'a Profile,
) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
    let claims = profile.first_uses.iter().map(|claim| Some(claim.as_str()));
    claims.chain(profile.neighbours.as_ref().map(|_| None)).map(move |it| (namespace, it))
}
