//! A job that is fit to be planned, in the planner's terms.

use std::{rc::Rc, sync::Arc};

use berth_crds::{
    Walltime,
    hpc_job::{Charge, Placed},
};
use berth_scheduler::{
    self as planner, Calendar, Owed, Party, Priority, Resources, Shape, ShapeId, Share, Span,
    Terms, Wishes,
};
use hashbrown::HashMap;
use indexmap::IndexSet;

use super::{
    Experience, Inputs, Limits, NodeTable, Reserved, Room, Standing, Start,
    neighbourhood::{self, Fits},
    seating::Rebuffs,
    time, turns,
    vetting::Vetted,
};
use crate::{
    admission::Question,
    lifecycle::STOP_MARGIN,
    model::{Key, job::LiveJob, profile::Profile, resource},
    policy::{self, Parties, Route, Stake},
};

/// The seconds that may pass between a plan and the start that it orders, with the rounding of the
/// deadline, before the job overruns what was planned.
pub const START_MARGIN: u32 = 5;

/// A job, by one of its routes.
#[derive(Clone)]
pub struct Candidate<'a> {
    pub job: LiveJob<'a>,
    pub vetted: Rc<Vetted<'a>>,
    pub route: &'a Arc<Route>,
    /// The candidate before it is the same job.
    pub is_alternative: bool,
    pub admission: Question,
    pub walltime: Option<Walltime>,
    pub profile: Arc<Profile>,
    /// Whether admission has vouched for the profile. If not, the job may wait but not start.
    pub is_confirmed: bool,
    /// The profile is an earlier one or a guess, and only keeps the room of a promise.
    pub is_stand_in: bool,
    pub standing: Standing<'a>,
}

/// Equal for candidates with the same shape and runtime.
pub type Kind<'a> = (Question, u64, &'a String, Option<&'a Key>);

/// What the candidates are planned among.
pub struct Scene<'s, 'a> {
    pub table: &'s NodeTable,
    pub room: &'s Room<'a>,
    pub limits: &'s Limits<'a>,
    pub reserved: &'s Reserved<'a>,
    pub fits: &'s Fits<'a>,
    pub rebuffs: &'s Rebuffs,
    pub experience: &'s Experience,
    pub inputs: Inputs<'a>,
}

impl<'a> Candidate<'a> {
    pub fn kind(&self) -> Kind<'a> {
        let neighbours = self.profile.neighbours.as_ref();
        let is_unique = neighbours.is_some_and(|it| {
            self.standing.exists() || it.name_a_job() || !self.job.status.avoided_nodes.is_empty()
        });
        (self.admission, self.route.key, self.vetted.user, is_unique.then_some(&self.job.job.key))
    }

    /// Whether its start can fail on what the planner does not know.
    fn may_be_put_off(&self) -> bool {
        turns::are_needed_by(&self.profile) || !self.profile.riders.is_empty()
    }

    pub fn stake(&self) -> Stake<'a> {
        let Vetted { user, account, .. } = *self.vetted;
        Stake {
            user,
            account,
            queues: self.route.names().collect(),
            licenses: &self.job.spec.licenses,
        }
    }

    /// How long it may hold its nodes: until its pods have surely stopped.
    pub fn runtime(&self) -> Span {
        let margins = STOP_MARGIN.as_secs() as u32 + START_MARGIN;
        let seconds = |it: Walltime| it.seconds().saturating_add(self.profile.grace_seconds);
        self.walltime.map_or(Span::ENDLESS, |it| Span::of(seconds(it).saturating_add(margins)))
    }

    /// The most nodes that `perJob.max` allows, given what it needs once on each.
    pub fn affordable_nodes(&self) -> Option<u32> {
        self.route.affordable_nodes(&self.profile.charge, self.job.spec.tasks)
    }

    /// Whether it may need other room than was kept for it: a queue can change too.
    pub fn has_outdated_promise(&self) -> bool {
        self.standing.is_outdated(self.runtime(), self.route)
    }

    pub fn start(
        &self,
        shape: &Shape,
        shares: &[Share],
        placed: Placed,
        table: &NodeTable,
    ) -> Start {
        let cores = self.route.rate(shape, shares, table);
        Start {
            allocation: table.allocation(shares),
            placed,
            walltime: self.walltime,
            route: self.route.clone(),
            user: self.vetted.user.clone(),
            charge: Charge { account: self.vetted.account.into(), cores, core_seconds: 0 },
            profile: self.profile.clone(),
            seats: Vec::new(),
        }
    }
}

impl<'a> Scene<'_, 'a> {
    /// The snapshot's shapes, jobs and parties.
    pub fn queue(
        &self,
        candidates: &[Candidate<'a>],
        calendar: &Calendar,
    ) -> (Vec<Shape>, Vec<planner::Job>, Vec<Party>) {
        let Self { table, experience, inputs: Inputs { index, now, .. }, .. } = *self;
        let (mut shapes, mut parties) = (IndexSet::new(), Parties::default());
        let (mut known, mut tailored) = (HashMap::new(), HashMap::new());
        let in_the_end: Vec<_> = self.room.nodes.iter().map(planner::Node::in_the_end).collect();
        let mut first_drafts = HashMap::new();
        let jobs = candidates.iter().map(|candidate| {
            let Candidate { job: live @ LiveJob { job, spec, status }, route, .. } = *candidate;
            let &mut (shape, rate, party, guess) =
                known.entry(candidate.kind()).or_insert_with(|| {
                    let (shape, rate) = self.shape(candidate);
                    let closed = calendar.closed(shape.reservation, time(now), candidate.runtime());
                    let wishes = Wishes { closed, ..self.wishes(candidate, &shape) };
                    let shape =
                        tailored.entry((shape, wishes)).or_insert_with_key(|(shape, wishes)| {
                            table.fleet.hardware.tailor(shape.clone(), wishes, &in_the_end, |it| {
                                ShapeId(shapes.insert_full(it).0)
                            })
                        });
                    let Vetted { user, account, .. } = *candidate.vetted;
                    let guess = experience.guess(user, spec, candidate.walltime, now);
                    (*shape, rate, parties.enter(index, account, user), guess)
                });
            // An array's status has room for one promise.
            let may_be_promised = job.index.is_none()
                || (job.is_draft()
                    && *first_drafts.entry(job.key.uid()).or_insert(job.index) == job.index);
            planner::Job {
                shape,
                is_alternative: candidate.is_alternative,
                party,
                indices: spec.gangs(),
                rate,
                runtime: candidate.runtime(),
                guess,
                submitted: time(live.queued_at(now)),
                priority: Priority { queue: route.priority(), job: spec.priority },
                owed: if may_be_promised { route.owed(spec.priority) } else { Owed::Never },
                promise: candidate.standing.booking(table),
                is_edited: candidate.has_outdated_promise(),
                is_tentative: !candidate.is_confirmed
                    || (candidate.standing.exists() && candidate.may_be_put_off()),
                avoid: (status.avoided_nodes.iter().chain(self.rebuffs.avoided(&job.key)))
                    .filter_map(|node| table.id(node))
                    .collect(),
            }
        });
        let jobs = jobs.collect();
        if parties.are_rivals() {
            parties.charge_from_ledgers(index, time(now), self.inputs.settings.half_life);
            for (stake, usage) in self.room.unbilled() {
                parties.charge(index, stake.account, stake.user, usage);
            }
        }
        (shapes.into_iter().collect(), jobs, parties.into_list())
    }

    fn wishes(&self, candidate: &Candidate, shape: &Shape) -> Wishes {
        let (fleet, spec) = (&self.table.fleet, candidate.job.spec);
        let has_limits = !fleet.hardware.spill_limits.is_empty();
        let wishes =
            fleet.wishes(spec.placement(), spec.is_mpi(), candidate.route, &shape.suitable);
        let fit = self.fits.get(&candidate.kind());
        let one = fit.filter(|fit| fit.is_on_one_node).map(|_| 1);
        Wishes {
            max_nodes: [wishes.max_nodes, candidate.affordable_nodes(), one]
                .into_iter()
                .flatten()
                .min(),
            pools: neighbourhood::both(&wishes.pools, fit.map_or(&[], |fit| &fit.pools)),
            // Left out where nothing reads it, so that more jobs have the same wishes.
            walltime: candidate.walltime.filter(|_| has_limits).map(|it| Span::of(it.seconds())),
            suspects: self.experience.slow.suspects.of(candidate.vetted.user),
            ..wishes
        }
    }

    /// With the least that it could be charged for.
    fn shape(&self, candidate: &Candidate<'a>) -> (Shape, f64) {
        let Self { table, room, limits, reserved, inputs, .. } = *self;
        let (spec, profile) = (candidate.job.spec, &candidate.profile);
        let namespace = &candidate.job.job.key.namespace;
        let is_guest = candidate.job.job.party.is_some();
        // The dry run did not see how large Berth would make an MPI pod.
        let is_elastic = spec.is_mpi() && spec.tasks_per_node.is_none() && !profile.on_one_node;
        let in_one_pod =
            || profile.demand.tasks_in(|id| inputs.index.pod_maximum(namespace, id)).max(1);

        let reservation = reserved.id_for(spec);
        let mut suitable = table.eligibility(candidate).suitable.clone();
        reservation.iter().for_each(|&id| suitable.intersect_with(&reserved[id].nodes));
        let mut shape = Shape {
            max_per_node: if is_elastic { in_one_pod() } else { u32::MAX },
            tasks: spec.tasks,
            tasks_per_node: spec.tasks_per_node.or(profile.on_one_node.then_some(spec.tasks)),
            demand: room.demand_of(candidate),
            suitable,
            reservation,
            // A guest has passed its namespace's quotas already.
            quotas: if is_guest { Vec::new() } else { room.quotas_over(namespace, &profile.scope) },
            charge: profile.charge.clone(),
            once: Resources::default(),
            terms: Terms::default(),
        };
        let riders = resource::amounts(is_guest.then_some(&spec.resources_per_node));
        let rate = candidate.route.lowest_rate(&shape, table) + candidate.route.base_rate(&riders);
        if let Some(fit) = self.fits.get(&candidate.kind()) {
            shape.suitable.intersect_with(&fit.nodes);
            shape.demand.per_task.extend(fit.places.map(|places| (places, 1)));
            shape.max_per_node = if fit.has_one_task_a_node { 1 } else { shape.max_per_node };
        }
        let (caps, has_budget) = limits.over(&candidate.stake(), inputs.index);
        if !caps.is_empty() {
            let cost = if has_budget {
                policy::cost(rate, candidate.walltime.map(Walltime::seconds))
            } else {
                0
            };
            shape.once = policy::once(&spec.licenses, cost);
            shape.once += &riders;
            shape.quotas.extend(caps);
        }
        (shape, rate)
    }
}
