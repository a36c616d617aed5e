//! Running jobs that ask for a longer walltime.

use berth_crds::{Reason, Walltime};
use berth_scheduler::{Extension, Refusal};
use k8s_openapi::jiff::Timestamp;

use super::{Inputs, Outputs, Reserved, Room, Verdict};
use crate::{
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
    let mut wishes = Vec::new();
    for job in inputs.index.jobs.values().filter_map(Job::live) {
        let is_answered =
            || matches!(inputs.verdict(&job.job.key), Some(Verdict::Extend | Verdict::Preempt(_)));
        let Some((wanted, deadline)) = job.wanted_deadline().zip(job.deadline()) else { continue };
        if wanted <= deadline || deadline <= inputs.now || is_answered() {
            continue;
        }
        let extra = super::time(wanted).since(super::time(deadline));
        let over_limit = over_limit(job, wanted, inputs).map(|it| (Reason::QueueLimit, it));
        match over_limit
            .or_else(|| Some((Reason::Budget, over_budget(job, &wishes, extra, inputs)?)))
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

/// `earlier` are the wishes that the budgets have passed so far.
fn over_budget(job: LiveJob, earlier: &[Wish], extra: u32, inputs: Inputs) -> Option<String> {
    let (index, now) = (inputs.index, super::time(inputs.now));
    index.family.lineage(&job.status.charge.as_ref()?.account).find_map(|account| {
        let budget = Cap::Budget(account).budget(index)?;
        let cost = |job: LiveJob, seconds: u32| {
            let charge = job.status.charge.as_ref();
            let charge =
                charge.filter(|it| index.family.lineage(&it.account).any(|it| it == account));
            charge.map_or(0, |it| policy::cost(it.cores, Some(seconds)))
        };
        let running =
            index.jobs.values().filter_map(Job::live).filter(|it| it.status.phase.is_active());
        let kept = running.map(|it| cost(it, it.status.walltime.map_or(0, Walltime::seconds)));
        let wished = earlier.iter().map(|it| cost(it.job, it.extra)).chain([cost(job, extra)]);
        let all =
            kept.chain(wished).fold(index.spent(account, budget.period, now), u64::saturating_add);
        (all > budget.core_hours.saturating_mul(3600))
            .then(|| format!("too little is left of the budget of Account {account}"))
    })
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
            format!("its pods were made to end by {latest}, which Kubernetes cannot change")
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
