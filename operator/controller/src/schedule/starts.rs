//! Which of a plan's starts are carried out.

use std::time::Duration;

use berth_crds::Reason;
use berth_scheduler::{Decision, NodeId, NodeSet, Outlook, Plan, Resources, Share};

use super::{
    Candidate, Outputs, Turns, Verdict, Waiting,
    explain::Words,
    seating::{RETRY, Rebuffs, Seating},
};
use crate::{admission::Admissions, model::party::Party};

/// For this long past its promise, a party keeps its room while its riders have none.
const RIDERS_PATIENCE: Duration = Duration::from_mins(10);

pub struct Starts<'s> {
    pub words: &'s Words<'s>,
    pub seating: Seating<'s>,
    pub admissions: &'s mut Admissions,
    pub rebuffs: &'s mut Rebuffs,
    /// There if any party has riders, or the extender will ask.
    pub outlook: Option<&'s mut Outlook>,
}

impl Starts<'_> {
    /// A job that gets no verdict is planned again as it stands.
    pub fn grant(mut self, plan: &Plan, candidates: &[Candidate], outputs: &mut Outputs) {
        let (&Words { snapshot, table, .. }, inputs) = (self.words, self.seating.inputs);
        let (mut turns, mut with_riders) = (Turns::new(candidates, inputs), NodeSet::new());
        for &job in &plan.queue {
            let (Decision::Start(shares), candidate) = (&plan.decisions[job], &candidates[job])
            else {
                continue;
            };
            let (key, party) = (&candidate.job.job.key, candidate.job.job.party.as_deref());
            if !candidate.is_confirmed {
                let is_asked = self.admissions.ask_again(candidate.admission, inputs.now);
                outputs.again_by(is_asked.then_some(inputs.now));
                continue;
            } else if self.is_displaced(job, shares, &with_riders) {
                outputs.again_by(Some(inputs.now));
                continue;
            } else if let Err(claim) = turns.take(candidate) {
                // A verdict would cost it its promise.
                if let Some(claim) = claim.filter(|_| !candidate.standing.exists()) {
                    let message = format!("Waiting for another job's pods to bind {claim}.");
                    outputs.verdicts.push((key.clone(), Verdict::wait(Reason::Resources, message)));
                }
                continue;
            }
            let Some(riders) = self.riders((job, candidate), party, shares, outputs) else {
                continue;
            };

            let placed = self.words.placed(job, candidate, shares);
            let mut start = candidate.start(snapshot.shape_of(job), shares, placed, table);
            if let Some(party) = party {
                start.seats =
                    self.seating.placings(candidate, party, shares, riders.iter().map(|it| it.0));
                start.charge.cores = start.seats.iter().map(|seat| seat.cores).sum();
            }
            if let Some(outlook) = &mut self.outlook {
                outlook.add_job(job, snapshot.now, shares);
                for (node, requests) in riders {
                    with_riders.grow_and_insert(node.0);
                    outlook.add(node, snapshot.jobs[job].runtime.from(snapshot.now), requests);
                }
            }
            outputs.verdicts.push((key.clone(), Verdict::Start(start)));
        }
    }

    /// Whether the riders of an earlier job have taken its room.
    fn is_displaced(&self, job: usize, shares: &[Share], with_riders: &NodeSet) -> bool {
        let snapshot = self.words.snapshot;
        let (demand, stay) =
            (&snapshot.shape_of(job).demand, snapshot.jobs[job].runtime.from(snapshot.now));
        let mut shared = shares.iter().filter(|it| with_riders.contains(it.node.0));
        self.outlook.as_ref().is_some_and(|outlook| {
            shared.any(|it| outlook.shortage(it.node, stay.end, &demand.of(it.tasks)).is_some())
        })
    }

    /// `None` if they have no room.
    fn riders(
        &mut self,
        job @ (_, candidate): (usize, &Candidate),
        party: Option<&Party>,
        shares: &[Share],
        outputs: &mut Outputs,
    ) -> Option<Vec<(NodeId, Resources)>> {
        let Some((party, outlook)) = party.zip(self.outlook.as_deref()) else {
            return Some(Vec::new());
        };
        let pod = match self.seating.riders(outlook, job, party, shares) {
            Ok(riders) => return Some(riders),
            Err(pod) => pod,
        };
        let (key, now) = (&candidate.job.job.key, self.seating.inputs.now);
        // Its largest role may have taken just the nodes that they need.
        let needed = self.seating.riders(outlook, job, party, &[]).unwrap_or_default();
        let avoid: Vec<_> =
            needed.iter().map(|it| self.words.table.name(it.0).to_owned()).collect();
        let is_worth_a_try = !avoid.is_empty() && self.rebuffs.avoided(key).is_empty();
        let patience = candidate.standing.promise().map(|it| it.start_by.0 + RIDERS_PATIENCE);
        let patience = patience.filter(|&until| now < until && !is_worth_a_try);
        if patience.is_none() {
            let message = format!("Waiting for room for pod {pod}, beside the rest of its gang.");
            let until = if is_worth_a_try { now } else { now + RETRY };
            self.rebuffs.add(key.clone(), Waiting::new(Reason::Resources, message), until, avoid);
        }
        outputs.again_by(patience.or(Some(now)));
        None
    }
}
