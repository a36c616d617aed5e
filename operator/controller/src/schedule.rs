//! A scheduling pass: from the index to the planner's snapshot, and from its plan to verdicts.

mod eligibility;
mod explain;
mod room;

use std::{
    collections::{HashMap, hash_map::Entry},
    sync::Arc,
    time::Duration,
};

use berth_crds::{Phase, Reason, Walltime, hpc_job::NodeShare};
use berth_scheduler::{self as planner, Decision, Shape, ShapeId, Snapshot};
use indexmap::IndexSet;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;

pub use self::explain::count;
use self::{
    eligibility::{Eligibility, NodeTable},
    room::Room,
};
use crate::{
    Settings,
    admission::{Admissions, Answer, Context, Probe},
    gang::Blueprint,
    index::Index,
    lifecycle::Memory,
    model::{
        Key,
        job::{Fingerprint, Job, LiveJob},
        profile::Profile,
    },
};

/// How long later jobs wait for an earlier one's dry run. It keeps the queue's order without
/// letting one slow webhook hold everybody up.
const ADMISSION_PATIENCE: Duration = Duration::from_millis(500);

/// How long a dry run may take before the job says that it waits for one.
const ADMISSION_SILENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub enum Verdict {
    Start(Start),
    Wait(Reason, String),
    /// Its pods can never be created, in the server's words.
    Invalid(String),
}

#[derive(Clone, Debug)]
pub struct Start {
    pub allocation: Vec<NodeShare>,
    pub walltime: Option<Walltime>,
    pub profile: Arc<Profile>,
}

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

/// What a pass asks for.
#[derive(Default)]
pub struct Outputs {
    pub verdicts: Vec<(Key, Verdict)>,
    pub probes: Vec<Probe>,
    /// When to pass again, even if nothing changes.
    pub again_at: Option<Timestamp>,
}

impl Outputs {
    fn again_by(&mut self, time: Option<Timestamp>) {
        self.again_at = self.again_at.into_iter().chain(time).min();
    }
}

/// What is kept between passes.
#[derive(Default)]
pub struct Scheduler {
    pub admissions: Admissions,
    nodes: Option<NodeTable>,
}

/// A job that is fit to be planned.
struct Candidate<'a> {
    job: LiveJob<'a>,
    /// Jobs with the same key are alike to the planner.
    admission: Fingerprint,
    walltime: Option<Walltime>,
    profile: Arc<Profile>,
    is_confirmed: bool,
}

enum Screening<'a> {
    Passed(Candidate<'a>),
    Decided(Verdict),
    /// Its dry run is on its way, and later jobs wait for it.
    Asking,
    /// Its dry run is slow, and later jobs go on.
    Deferred,
}

impl Scheduler {
    /// Call this when a node comes or goes, or when labels, taints, classes or queues change.
    pub fn forget_nodes(&mut self) {
        self.nodes = None;
    }

    pub fn pass(&mut self, inputs: Inputs, is_held_back: impl Fn(&Key) -> bool) -> Outputs {
        let mut outputs = Outputs::default();
        let mut candidates = Vec::new();
        let mut is_asking = false;
        for job in waiting(inputs).filter(|job| !is_held_back(&job.job.key)) {
            let not_before =
                job.status.not_before.as_ref().map(|it| it.0).filter(|&it| inputs.now < it);
            if not_before.is_some() {
                outputs.again_by(not_before);
                continue;
            }
            match self.screen(job, inputs, &mut outputs) {
                Screening::Passed(candidate) => {
                    candidates.extend((!is_asking).then_some(candidate))
                }
                Screening::Decided(verdict) => {
                    outputs.verdicts.push((job.job.key.clone(), verdict))
                }
                Screening::Asking => is_asking = true,
                Screening::Deferred => {}
            }
        }
        self.admissions.prune(inputs.now);
        if !candidates.is_empty() {
            self.place(&candidates, inputs, &mut outputs);
        }
        outputs
    }

    /// Asks the job's queue, and then admission.
    fn screen<'a>(
        &mut self,
        job: LiveJob<'a>,
        inputs: Inputs,
        outputs: &mut Outputs,
    ) -> Screening<'a> {
        let Inputs { index, settings, now, .. } = inputs;
        let Some(queue) = index.queues.named(&job.spec.queue) else {
            return Screening::Decided(explain::missing_queue(&job.spec.queue));
        };
        let walltime = job.spec.walltime.or(queue.default_walltime());
        if let Some(max) = queue.max_walltime().filter(|&max| walltime > Some(max)) {
            return Screening::Decided(explain::walltime_over_limit(&job.spec.queue, max));
        }

        let namespace = &job.job.key.namespace;
        let limit_cpu = index.needs_cpu_limit(namespace);
        let context = Context { has_deadline: walltime.is_some(), limit_cpu };
        let admission = self.admissions.key_for(job.job);
        let (entry, ticket) = self.admissions.look_up(admission, job.job, context, now);
        outputs.again_by(entry.retry_at().filter(|&at| now < at));
        outputs.probes.extend(ticket.map(|ticket| {
            let deadline = walltime.map(|walltime| now + walltime.duration());
            let pod = Blueprint::new(job, limit_cpu, settings).sample(deadline, now);
            Probe { ticket, namespace: namespace.clone(), spec: job.spec.clone(), limit_cpu, pod }
        }));

        let passed = |profile, is_confirmed| {
            Screening::Passed(Candidate { job, admission, walltime, profile, is_confirmed })
        };
        match entry.answer.clone() {
            Some(Answer::Admitted(profile)) => passed(profile, true),
            Some(Answer::OverQuota(profile, _)) => passed(profile, false),
            Some(Answer::Refused(reason, message)) => {
                Screening::Decided(Verdict::Wait(reason, message))
            }
            Some(Answer::Invalid(words)) => Screening::Decided(Verdict::Invalid(words)),
            None if now < entry.since + ADMISSION_PATIENCE => {
                outputs.again_by(Some(entry.since + ADMISSION_PATIENCE));
                Screening::Asking
            }
            // A reason from before a restart is more use than this one.
            None if job.status.reason.is_some() => Screening::Deferred,
            None if now < entry.since + ADMISSION_SILENCE => {
                outputs.again_by(Some(entry.since + ADMISSION_SILENCE));
                Screening::Deferred
            }
            None => Screening::Decided(explain::slow_admission()),
        }
    }

    fn place(&mut self, candidates: &[Candidate], inputs: Inputs, outputs: &mut Outputs) {
        let table = self.nodes.get_or_insert_with(|| NodeTable::new(inputs.index));
        table.check_eligibility(inputs.index, candidates);
        let mut room = Room::new(table, candidates, inputs);
        outputs.again_by(room.next_overdue);

        let mut shapes = IndexSet::new();
        let mut shape_ids: HashMap<Fingerprint, ShapeId> = HashMap::new();
        let jobs = candidates.iter().map(|candidate| {
            let status = candidate.job.status;
            let shape = match shape_ids.entry(candidate.admission) {
                Entry::Occupied(known) => *known.get(),
                Entry::Vacant(new) => {
                    let shape = candidate.shape(table.eligibility(candidate), &room, inputs.index);
                    *new.insert(ShapeId(shapes.insert_full(shape).0))
                }
            };
            planner::Job {
                shape,
                avoid: status.avoided_nodes.iter().filter_map(|node| table.id(node)).collect(),
            }
        });
        let snapshot = Snapshot {
            now: planner::Time(inputs.now.as_second()),
            jobs: jobs.collect(),
            shapes: shapes.into_iter().collect(),
            nodes: std::mem::take(&mut room.nodes),
            quotas: room.quotas.values().map(|(_, amounts)| amounts.clone()).collect(),
        };

        for (candidate, decision) in candidates.iter().zip(planner::plan(&snapshot).decisions) {
            let job = candidate.job.job;
            let verdict = match decision {
                Decision::Wait(wait) => {
                    explain::wait(&wait, candidate, table.eligibility(candidate), &room)
                }
                Decision::Start(shares) if candidate.is_confirmed => {
                    let share = |it: planner::Share| NodeShare {
                        node: table.name(it.node).into(),
                        tasks: it.tasks,
                    };
                    let allocation = shares.into_iter().map(share).collect();
                    Verdict::Start(Start {
                        allocation,
                        walltime: candidate.walltime,
                        profile: candidate.profile.clone(),
                    })
                }
                Decision::Start(_) => {
                    self.admissions.ask_again(candidate.admission, inputs.now);
                    outputs.again_by(Some(inputs.now));
                    continue;
                }
            };
            outputs.verdicts.push((job.key.clone(), verdict));
        }
    }
}

impl Candidate<'_> {
    fn shape(&self, eligibility: &Eligibility, room: &Room, index: &Index) -> Shape {
        let (spec, profile) = (self.job.spec, &self.profile);
        let namespace = &self.job.job.key.namespace;
        // The dry run did not see how large Berth would make an MPI pod.
        let is_elastic = spec.is_mpi() && spec.tasks_per_node.is_none() && !profile.on_one_node;
        let in_one_pod = || profile.demand.tasks_in(|id| index.pod_maximum(namespace, id)).max(1);
        Shape {
            max_per_node: if is_elastic { in_one_pod() } else { u32::MAX },
            tasks: spec.tasks,
            tasks_per_node: spec.tasks_per_node.or(profile.on_one_node.then_some(spec.tasks)),
            demand: profile.demand.clone(),
            // The extra second is for the rounding of the deadline.
            runtime: self
                .walltime
                .map(|it| it.seconds().saturating_add(profile.grace_seconds).saturating_add(1)),
            suitable: eligibility.suitable.clone(),
            quotas: room.quotas_over(namespace, profile),
            charge: profile.charge.clone(),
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
    /// Nodes that a job has been given, while that is not yet in its status.
    fn claim(self, job: &Key) -> Option<&'a Start> {
        match &self.memories.get(job)?.verdict {
            Some(Verdict::Start(start)) => Some(start),
            _ => None,
        }
    }
}
