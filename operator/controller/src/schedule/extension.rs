//! Running jobs that ask for a longer walltime.

use std::{cell::LazyCell, collections::HashMap};

use berth_crds::{Reason, Walltime};
use berth_scheduler::{Extension, Refusal};
use k8s_openapi::jiff::Timestamp;

use super::{Inputs, Outputs, Reserved, Room, Verdict};
use crate::{
    gang::runs_entrypoint,
    model::job::{Job, LiveJob},
    policy::{self, Cap},
};

pub struct Wish<'a> {
    pub job: LiveJob<'a>,
    /// The seconds to add.
    extra: u32,
}

/// The wishes that only the planner can answer. The rest are refused here.
pub fn wishes<'a>(inputs: Inputs<'a>, outputs: &mut Outputs) -> Vec<Wish<'a>> {
    let (mut wishes, mut committed) = (Vec::new(), LazyCell::new(|| commitments(inputs)));
    for &job in inputs.jobs {
        let is_answered =
            || matches!(inputs.verdict(&job.job.key), Some(Verdict::Extend | Verdict::Preempt(_)));
        let Some((wanted, deadline)) = job.wanted_deadline().zip(job.deadline()) else { continue };
        if wanted <= deadline || deadline <= inputs.now || is_answered() {
            continue;
        }
        let extra = super::time(wanted).since(super::time(deadline));
        let over_limit = over_limit(job, wanted, inputs).map(|it| (Reason::QueueLimit, it));
        match over_limit
            .or_else(|| Some((Reason::Budget, commit(job, extra, &mut committed, inputs).err()?)))
        {
            Some((reason, message)) => {
                outputs
                    .verdicts
                    .push((job.job.key.clone(), Verdict::RefuseExtension(reason, message)));
            }
            None => wishes.push(Wish { job, extra }),
        }
    }
    wishes
}

/// By account, what it has spent and what its running jobs still may.
fn commitments(Inputs { index, now, .. }: Inputs<'_>) -> HashMap<&str, u64> {
    let mut sums = index.spending(super::time(now));
    let running =
        index.jobs.values().filter_map(Job::live).filter(|it| it.status.phase.is_active());
    for (status, charge) in running.filter_map(|it| Some((it.status, it.status.charge.as_ref()?))) {
        let cost = policy::cost(charge.cores, Some(status.walltime.map_or(0, Walltime::seconds)));
        for account in index.family.lineage(&charge.account) {
            let sum = sums.entry(account).or_default();
            *sum = sum.saturating_add(cost);
        }
    }
    sums
}

/// Adds some more seconds of a job to the commitments, unless that overdraws a budget.
fn commit<'a>(
    job: LiveJob<'a>,
    extra: u32,
    sums: &mut HashMap<&'a str, u64>,
    Inputs { index, .. }: Inputs<'a>,
) -> Result<(), String> {
    let Some(charge) = &job.status.charge else { return Ok(()) };
    let cost = policy::cost(charge.cores, Some(extra));
    let mut after = Vec::new();
    for account in index.family.lineage(&charge.account) {
        let sum = sums.get(account).map_or(cost, |sum| sum.saturating_add(cost));
        if Cap::Budget(account).budget(index).is_some_and(|it| sum > it.core_seconds()) {
            return Err(format!("too little is left of the budget of Account {account}"));
        }
        after.push((account, sum));
    }
    sums.extend(after);
    Ok(())
}

fn over_limit(job: LiveJob, wanted: Timestamp, inputs: Inputs) -> Option<String> {
    let queue = job.status.queue.as_ref()?;
    let latest = job.status.max_deadline.as_ref()?.0;
    let spilled = job.status.placement.iter().flat_map(|placed| &placed.spilled_onto);
    for class in spilled.filter_map(|name| inputs.index.classes.named(name)) {
        let max = class.spec.spill.as_ref().and_then(|spill| spill.max_walltime);
        if let Some(max) = max.filter(|&max| job.spec.walltime > Some(max)) {
            return Some(format!(
                "NodeClass {} allows a job that spills {max} at most",
                class.version.name
            ));
        }
    }
    match inputs.index.route_of(job).map(|route| route.max_walltime()) {
        None => Some(format!("there is no Queue named {queue}")),
        Some(Some(max)) if job.spec.walltime > Some(max) => {
            Some(format!("Queue {queue} allows a walltime of {max} at most"))
        }
        Some(_) => (latest < wanted).then(|| {
            let cause =
                if runs_entrypoint(job.spec) { "it has no command or script, so " } else { "" };
            format!("{cause}its pods were made to end by {latest}, which Kubernetes cannot change")
        }),
    }
}

impl Wish<'_> {
    pub fn extension(&self, room: &Room, reserved: &Reserved) -> Extension {
        let tenant = room.tenant(&self.job.job.key);
        Extension {
            held: tenant.held.clone(),
            charged: tenant.tab.charged.clone(),
            reservation: reserved.id_for(self.job.spec),
            during: tenant.tab.until..tenant.tab.until.plus(self.extra),
        }
    }
}

pub fn verdict(answer: &Result<(), Refusal>, reserved: &Reserved) -> Verdict {
    match *answer {
        Ok(()) => Verdict::Extend,
        Err(Refusal::Promised) => Verdict::RefuseExtension(
            Reason::Priority,
            "that would delay another job's promised start".into(),
        ),
        Err(Refusal::Reserved(id)) => {
            let message =
                format!("it would run past a boundary of Reservation {}", reserved[id].name());
            Verdict::RefuseExtension(Reason::Reservation, message)
        }
    }
}
