//! The running jobs that waiting ones may stop.

use std::time::Duration;

use berth_scheduler::{Time, Victim};
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use super::{Inputs, Room, Tenant, Verdict, candidate::START_MARGIN, time};
use crate::{
    lifecycle::STOP_MARGIN,
    model::{Key, job::LiveJob, run::cores},
};

/// A job's queue priority and its notice, if its queue lets a job of priority `highest` stop it.
pub fn notice(job: LiveJob, highest: i32, inputs: Inputs) -> Option<(i32, u32)> {
    let route = inputs.index.route_of(job).filter(|_| job.status.phase.is_active())?;
    Some((route.priority(), route.notice(job.spec)?)).filter(|&(priority, _)| priority < highest)
}

/// Each with when its notice would end.
pub fn victims<'a>(
    room: &Room<'a>,
    inputs: Inputs<'a>,
) -> impl Iterator<Item = ((&'a Key, Timestamp), Victim)> {
    let victim = move |tenant: &Tenant<'a>| {
        let (Tenant { job: LiveJob { job, spec, status }, tab, .. }, (priority, notice)) =
            (tenant, tenant.notice?);
        let is_leaving = status.preempted_at.is_some()
            || status.stopping_since.is_some()
            || matches!(inputs.verdict(&job.key), Some(Verdict::Preempt(_)));
        let deadline = Timestamp::from_second(time(inputs.now).plus(notice).0).ok()?;
        let stop = tenant.grace + STOP_MARGIN + Duration::from_secs(START_MARGIN.into());
        let gone = if is_leaving { tab.until } else { time(deadline + stop) };
        let loss = u64::from(cores(spec)) * u64::from(time(inputs.now).since(tab.started));
        let victim = Victim {
            priority,
            loss: (!is_leaving).then_some(loss),
            held: tenant.held.clone(),
            charged: tab.charged.clone(),
            freed: gone..tab.until,
        };
        (tab.until != Time::NEVER).then_some(((&job.key, deadline), victim))
    };
    room.tenants().filter_map(victim).sorted_by_key(|((key, _), _)| *key)
}
