//! How one job's dependencies stand.

use std::collections::HashMap;

use berth_crds::{
    HpcJobStatus, Indices, Phase,
    hpc_job::{ArrayStatus, Dependency, Met, Outcome},
};
use roaring::RoaringBitmap;

use crate::{
    index::Index,
    model::job::{Job, LiveJob},
};

pub struct Weighed<'a> {
    pub met: Vec<Met>,
    pub unmet: Vec<(&'a Dependency, Outlook)>,
    pub ready: Option<RoaringBitmap>,
    /// Nothing of it runs, or may start.
    pub is_stuck: bool,
}

#[derive(PartialEq)]
pub enum Outlook {
    Open,
    Absent,
    /// With a clause on why.
    Never(String),
}

impl Weighed<'_> {
    pub fn doom(&self) -> Option<(&Dependency, &str)> {
        self.unmet.iter().find_map(|(dependency, outlook)| match outlook {
            Outlook::Never(why) => Some((*dependency, why.as_str())),
            Outlook::Open | Outlook::Absent => None,
        })
    }
}

pub fn participle(outcome: Outcome) -> &'static str {
    match outcome {
        Outcome::Succeeded => "succeeded",
        Outcome::Failed => "failed",
        Outcome::Finished => "finished",
        Outcome::Started => "started",
    }
}

/// `find` gives the job of a name, and then any of that name that have just been deleted.
pub fn weigh<'a, 'b>(
    LiveJob { spec, status, .. }: LiveJob<'a>,
    before: &[Met],
    find: impl Fn(&str) -> Vec<&'b Job>,
    index: &Index,
) -> Weighed<'a> {
    let mut weighed = Weighed { met: Vec::new(), unmet: Vec::new(), ready: None, is_stuck: false };
    let before: HashMap<_, _> =
        before.iter().map(|met| ((&met.job, met.outcome, met.indices.is_some()), met)).collect();
    for dependency in &spec.after {
        let known = before.get(&(&dependency.job, dependency.outcome, dependency.each_index));
        let met =
            |indices| Met { job: dependency.job.clone(), outcome: dependency.outcome, indices };
        let others = find(&dependency.job);
        let present = others.first().filter(|job| index.jobs.get(&job.key).is_some());

        let outlook = match spec.array.as_ref().filter(|_| dependency.each_index) {
            None if known.is_some() || others.iter().any(|it| has(it, dependency.outcome)) => {
                weighed.met.push(met(None));
                continue;
            }
            None => {
                weighed.ready = Some(RoaringBitmap::new());
                present.map_or(Outlook::Absent, |other| match other.phase() {
                    Some(phase) if phase.is_final() => {
                        Outlook::Never(format!("it ended as {phase}"))
                    }
                    _ => Outlook::Open,
                })
            }
            Some(array) => {
                let own = &*array.indices.indices;
                let mut done = known.and_then(|it| it.indices.clone()).unwrap_or_default().0;
                others
                    .iter()
                    .for_each(|it| done |= indices_that_have(it, dependency.outcome, index));
                done &= own;
                let left = own - &done;
                weighed.ready = Some(weighed.ready.map_or_else(|| done.clone(), |it| it & &done));
                weighed.met.push(met(Some(Indices(done))));
                if left.is_empty() {
                    continue;
                }
                present.map_or(Outlook::Absent, |other| outlook_for(left, other))
            }
        };
        weighed.unmet.push((dependency, outlook));
    }
    let ended = status.array.as_ref().map_or(0, |it| u64::from(it.succeeded + it.failed));
    weighed.is_stuck =
        !weighed.unmet.is_empty() && weighed.ready.as_ref().is_some_and(|it| it.len() <= ended);
    weighed
}

fn has(job: &Job, outcome: Outcome) -> bool {
    job.status.as_ref().is_some_and(|status| match outcome {
        Outcome::Succeeded => status.phase == Phase::Succeeded,
        Outcome::Failed => status.phase == Phase::Failed,
        Outcome::Finished => status.phase.is_final(),
        Outcome::Started => has_started(status),
    })
}

fn has_started(status: &HpcJobStatus) -> bool {
    // The condition appears when the job first runs, and stays.
    status.phase == Phase::Running
        || status.exit_code.is_some()
        || status.conditions.iter().any(|condition| condition.type_ == "Running")
}

fn indices_that_have(job: &Job, outcome: Outcome, index: &Index) -> RoaringBitmap {
    let Some((array, progress)) = array_of(job) else { return RoaringBitmap::new() };
    let ended = || &*progress.succeeded_set | &*progress.failed_set;
    match outcome {
        Outcome::Succeeded => progress.succeeded_set.0.clone(),
        Outcome::Failed => progress.failed_set.0.clone(),
        Outcome::Finished if has(job, outcome) => array.clone(),
        Outcome::Finished => ended(),
        Outcome::Started => {
            let running = index.jobs.indices_of(&job.key).filter(|it| has(it, outcome));
            ended() | running.filter_map(|it| it.index).collect::<RoaringBitmap>()
        }
    }
}

/// For the indices that still wait for the same ones of another job.
fn outlook_for(left: RoaringBitmap, other: &Job) -> Outlook {
    let Ok(spec) = &other.spec else { return Outlook::Open };
    let Some(array) = &spec.array else { return Outlook::Never("it is not an array".into()) };
    let mut open = &left & &*array.indices.indices;
    if let Some((_, progress)) = array_of(other) {
        open = open - &*progress.succeeded_set - &*progress.failed_set;
    }
    if !open.is_empty() && !has(other, Outcome::Finished) {
        return Outlook::Open;
    }
    Outlook::Never(format!(
        "it lacks these indices, or they ended otherwise: {}",
        Indices(left).abridge(200)
    ))
}

fn array_of(job: &Job) -> Option<(&RoaringBitmap, &ArrayStatus)> {
    let indices = &job.spec.as_ref().ok()?.array.as_ref()?.indices.indices;
    Some((indices, job.status.as_ref()?.array.as_deref()?))
}
