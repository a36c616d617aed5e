//! A job that is fit to be planned, in the planner's terms.

use std::{collections::HashMap, sync::Arc};

use berth_crds::{
    QueueSpec, Reason, Walltime,
    hpc_job::{NodeShare, Placed},
};
use berth_scheduler::{self as planner, Calendar, Priority, Shape, ShapeId, Span, Terms, Wishes};
use indexmap::IndexSet;
use k8s_openapi::jiff::Timestamp;

use super::{Experience, Inputs, NodeTable, Reserved, Room, Standing, Start, time};
use crate::{
    lifecycle::STOP_MARGIN,
    model::{
        job::{Fingerprint, LiveJob},
        profile::Profile,
        resource,
    },
};

/// The seconds that may pass between a plan and the start that it orders, with the rounding of the
/// deadline, before the job overruns what was planned.
const START_MARGIN: u32 = 5;

pub struct Candidate<'a> {
    pub job: LiveJob<'a>,
    pub queue: &'a QueueSpec,
    /// Jobs with the same key have the same shape and runtime.
    pub admission: Fingerprint,
    pub walltime: Option<Walltime>,
    pub profile: Arc<Profile>,
    /// Whether admission has vouched for the profile. If not, the job may wait but not start.
    pub is_confirmed: bool,
    /// The profile is an earlier one or a guess, and only keeps the room of a promise.
    pub is_stand_in: bool,
    pub standing: Standing<'a>,
}

/// The snapshot's shapes and jobs.
pub fn queue(
    candidates: &[Candidate],
    table: &NodeTable,
    room: &Room,
    reserved: &Reserved,
    experience: &Experience,
    inputs: Inputs,
) -> (Vec<Shape>, Vec<planner::Job>) {
    let mut shapes = IndexSet::new();
    let (mut known, mut tailored) = (HashMap::new(), HashMap::new());
    let (hardware, reservations) = (&table.fleet.hardware, reserved.for_planner());
    let calendar = Calendar::new(&reservations);
    let in_the_end: Vec<_> = room.nodes.iter().map(planner::Node::in_the_end).collect();
    let jobs = candidates.iter().map(|candidate| {
        let LiveJob { spec, status, .. } = candidate.job;
        let &mut (shape, guess) = known.entry(candidate.admission).or_insert_with(|| {
            let shape = candidate.shape(table, room, reserved, inputs);
            let closed = calendar.closed(shape.reservation, time(inputs.now), candidate.runtime());
            let wishes = Wishes { closed, ..candidate.wishes(table, &shape, experience, inputs) };
            let shape = tailored.entry((shape, wishes)).or_insert_with_key(|(shape, wishes)| {
                hardware.tailor(shape.clone(), wishes, &in_the_end, |it| {
                    ShapeId(shapes.insert_full(it).0)
                })
            });
            (*shape, experience.guess(candidate.job, candidate.walltime, inputs.now))
        });
        planner::Job {
            shape,
            runtime: candidate.runtime(),
            guess,
            submitted: time(candidate.queued_at(inputs.now)),
            priority: Priority { queue: candidate.queue.priority, job: spec.priority },
            reserve_after: Some(candidate.queue.reserve_after().seconds()),
            promise: candidate.standing.booking(table),
            is_edited: candidate.standing.is_outdated(candidate.runtime()),
            is_tentative: !candidate.is_confirmed,
            avoid: status.avoided_nodes.iter().filter_map(|node| table.id(node)).collect(),
        }
    });
    let jobs = jobs.collect();
    (shapes.into_iter().collect(), jobs)
}

impl Candidate<'_> {
    /// How long it may hold its nodes: until its pods have surely stopped.
    pub fn runtime(&self) -> Span {
        let margins = STOP_MARGIN.as_secs() as u32 + START_MARGIN;
        let seconds = |it: Walltime| it.seconds().saturating_add(self.profile.grace_seconds);
        self.walltime.map_or(Span::ENDLESS, |it| Span::of(seconds(it).saturating_add(margins)))
    }

    pub fn start(&self, allocation: Vec<NodeShare>, placed: Placed) -> Start {
        let (walltime, max_walltime) = (self.walltime, self.queue.max_walltime());
        Start { allocation, placed, walltime, max_walltime, profile: self.profile.clone() }
    }

    /// Time spent suspended is not waiting, or a job could be aged at no cost.
    fn queued_at(&self, now: Timestamp) -> Timestamp {
        let LiveJob { job, status, .. } = self.job;
        let resumed = status.resumed_at.as_ref().map_or(job.arrival.0, |at| at.0);
        if status.reason == Some(Reason::Suspended) { now } else { resumed.min(now) }
    }

    fn wishes(
        &self,
        table: &NodeTable,
        shape: &Shape,
        experience: &Experience,
        inputs: Inputs,
    ) -> Wishes {
        let LiveJob { job, spec, .. } = self.job;
        let has_limits = !table.fleet.hardware.spill_limits.is_empty();
        let of_queue = inputs.index.classes_of_queue(&spec.queue);
        Wishes {
            // Left out where nothing reads it, so that more jobs have the same wishes.
            walltime: self.walltime.filter(|_| has_limits).map(|it| Span::of(it.seconds())),
            suspects: experience.slow.suspects.of(&job.key.namespace),
            ..table.fleet.wishes(spec.placement(), spec.is_mpi(), of_queue, &shape.suitable)
        }
    }

    fn shape(&self, table: &NodeTable, room: &Room, reserved: &Reserved, inputs: Inputs) -> Shape {
        let (spec, profile) = (self.job.spec, &self.profile);
        let namespace = &self.job.job.key.namespace;
        // The dry run did not see how large Berth would make an MPI pod.
        let is_elastic = spec.is_mpi() && spec.tasks_per_node.is_none() && !profile.on_one_node;
        let in_one_pod =
            || profile.demand.tasks_in(|id| inputs.index.pod_maximum(namespace, id)).max(1);
        let mut demand = profile.demand.clone();
        demand.per_node.extend([resource::seats(spec.placement().exclusive)]);

        let reservation = reserved.id_for(spec);
        let mut suitable = table.eligibility(self).suitable.clone();
        reservation.iter().for_each(|&id| suitable.intersect_with(&reserved[id].nodes));
        Shape {
            max_per_node: if is_elastic { in_one_pod() } else { u32::MAX },
            tasks: spec.tasks,
            tasks_per_node: spec.tasks_per_node.or(profile.on_one_node.then_some(spec.tasks)),
            demand,
            suitable,
            reservation,
            quotas: room.quotas_over(namespace, &profile.scope),
            charge: profile.charge.clone(),
            terms: Terms::default(),
        }
    }
}
