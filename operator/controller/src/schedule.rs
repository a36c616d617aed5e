//! A scheduling pass: from the index to the planner's snapshot, and from its plan to verdicts.

mod candidate;
mod class_status;
mod conflicts;
mod eligibility;
mod experience;
mod explain;
mod extension;
mod fleet;
mod placed;
mod promise;
mod reservations;
mod room;
mod screen;
mod slow;
mod verdict;
mod victims;

use std::{collections::HashMap, sync::Arc};

use berth_crds::{NodeClassStatus, Phase, ReservationStatus};
use berth_scheduler::{self as planner, Decision, Explainer, Plan, Snapshot, Time};
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use self::{
    candidate::Candidate, experience::Experience, fleet::Fleet, promise::Standing,
    reservations::Reserved, room::Room, screen::Screening, slow::SlowWatch,
};
pub use self::{
    eligibility::NodeTable,
    explain::count,
    slow::{Dossier, Turn},
    verdict::{Start, Verdict, Waiting, granted_deadline},
    victims::Victims,
};
use crate::{
    Settings,
    admission::{Admissions, Probe},
    index::Index,
    lifecycle::Memory,
    model::{
        Key,
        job::{Job, LiveJob},
        node::NodeClass,
        reservation::Reservation,
    },
};

/// What a pass reads.
#[derive(Clone, Copy)]
pub struct Inputs<'a> {
    pub index: &'a Index,
    /// Jobs whose pods are being created right now.
    pub launching: &'a [&'a Arc<Job>],
    pub memories: &'a HashMap<Key, Memory>,
    pub settings: &'a Arc<Settings>,
    pub now: Timestamp,
}

/// A job whose status cannot be written must not hold nodes that others could use.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    /// It does not start, but keeps any promise.
    Recent,
    Lasting,
}

/// What a pass asks for.
#[derive(Default)]
pub struct Outputs {
    pub verdicts: Vec<(Key, Verdict)>,
    pub probes: Vec<Probe>,
    /// The Reservations whose status is out of date.
    pub reservations: Vec<(Arc<Reservation>, ReservationStatus)>,
    /// The nodes that have become suspect, or less so.
    pub turns: Vec<Turn>,
    pub forecast: Option<Forecast>,
    /// When to pass again, even if nothing changes.
    pub again_at: Option<Timestamp>,
}

impl Outputs {
    fn again_by(&mut self, time: Option<Timestamp>) {
        self.again_at = self.again_at.into_iter().chain(time).min();
    }
}

/// All that it takes to estimate the starts of the jobs that a pass left waiting.
pub struct Forecast {
    snapshot: Snapshot,
    plan: Plan,
    jobs: Vec<Arc<Job>>,
}

impl Forecast {
    /// This can take a while, and needs nothing else, so it can run on a thread of its own.
    pub fn run(self) -> Vec<(Arc<Job>, Option<Timestamp>)> {
        let starts = planner::forecast(&self.snapshot, &self.plan);
        starts.map(|(job, start)| (self.jobs[job].clone(), start.and_then(timestamp))).collect()
    }
}

/// What is kept between passes.
#[derive(Default)]
pub struct Scheduler {
    pub admissions: Admissions,
    pub experience: Experience,
    nodes: NodeTable,
    is_table_current: bool,
}

impl Scheduler {
    /// Call this when a node comes or goes, or when its rules or size, a class or a queue changes.
    pub fn forget_nodes(&mut self) {
        self.is_table_current = false;
        self.experience.slow.is_current = false;
    }

    /// The NodeClasses whose status is out of date, unless a pass is due first.
    pub fn class_statuses(&self, index: &Index) -> Vec<(Arc<NodeClass>, NodeClassStatus)> {
        match self.is_table_current {
            true => class_status::outdated(&self.nodes, &self.experience.slow, index),
            false => Vec::new(),
        }
    }

    pub fn victims<'a>(&'a self, index: &'a Index) -> Victims<'a> {
        Victims { index, table: &self.nodes, slow: &self.experience.slow }
    }

    pub fn pass(&mut self, inputs: Inputs, trouble: impl Fn(&Key) -> Option<Trouble>) -> Outputs {
        let mut outputs = Outputs::default();
        let mut candidates = Vec::new();
        let (mut is_asking, mut is_blind) = (false, false);
        for job in waiting(inputs) {
            let (standing, trouble) = (Standing::of(job, inputs), trouble(&job.job.key));
            if trouble.is_some_and(|it| it == Trouble::Lasting || !standing.exists()) {
                continue;
            }
            let not_before =
                job.status.not_before.as_ref().map(|it| it.0).filter(|&it| inputs.now < it);
            if not_before.is_some() {
                outputs.again_by(not_before);
                continue;
            }
            match screen::screen(job, standing, &mut self.admissions, inputs, &mut outputs) {
                Screening::Passed(candidate) if is_asking && !candidate.standing.exists() => {}
                Screening::Passed(candidate) => {
                    let is_confirmed = candidate.is_confirmed && trouble.is_none();
                    candidates.push(Candidate { is_confirmed, ..*candidate })
                }
                Screening::Decided(verdict) => {
                    outputs.verdicts.push((job.job.key.clone(), verdict))
                }
                // Until the size of a promised job is known, any start could take its room.
                Screening::Asking if standing.exists() => is_blind = true,
                Screening::Asking => is_asking = true,
                Screening::Deferred => {}
            }
        }
        self.admissions.prune(inputs.now);
        self.experience.catch_up();
        if !std::mem::replace(&mut self.is_table_current, true) {
            self.nodes = NodeTable::new(inputs.index);
        }
        outputs.turns = self.experience.slow.catch_up(&self.nodes, inputs.now);
        outputs.again_by(self.experience.slow.suspects.changes_at.and_then(timestamp));
        if !is_blind {
            self.place(&candidates, inputs, &mut outputs);
        }
        outputs
    }

    fn place(&mut self, candidates: &[Candidate], inputs: Inputs, outputs: &mut Outputs) {
        let extending = extension::wishes(inputs, outputs);
        let has_reservations = inputs.index.has_unsettled_reservations();
        if candidates.is_empty() && extending.is_empty() && !has_reservations {
            return;
        }
        let table = &mut self.nodes;
        table.check_eligibility(inputs.index, candidates);
        let room = Room::new(table, candidates, &extending, &self.experience, inputs);
        let reserved = Reserved::new(table, &room, candidates, inputs);
        outputs.reservations = conflicts::outdated_statuses(&reserved, table, &room, inputs);
        outputs.again_by(room.next_overdue);

        let (shapes, jobs) =
            candidate::queue(candidates, table, &room, &reserved, &self.experience, inputs);
        let extensions = extending.iter().map(|wish| wish.extension(&room, &reserved)).collect();
        let (nodes, quotas, quota_names) = room.into_parts();
        let snapshot = Snapshot {
            now: time(inputs.now),
            order: planner::Order::default(),
            choice: planner::Choice::default(),
            topology: table.fleet.hardware.topology.clone(),
            reservations: reserved.for_planner(),
            nodes,
            quotas,
            shapes,
            jobs,
            extensions,
        };
        let plan = planner::plan(&snapshot);
        outputs.again_by(plan.again_at.and_then(timestamp));

        for (wish, answer) in extending.iter().zip(&plan.extensions) {
            outputs
                .verdicts
                .push((wish.job.job.key.clone(), extension::verdict(answer, &reserved)));
        }
        let words = explain::Words {
            snapshot: &snapshot,
            table,
            quotas: &quota_names,
            reserved: &reserved,
            suspects: &self.experience.slow.suspects,
        };
        let (mut explainer, mut explained) = (Explainer::new(&snapshot, &plan), HashMap::new());
        let broken: HashMap<_, _> = plan.broken.iter().copied().collect();
        for (index, (candidate, decision)) in candidates.iter().zip(&plan.decisions).enumerate() {
            let verdict = match decision {
                Decision::Start(shares) if candidate.is_confirmed => {
                    let placed = words.placed(index, candidate, shares);
                    Verdict::Start(candidate.start(table.allocation(shares), placed))
                }
                Decision::Start(_) => {
                    let is_asked = self.admissions.ask_again(candidate.admission, inputs.now);
                    outputs.again_by(is_asked.then_some(inputs.now));
                    continue;
                }
                // Its status must not claim to answer a spec that has not been weighed yet.
                _ if candidate.is_stand_in && candidate.standing.is_edited => continue,
                decision => {
                    let why = explained
                        .entry((candidate.admission, snapshot.shape_of(index).terms.within))
                        .or_insert_with(|| words.wait(explainer.why(index), index, candidate));
                    let breach = broken.get(&index).map(|breach| words.breach(breach));
                    Verdict::Wait(promise::add(why.clone(), candidate, decision, breach, table))
                }
            };
            outputs.verdicts.push((candidate.job.job.key.clone(), verdict));
        }

        if plan.decisions.iter().any(|it| !matches!(it, Decision::Start(_))) {
            let jobs = candidates.iter().map(|it| it.job.job.clone()).collect();
            outputs.forecast = Some(Forecast { snapshot, plan, jobs });
        }
    }
}

/// The jobs that want nodes and have not been given any, oldest first.
fn waiting(inputs: Inputs<'_>) -> impl Iterator<Item = LiveJob<'_>> {
    let live = inputs.index.jobs.values().filter_map(|job| job.live());
    live.filter(|job| job.status.phase == Phase::Pending && !job.spec.suspend && !job.spec.cancel)
        .filter(|job| inputs.claim(&job.job.key).is_none())
        .sorted_by_key(|job| job.job.arrival)
}

impl<'a> Inputs<'a> {
    /// The latest word on a job, which its status may not show yet.
    fn verdict(self, job: &Key) -> Option<&'a Verdict> {
        self.memories.get(job)?.verdict.as_ref()
    }

    /// Nodes that a job has been given, while that is not yet in its status.
    fn claim(self, job: &Key) -> Option<&'a Start> {
        match self.verdict(job)? {
            Verdict::Start(start) => Some(start),
            _ => None,
        }
    }
}

fn time(at: Timestamp) -> Time {
    Time(at.as_second())
}

/// `None` for a time that no clock will show.
fn timestamp(time: Time) -> Option<Timestamp> {
    Timestamp::from_second(time.0).ok()
}
