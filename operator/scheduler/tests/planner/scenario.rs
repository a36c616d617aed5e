//! Builders that keep a planner test to a few lines.

use berth_scheduler::*;

pub const CPU: ResourceId = ResourceId(0);
pub const MEMORY: ResourceId = ResourceId(1);
pub const GPU: ResourceId = ResourceId(2);

pub fn amounts<const N: usize>(amounts: [(ResourceId, u64); N]) -> Resources {
    amounts.into_iter().collect()
}

/// A cluster at time 0, with a node for each number of cores.
pub fn cluster<const N: usize>(cores: [u64; N]) -> Scenario {
    let node = |cores| Node { capacity: amounts([(CPU, cores)]), up: true, holds: Vec::new() };
    let nodes = cores.map(node).into();
    Scenario(Snapshot { now: Time(0), nodes, quotas: vec![], shapes: vec![], jobs: vec![] })
}

/// The methods after `job` describe the job added last.
pub struct Scenario(pub Snapshot);

impl Scenario {
    pub fn node_has(mut self, node: usize, resource: ResourceId, amount: u64) -> Self {
        self.0.nodes[node].capacity.extend([(resource, amount)]);
        self
    }

    pub fn down(mut self, node: usize) -> Self {
        self.0.nodes[node].up = false;
        self
    }

    pub fn busy(mut self, node: usize, cores: u64, until: Time) -> Self {
        self.0.nodes[node].holds.push(Hold { resources: amounts([(CPU, cores)]), until });
        self
    }

    pub fn quota(mut self, cores: u64) -> Self {
        self.0.quotas.push(Quota { limits: vec![(CPU, cores)], used: Resources::default() });
        self
    }

    /// Queues a job of one-core tasks with no walltime.
    pub fn job(mut self, tasks: u32) -> Self {
        let demand = Demand { per_task: amounts([(CPU, 1)]), ..Demand::default() };
        self.0.jobs.push(Job { shape: ShapeId(self.0.shapes.len()), avoid: vec![] });
        self.0.shapes.push(Shape {
            tasks,
            tasks_per_node: None,
            max_per_node: u32::MAX,
            charge: demand.clone(),
            demand,
            runtime: None,
            suitable: (0..self.0.nodes.len()).collect(),
            quotas: vec![],
        });
        self
    }

    pub fn with(mut self, change: impl FnOnce(&mut Shape)) -> Self {
        change(self.0.shapes.last_mut().unwrap());
        self
    }

    pub fn each_task(self, resource: ResourceId, amount: u64) -> Self {
        self.with(|shape| shape.demand.per_task.extend([(resource, amount)]))
    }

    pub fn per_node(self, tasks: u32) -> Self {
        self.with(|shape| shape.tasks_per_node = Some(tasks))
    }

    pub fn lasting(self, seconds: u32) -> Self {
        self.with(|shape| shape.runtime = Some(seconds))
    }

    pub fn under_quota(self) -> Self {
        self.with(|shape| shape.quotas = vec![QuotaId(0)])
    }

    pub fn avoiding(mut self, node: usize) -> Self {
        self.0.jobs.last_mut().unwrap().avoid.push(NodeId(node));
        self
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
}

/// A start on these nodes, with these tasks on each.
pub fn start<const N: usize>(shares: [(usize, u32); N]) -> Decision {
    Decision::Start(shares.map(|(node, tasks)| Share { node: NodeId(node), tasks }).into())
}

pub fn waits_for(resource: ResourceId) -> Decision {
    Decision::Wait(Wait::Busy { short: vec![resource] })
}
