//! Running jobs that ask for a longer walltime.

use berth_crds::Reason;
use berth_scheduler::{Extension, Refusal};
use k8s_openapi::jiff::Timestamp;

use super::{Inputs, Outputs, Reserved, Room, Verdict};
use crate::model::job::{Job, LiveJob};

pub struct Wish<'a> {
    pub job: LiveJob<'a>,
    /// The seconds to add.
    extra: u32,
}

/// The wishes that only the planner can answer. The rest are refused here.
pub fn wishes<'a>(inputs: Inputs<'a>, outputs: &mut Outputs) -> Vec<Wish<'a>> {
    let mut wishes = Vec::new();
    for job in inputs.index.jobs.values().filter_map(Job::live) {
        let is_granted = || matches!(inputs.verdict(&job.job.key), Some(Verdict::Extend));
        let Some((wanted, deadline)) = job.wanted_deadline().zip(job.deadline()) else { continue };
        if wanted <= deadline || deadline <= inputs.now || is_granted() {
            continue;
        }
        match over_limit(job, wanted, inputs) {
            Some(message) => {
                let refusal = Verdict::RefuseExtension(Reason::QueueLimit, message);
                outputs.verdicts.push((job.job.key.clone(), refusal));
            }
            None => {
                wishes.push(Wish { job, extra: super::time(wanted).since(super::time(deadline)) })
            }
        }
    }
    wishes
}

fn over_limit(job: LiveJob, wanted: Timestamp, inputs: Inputs) -> Option<String> {
    let queue = &job.spec.queue;
    let latest = job.status.max_deadline.as_ref()?.0;
    let spilled = job.status.placement.iter().flat_map(|placed| &placed.spilled_onto);
    for class in spilled.filter_map(|name| inputs.index.classes.named(name)) {
        let max = class.spec.spill.as_ref().and_then(|spill| spill.max_walltime);
        if let Some(max) = max.filter(|&max| job.spec.walltime > Some(max)) {
            return Some(format!(
                "NodeClass {} allows a job that spills {max} at most",
                class.name
            ));
        }
    }
    match inputs.index.queues.named(queue).map(|queue| queue.max_walltime()) {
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
            charged: tenant.charged.clone(),
            reservation: reserved.id_for(self.job.spec),
            during: tenant.until..tenant.until.plus(self.extra),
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
