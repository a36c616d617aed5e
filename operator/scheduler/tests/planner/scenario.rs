//! Builders that keep a planner test to a few lines.

use std::ops::Range;

use berth_scheduler::*;

pub const CPU: ResourceId = ResourceId(0);
pub const MEMORY: ResourceId = ResourceId(1);
pub const GPU: ResourceId = ResourceId(2);

pub fn amounts<const N: usize>(amounts: [(ResourceId, u64); N]) -> Resources {
    amounts.into_iter().collect()
}

pub fn hold(resources: Resources, until: Time) -> Hold {
    Hold { resources, until, expected: until }
}

/// A job with no walltime, submitted at time 0, that is never owed a promise.
pub fn plain_job(shape: usize) -> Job {
    let request = Request { cores: 1, walltime: Span::ENDLESS };
    Job::new(
        ShapeId(shape),
        Span::ENDLESS,
        History::default().guess(&(), request, Time(0)),
        Time(0),
    )
}

/// A cluster at time 0 that goes by arrival, with a node for each number of cores.
pub fn cluster<const N: usize>(cores: [u64; N]) -> Scenario {
    let node = |cores| Node { capacity: amounts([(CPU, cores)]), up: true, holds: Vec::new() };
    Scenario(Snapshot {
        order: Order::Arrival,
        nodes: cores.map(node).into(),
        ..Snapshot::default()
    })
}

/// The methods after `job` describe the job added last.
#[derive(Clone)]
pub struct Scenario(pub Snapshot);

/// What happens to a job now, promises aside.
pub type Outcome = Result<Vec<Share>, Wait>;

impl Scenario {
    pub fn at(mut self, now: i64) -> Self {
        self.0.now = Time(now);
        self
    }

    pub fn node_has(mut self, node: usize, resource: ResourceId, amount: u64) -> Self {
        self.0.nodes[node].capacity.extend([(resource, amount)]);
        self
    }

    pub fn down(mut self, node: usize) -> Self {
        self.0.nodes[node].up = false;
        self
    }

    pub fn busy(mut self, node: usize, cores: u64, until: Time) -> Self {
        self.0.nodes[node].holds.push(hold(amounts([(CPU, cores)]), until));
        self
    }

    pub fn quota(mut self, cores: u64) -> Self {
        self.0.quotas.push(Quota::new(vec![(CPU, cores)]));
        self
    }

    pub fn reserve(
        mut self,
        nodes: &[usize],
        windows: impl IntoIterator<Item = (i64, i64)>,
    ) -> Self {
        self.0.reservations.push(Reservation {
            nodes: nodes.iter().copied().collect(),
            windows: windows.into_iter().map(|(start, end)| Time(start)..Time(end)).collect(),
            known_until: Time::NEVER,
        });
        self
    }

    /// A running job asks to keep its cores on a node for longer.
    pub fn extending(self, node: usize, cores: u64, during: Range<i64>) -> Self {
        let mut this = self.busy(node, cores, Time(during.start));
        this.0.extensions.push(Extension {
            held: [(NodeId(node), amounts([(CPU, cores)]))].into(),
            charged: [].into(),
            reservation: None,
            during: Time(during.start)..Time(during.end),
        });
        this
    }

    /// Queues a job of one-core tasks with no walltime.
    pub fn job(mut self, tasks: u32) -> Self {
        let demand = Demand { per_task: amounts([(CPU, 1)]), ..Demand::default() };
        self.0.jobs.push(plain_job(self.0.shapes.len()));
        let suitable = (0..self.0.nodes.len()).collect();
        self.0.shapes.push(Shape { charge: demand.clone(), ..Shape::new(tasks, demand, suitable) });
        self
    }

    /// Queues that many more like the last.
    pub fn repeated(mut self, more: usize) -> Self {
        let last = self.0.jobs.last().unwrap().clone();
        self.0.jobs.extend(std::iter::repeat_n(last, more));
        self
    }

    pub fn with(mut self, change: impl FnOnce(&mut Shape)) -> Self {
        change(self.0.shapes.last_mut().unwrap());
        self
    }

    pub fn and(mut self, change: impl FnOnce(&mut Job)) -> Self {
        change(self.0.jobs.last_mut().unwrap());
        self
    }

    pub fn each_task(self, resource: ResourceId, amount: u64) -> Self {
        self.with(|shape| shape.demand.per_task.extend([(resource, amount)]))
    }

    pub fn per_node(self, tasks: u32) -> Self {
        self.with(|shape| shape.tasks_per_node = Some(tasks))
    }

    pub fn pinned_to(self, node: usize) -> Self {
        self.with(|shape| shape.suitable = [node].into_iter().collect())
    }

    pub fn under_quota(self) -> Self {
        self.with(|shape| shape.quotas = vec![QuotaId(0)])
    }

    pub fn within(self, reservation: usize) -> Self {
        self.with(|shape| shape.reservation = Some(ReservationId(reservation)))
    }

    pub fn lasting(self, seconds: u32) -> Self {
        let request = Request { cores: 1, walltime: Span::of(seconds) };
        self.and(|job| {
            (job.runtime, job.guess) =
                (request.walltime, History::default().guess(&(), request, Time(0)))
        })
    }

    pub fn avoiding(self, node: usize) -> Self {
        self.and(|job| job.avoid.push(NodeId(node)))
    }

    /// The same job as the last, by a route to other nodes.
    pub fn or_on(mut self, node: usize) -> Self {
        let shape = self.0.shapes.last().unwrap().clone();
        let id = ShapeId(self.0.shapes.len());
        self.0.shapes.push(shape);
        let alternative =
            |job: &mut Job| (job.shape, job.is_alternative, job.promise) = (id, true, None);
        self.repeated(1).and(alternative).pinned_to(node)
    }

    /// It is owed a promise now.
    pub fn due(self) -> Self {
        self.and(|job| job.owed = Owed::After(0))
    }

    pub fn promised<const N: usize>(self, start: i64, on: [(usize, u32); N]) -> Self {
        self.and(|job| job.promise = Some(booking(start, on)))
    }

    /// Plans, and has the checker confirm the plan.
    pub fn plan(&self) -> Plan {
        let plan = plan(&self.0);
        assert_eq!(audit(&self.0, &plan), Ok(()));
        plan
    }

    pub fn decisions(&self) -> Vec<Decision> {
        self.plan().decisions
    }

    pub fn outcomes(&self) -> Vec<Outcome> {
        let plan = self.plan();
        let mut explainer = Explainer::new(&self.0, &plan);
        let outcome = |(job, decision)| match decision {
            Decision::Start(shares) => Ok(shares),
            _ => Err(explainer.why(job).clone()),
        };
        plan.decisions.into_iter().enumerate().map(outcome).collect()
    }
}

/// These nodes, with these tasks on each.
pub fn shares<const N: usize>(on: [(usize, u32); N]) -> Vec<Share> {
    on.map(|(node, tasks)| Share { node: NodeId(node), tasks }).into()
}

pub fn booking<const N: usize>(start: i64, on: [(usize, u32); N]) -> Booking {
    Booking { start: Time(start), shares: shares(on) }
}

pub fn promise<const N: usize>(start: i64, on: [(usize, u32); N]) -> Decision {
    Decision::Promise(booking(start, on))
}

pub fn start<const N: usize>(on: [(usize, u32); N]) -> Outcome {
    Ok(shares(on))
}

pub fn waits_for(resource: ResourceId) -> Outcome {
    Err(Wait::Busy { short: vec![resource] })
}

pub const YIELDS: Outcome = Err(Wait::Yields);
