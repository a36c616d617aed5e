//! A scheduling pass: from the index to the planner's snapshot, and from its plan to verdicts.

mod candidate;
mod census;
mod class_status;
mod conflicts;
mod eligibility;
mod experience;
mod explain;
mod extension;
mod fleet;
mod limits;
mod placed;
mod preemption;
mod promise;
mod reservations;
mod room;
mod screen;
mod slow;
mod tenant;
mod verdict;
mod vetting;
mod victims;

use std::{collections::HashMap, sync::Arc};

use berth_crds::{NodeClassStatus, Phase, ReservationStatus};
use berth_scheduler::{self as planner, Decision, Explainer, Plan, Snapshot, Time};
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use smallvec::SmallVec;

use self::{
    candidate::Candidate, experience::Experience, fleet::Fleet, limits::Limits, promise::Standing,
    reservations::Reserved, room::Room, screen::Screening, slow::SlowWatch, tenant::Tenant,
    vetting::Vetting,
};
pub use self::{
    census::Census,
    eligibility::NodeTable,
    explain::count,
    slow::{Dossier, Turn},
    verdict::{Start, Verdict, Waiting, granted_deadline},
    victims::Victims,
};
use crate::{
    Settings,
    admission::{Admissions, Probe},
    books::Books,
    dependencies::Dependencies,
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
    pub dependencies: &'a Dependencies,
    pub books: &'a Books,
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

    /// The status that each NodeClass should have, unless a pass is due first.
    pub fn class_statuses(&self, index: &Index) -> Vec<(Arc<NodeClass>, NodeClassStatus)> {
        match self.is_table_current {
            true => class_status::statuses(&self.nodes, &self.experience.slow, index),
            false => Vec::new(),
        }
    }

    pub fn victims<'a>(&'a self, index: &'a Index) -> Victims<'a> {
        Victims { index, table: &self.nodes, slow: &self.experience.slow }
    }

    pub fn pass(&mut self, inputs: Inputs, trouble: impl Fn(&Key) -> Option<Trouble>) -> Outputs {
        let mut outputs = Outputs::default();
        let (mut candidates, mut vetting) = (Vec::new(), Vetting::default());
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
            let vetted = vetting.vet(job, inputs);
            match screen::screen(job, vetted, standing, &mut self.admissions, inputs, &mut outputs)
            {
                Screening::Passed(_) if is_asking && !standing.exists() => {}
                Screening::Passed(routes) => candidates.extend(routes.into_iter().map(|it| {
                    Candidate { is_confirmed: it.is_confirmed && trouble.is_none(), ..it }
                })),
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
        let mut room = Room::new(table, candidates, &extending, &self.experience, inputs);
        let limits = Limits::new(candidates, &mut room, inputs);
        outputs.again_by(limits.renewal.and_then(timestamp));
        let reserved = Reserved::new(table, &room, candidates, inputs);
        outputs.reservations = conflicts::outdated_statuses(&reserved, table, &room, inputs);
        outputs.again_by(room.next_overdue);

        let reservations = reserved.for_planner();
        let scene = candidate::Scene {
            table,
            room: &room,
            limits: &limits,
            reserved: &reserved,
            experience: &self.experience,
            inputs,
        };
        let (shapes, jobs, parties) = scene.queue(candidates, &reservations);
        let extensions = extending.iter().map(|wish| wish.extension(&room, &reserved)).collect();
        let (notices, victims): (Vec<_>, _) = preemption::victims(&room, inputs).unzip();
        let (nodes, mut quotas, mut quota_names) = room.into_parts();
        limits.add_to(&mut quotas, &mut quota_names);
        let snapshot = Snapshot {
            now: time(inputs.now),
            order: planner::Order::default(),
            choice: planner::Choice::default(),
            topology: table.fleet.hardware.topology.clone(),
            reservations,
            nodes,
            quotas,
            shapes,
            jobs,
            parties,
            extensions,
            victims,
        };
        let plan = planner::plan(&snapshot);
        outputs.again_by(plan.again_at.and_then(timestamp));

        for (wish, answer) in extending.iter().zip(&plan.extensions) {
            outputs
                .verdicts
                .push((wish.job.job.key.clone(), extension::verdict(answer, &reserved)));
        }
        for (job, deadline) in plan.preempted.iter().map(|&victim| notices[victim]) {
            outputs.verdicts.push((job.clone(), Verdict::Preempt(deadline)));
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
        for first in candidates.iter().positions(|it| !it.is_alternative) {
            let routes = snapshot.routes(first);
            let chosen = routes.clone().find(|&it| plan.decisions[it] != Decision::Elsewhere);
            let index = chosen.expect("a job has a decision");
            let (candidate, decision) = (&candidates[index], &plan.decisions[index]);
            let verdict = match decision {
                Decision::Start(shares) if candidate.is_confirmed => {
                    let placed = words.placed(index, candidate, shares);
                    Verdict::Start(candidate.start(snapshot.shape_of(index), shares, placed, table))
                }
                Decision::Start(_) => {
                    let is_asked = self.admissions.ask_again(candidate.admission, inputs.now);
                    outputs.again_by(is_asked.then_some(inputs.now));
                    continue;
                }
                // Its status must not claim to answer a spec that has not been weighed yet.
                _ if candidate.is_stand_in && candidate.standing.is_edited => continue,
                decision => {
                    let kinds = routes
                        .clone()
                        .map(|it| (candidates[it].kind(), snapshot.shape_of(it).terms.within));
                    let why =
                        explained.entry(kinds.collect::<SmallVec<[_; 1]>>()).or_insert_with(|| {
                            let explain = |it| words.wait(explainer.why(it), it, &candidates[it]);
                            screen::summarize(
                                &candidates[routes.clone()],
                                routes.clone().map(explain).collect(),
                            )
                        });
                    let breach = routes.clone().find_map(|it| broken.get(&it));
                    let breach = breach.map(|breach| words.breach(breach));
                    let routes = &candidates[routes];
                    Verdict::Wait(promise::add(
                        why.clone(),
                        routes,
                        candidate,
                        decision,
                        breach,
                        table,
                    ))
                }
            };
            outputs.verdicts.push((candidate.job.job.key.clone(), verdict));
        }

        if plan.decisions.iter().any(|it| !matches!(it, Decision::Start(_) | Decision::Elsewhere)) {
            let jobs = candidates.iter().map(|it| it.job.job.clone()).collect();
            outputs.forecast = Some(Forecast { snapshot, plan, jobs });
        }
    }
}

/// The jobs that want nodes and have not been given any, oldest first.
fn waiting(inputs: Inputs<'_>) -> impl Iterator<Item = LiveJob<'_>> {
    let jobs = &inputs.index.jobs;
    let is_waiting = move |it: &LiveJob| {
        it.status.phase == Phase::Pending && inputs.claim(&it.job.key).is_none()
    };
    let open =
        jobs.objects().filter_map(Job::live).filter(|it| !it.spec.suspend && !it.spec.cancel);
    let (arrays, plain): (Vec<_>, Vec<_>) = open.partition(|it| it.is_array());
    let indices = arrays.into_iter().flat_map(|LiveJob { job, spec, .. }| {
        let indices = jobs.indices_of(&job.key).filter_map(Job::live).filter(|it| !it.spec.cancel);
        let (waiting, started): (Vec<_>, Vec<_>) = indices.partition(is_waiting);
        waiting.into_iter().take(spec.parallelism().saturating_sub(started.len()))
    });
    plain.into_iter().filter(is_waiting).chain(indices).sorted_by_key(|it| it.job.arrival)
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

pub fn time(at: Timestamp) -> Time {
    Time(at.as_second())
}

/// `None` for a time that no clock will show.
fn timestamp(time: Time) -> Option<Timestamp> {
    Timestamp::from_second(time.0).ok()
}
