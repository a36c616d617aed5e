//! Each attempt is charged once, to its own Account, for its cores until its last pod stopped.

use std::{collections::BTreeSet, ops::RangeInclusive};

use jiff::Timestamp;

use crate::{
    Rule, Verdict,
    objects::{Account, Job, Ledger},
    world::{Attempt, AttemptId, World},
};

#[derive(Default)]
pub struct Recount<'h> {
    charged: BTreeSet<AttemptId<'h>>,
}

impl<'h> Recount<'h> {
    /// A write that charges attempts lists them as settling, so each write can be recounted.
    pub fn on_ledger(&mut self, world: &World<'h>, account: &'h Account, verdict: &mut Verdict) {
        let (name, ledger, blank) =
            (&account.metadata.name, &account.status.ledger, Ledger::default());
        let before = world.accounts.get(&**name).map_or(&blank, |it| &it.status.ledger);
        let (mut attempts, mut least, mut most) = (before.attempts, before.total(), before.total());
        for entry in ledger.settling.iter().filter(|it| !before.settling.contains(it)) {
            let Some((id, attempt)) = parse(entry).and_then(|id| world.attempts.get_key_value(&id))
            else {
                verdict.breach(
                    Rule::WrongCharge,
                    name,
                    format!("was charged for {entry}, which had no pod"),
                );
                continue;
            };
            let job = world.job(*id);
            let payer = world.payer(job).map_or(name, |it| &it.metadata.name);
            if !self.charged.insert(*id) || payer != name {
                verdict.breach(
                    Rule::WrongCharge,
                    &job.metadata.name,
                    format!("was charged twice, or wrongly to {name}"),
                );
            }
            let cost = cost(job, attempt, world.now);
            verdict.count("attempts charged", 1);
            verdict.count("attempts recounted to the second", (cost.start() == cost.end()).into());
            (attempts, least, most) = (attempts + 1, least + cost.start(), most + cost.end());
        }
        verdict.count("core-seconds charged", ledger.total().saturating_sub(before.total()));
        if ledger.attempts != attempts || !(least..=most).contains(&ledger.total()) {
            let detail = format!(
                "has {} core-seconds in {} attempts, not {least} to {most} in {attempts}, with {:?}",
                ledger.total(),
                ledger.attempts,
                ledger.settling
            );
            verdict.breach(Rule::WrongCharge, name, detail);
        }
    }

    pub fn finish(self, world: &World<'h>, verdict: &mut Verdict) {
        let running: BTreeSet<_> = world.running().map(|(id, _)| id).collect();
        for id in
            world.attempts.keys().filter(|id| !running.contains(id) && !self.charged.contains(id))
        {
            verdict.unsettled += 1;
            verdict.breach(
                Rule::WrongCharge,
                &world.job(*id).metadata.name,
                format!("was not charged for {id:?}"),
            );
        }
    }
}

/// A job starts only if its budget pays for its walltime, beside those of the jobs that run.
pub fn on_status(world: &World, before: &Job, job: &Job, verdict: &mut Verdict) {
    let account = world.payer(job).filter(|_| job.status.attempts > before.status.attempts);
    let Some((account, budget)) = account.and_then(|it| Some((it, it.spec.budget.as_ref()?)))
    else {
        return;
    };
    let present = world.jobs.values().filter(|it| !it.is_gone).map(|it| it.latest);
    let running = present
        .filter(|it| it.is_active() && account.spec.namespaces.contains(&it.metadata.namespace));
    let commitment = |job: &Job| {
        // A deadline is rounded up, and a start down.
        let seconds = job.status.deadline?.duration_since(job.status.started_at?).as_secs() - 1;
        Some(seconds.unsigned_abs() * job.millicores() / 1000)
    };
    let needed =
        account.status.ledger.total() + running.chain([job]).filter_map(commitment).sum::<u64>();
    if needed > budget.core_hours * 3600 {
        verdict.breach(
            Rule::OverBudget,
            &job.metadata.name,
            format!("started, and {needed} core-seconds were needed"),
        );
    }
}

/// A range if a pod did not say when it stopped.
fn cost(job: &Job, attempt: &Attempt, now: Timestamp) -> RangeInclusive<u64> {
    let start = attempt.ticket.start;
    let ends = || attempt.members.values().map(|it| it.latest.finished_at());
    let is_known = ends().all(|end| end.is_some()) && !attempt.is_cut_off;
    let until = |end: Timestamp| {
        (end.as_second() - start.as_second()).max(0).unsigned_abs() * job.millicores() / 1000
    };
    let reported = until(ends().flatten().max().unwrap_or(start));
    match is_known {
        true => reported..=reported,
        false if attempt.is_cut_off => 0..=until(now),
        false => reported..=until(now),
    }
}

/// From NAMESPACE/UID/ATTEMPT, or NAMESPACE/UID/INDEX/ATTEMPT.
fn parse(entry: &str) -> Option<AttemptId<'_>> {
    let (gang, number) = entry.split_once('/')?.1.rsplit_once('/')?;
    let (job, index) =
        gang.split_once('/').map_or((gang, None), |(job, it)| (job, it.parse().ok()));
    Some(AttemptId { job, index, number: number.parse().ok()? })
}
