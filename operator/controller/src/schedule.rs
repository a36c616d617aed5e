//! A scheduling pass: from the index to the planner's snapshot, and from its plan to verdicts.

mod advice;
mod candidate;
mod census;
mod class_status;
mod conflicts;
mod devices;
mod eligibility;
mod experience;
mod explain;
mod extension;
mod fleet;
mod limits;
mod neighbourhood;
mod orders;
mod placed;
mod preemption;
mod promise;
mod reservations;
mod room;
mod screen;
mod seating;
mod shortlist;
mod slow;
mod spread;
mod starts;
mod tenant;
mod turns;
mod verdict;
mod vetting;
mod victims;
mod waits;

use std::sync::Arc;

use berth_crds::{NodeClassStatus, Phase, ReservationStatus};
use berth_scheduler::{self as planner, Calendar, Decision, Outlook, Plan, Snapshot, Time};
use hashbrown::{HashMap, HashSet};
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

use self::{
    advice::Advisor,
    candidate::Candidate,
    devices::{Devices, Inventory},
    experience::Experience,
    fleet::Fleet,
    limits::Limits,
    promise::Standing,
    reservations::Reserved,
    room::Room,
    screen::Screening,
    seating::{Rebuffs, Seating},
    slow::SlowWatch,
    starts::Starts,
    tenant::Tenant,
    turns::Turns,
    vetting::Vetting,
};
pub use self::{
    advice::Visitor,
    census::Census,
    eligibility::NodeTable,
    explain::count,
    shortlist::Shortlist,
    slow::{Dossier, Turn},
    verdict::{Start, Verdict, Waiting, granted_deadline},
    victims::Victims,
};
use crate::{
    Settings,
    admission::{Admissions, Probe, Question},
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
    /// Those that are not finished. In a brief pass, only those of its shortlist.
    pub jobs: &'a [LiveJob<'a>],
    pub shortlist: Option<&'a Shortlist>,
    /// Jobs whose pods are being created right now.
    pub launching: &'a [&'a Arc<Job>],
    pub memories: &'a HashMap<Key, Memory>,
    /// Of those, the starts that no status shows yet.
    pub claims: &'a HashMap<&'a Key, &'a Start>,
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
    /// In the order in which to send them.
    pub probes: Vec<Probe>,
    /// What jobs with a promise or a priority wait to hear.
    urgent: HashSet<Question>,
    /// The Reservations whose status is out of date.
    pub reservations: Vec<(Arc<Reservation>, ReservationStatus)>,
    /// The nodes that have become suspect, or less so.
    pub turns: Vec<Turn>,
    pub forecast: Option<Forecast>,
    /// From a full pass.
    pub shortlist: Option<Shortlist>,
    /// Whether it has placed what it could. A brief pass may find that its list is too short.
    pub has_planned: bool,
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
    snapshot: Arc<Snapshot>,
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
    edits: screen::Edits,
    pub admissions: Admissions,
    pub experience: Experience,
    pub inventory: Inventory,
    pub rebuffs: Rebuffs,
    advisor: Advisor,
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

    /// For each node, why an ordinary pod should keep off it. `None` while Berth cannot tell.
    pub fn objections(
        &mut self,
        visitor: &Visitor,
        nodes: &[String],
        index: &Index,
    ) -> Option<Vec<Option<&'static str>>> {
        self.advisor.objections(visitor, nodes, &self.nodes, index)
    }

    pub fn scores(&self, visitor: &Visitor, nodes: &[String]) -> Vec<usize> {
        advice::scores(visitor, nodes, &self.nodes)
    }

    pub fn pass(&mut self, inputs: Inputs, trouble: impl Fn(&Key) -> Option<Trouble>) -> Outputs {
        let mut outputs = Outputs::default();
        let (mut candidates, mut vetting) = (Vec::new(), Vetting::default());
        let (mut is_asking, mut is_blind) = (false, false);
        let mut asking_in = HashSet::new();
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
            if let Some((waiting, until)) = self.rebuffs.in_force(&job.job.key, inputs.now) {
                outputs.again_by(Some(until));
                outputs.verdicts.push((job.job.key.clone(), Verdict::Wait(waiting.clone())));
                continue;
            }
            let vetted = vetting.vet(job, inputs);
            match screen::screen(job, vetted, standing, &mut self.admissions, inputs, &mut outputs)
            {
                Screening::Passed(_)
                    if (is_asking || asking_in.contains(&job.job.key.namespace))
                        && !standing.exists() => {}
                Screening::Passed(routes) => candidates.extend(routes.into_iter().map(|it| {
                    Candidate { is_confirmed: it.is_confirmed && trouble.is_none(), ..it }
                })),
                Screening::Decided(verdict) => {
                    outputs.verdicts.push((job.job.key.clone(), verdict))
                }
                // Until the size of a promised job is known, any start could take its room.
                Screening::Asking if standing.exists() => is_blind = true,
                Screening::Asking
                    if job.is_edited()
                        && !self.edits.may_hold_up_others(&job.job.key.namespace, inputs.now) =>
                {
                    _ = asking_in.insert(&job.job.key.namespace)
                }
                Screening::Asking => is_asking = true,
                Screening::Deferred => {}
            }
        }
        // Nothing starts while a promised job waits, and it may be the youngest of thousands.
        outputs.probes.sort_by_key(|it| !outputs.urgent.contains(&it.ticket.0));
        self.admissions.prune(inputs.now);
        self.rebuffs.prune(inputs.index);
        self.experience.catch_up();
        if !std::mem::replace(&mut self.is_table_current, true) {
            (self.nodes, self.advisor.outlook) = (NodeTable::new(inputs.index), None);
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
        if candidates.is_empty()
            && extending.is_empty()
            && !has_reservations
            && !inputs.settings.extender
        {
            return;
        }
        let table = &mut self.nodes;
        // One of each kind, for all that is the same for its like.
        let mut seen = hashbrown::HashSet::new();
        let kinds = &candidates.iter().filter(|it| seen.insert(it.kind())).cloned().collect_vec();
        table.check_eligibility(inputs.index, kinds);
        let devices = self.inventory.count(kinds, table, inputs.index);
        let mut room = Room::new(table, kinds, &extending, &self.experience, devices, inputs);
        let limits = Limits::new(kinds, &mut room, inputs);
        outputs.again_by(limits.renewal.and_then(timestamp));
        let reserved = Reserved::new(table, &room, candidates, inputs);
        outputs.reservations = conflicts::outdated_statuses(&reserved, table, &room, inputs);
        outputs.again_by(room.next_overdue);

        let reservations = reserved.for_planner();
        let calendar = Calendar::new(&reservations);
        let fits = neighbourhood::fits(kinds, table, &mut room, (&reserved, &calendar), inputs);
        let scene = candidate::Scene {
            table,
            room: &room,
            limits: &limits,
            reserved: &reserved,
            fits: &fits,
            rebuffs: &self.rebuffs,
            experience: &self.experience,
            inputs,
        };
        let (shapes, mut jobs, parties) = scene.queue(candidates, &calendar);
        inputs.shortlist.iter().for_each(|it| it.complete(&mut jobs, candidates));
        let extensions = extending.iter().map(|wish| wish.extension(&room, &reserved)).collect();
        let (notices, victims): (Vec<_>, _) = preemption::victims(&room, inputs).unzip();
        let (nodes, mut quotas, mut quota_names) = room.into_parts();
        limits.add_to(&mut quotas, &mut quota_names);
        let snapshot = Arc::new(Snapshot {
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
        });
        let plan = planner::plan(&snapshot);
        outputs.has_planned =
            inputs.shortlist.is_none_or(|it| it.suffices(&snapshot, &plan, candidates));
        if !outputs.has_planned {
            return;
        }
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
            fits: &fits,
            suspects: &self.experience.slow.suspects,
        };
        let has_riders = kinds.iter().any(|it| !it.profile.riders.is_empty());
        let mut outlook =
            (has_riders || inputs.settings.extender).then(|| Outlook::new(snapshot.clone(), &plan));
        let starts = Starts {
            words: &words,
            seating: Seating { table, calendar: &Calendar::new(&snapshot.reservations), inputs },
            admissions: &mut self.admissions,
            rebuffs: &mut self.rebuffs,
            outlook: outlook.as_mut(),
        };
        starts.grant(&plan, candidates, outputs);
        waits::explain(&words, &plan, candidates, inputs, outputs);
        self.advisor.renew(outlook.filter(|_| inputs.settings.extender), inputs.index);

        if inputs.shortlist.is_some() {
            return;
        }
        // Which jobs order nodes depends on all of them.
        if table.fleet.classes.iter().all(|class| class.spec.autoscaling.is_none()) {
            outputs.shortlist = Shortlist::new(&snapshot, &plan, candidates, inputs);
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
    let open = inputs
        .jobs
        .iter()
        .copied()
        .filter(|it| it.job.index.is_none() && !it.spec.suspend && !it.spec.cancel);
    let (arrays, plain): (Vec<_>, Vec<_>) = open.partition(|it| it.is_array());
    let indices = arrays.into_iter().flat_map(|LiveJob { job, spec, .. }| {
        let indices = jobs.indices_of(&job.key).filter_map(Job::live).filter(|it| !it.spec.cancel);
        let (waiting, started): (Vec<_>, Vec<_>) = indices.partition(is_waiting);
        waiting.into_iter().take(spec.parallelism().saturating_sub(started.len()))
    });
    plain.into_iter().filter(is_waiting).chain(indices).sorted_by_cached_key(|it| it.job.arrival)
}

impl<'a> Inputs<'a> {
    /// The latest word on a job, which its status may not show yet.
    fn verdict(self, job: &Key) -> Option<&'a Verdict> {
        self.memories.get(job)?.verdict.as_ref()
    }

    /// Nodes that a job has been given, while that is not yet in its status.
    fn claim(self, job: &Key) -> Option<&'a Start> {
        self.claims.get(job).copied()
    }
}

pub fn time(at: Timestamp) -> Time {
    Time(at.as_second())
}

/// `None` for a time that no clock will show.
fn timestamp(time: Time) -> Option<Timestamp> {
    Timestamp::from_second(time.0).ok()
}
