//! An independent check of a plan.
//!
//! It reads only the snapshot and the plan, and does its own plain arithmetic: no timeline, no
//! packing and none of [`Demand`]'s methods. A bug would have to be written twice to get past it.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    Decision, Demand, NodeId, Plan, QuotaId, ResourceId, Shape, Share, Snapshot, Time, Wait,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("the plan does not decide each job once")]
    Undecided,
    #[error("job {0} is not placed whole, or not as it asked")]
    BrokenGang(usize),
    #[error("job {0} is placed on {1:?}, which is down or does not suit it")]
    WrongNode(usize, NodeId),
    #[error("{0:?} has too little of {1:?} at {2:?}")]
    Overfull(NodeId, ResourceId, Time),
    #[error("{0:?} has too little of {1:?}")]
    OverQuota(QuotaId, ResourceId),
    #[error("the shield is not on the first blocked job")]
    WrongShield,
    #[error("job {0} is said not to fit, but does")]
    LeftWaiting(usize),
}

type Totals = BTreeMap<ResourceId, u128>;

/// Finds the first way in which a plan is wrong for its snapshot.
pub fn audit(snapshot: &Snapshot, plan: &Plan) -> Result<(), Violation> {
    if plan.decisions.len() != snapshot.jobs.len() {
        return Err(Violation::Undecided);
    }
    let first_blocked =
        plan.decisions.iter().position(|it| matches!(it, Decision::Wait(Wait::Busy { .. })));
    if plan.shield.as_ref().map(|shield| shield.job) != first_blocked {
        return Err(Violation::WrongShield);
    }

    let mut books = Books {
        snapshot,
        on_node: vec![Vec::new(); snapshot.nodes.len()],
        charged: BTreeMap::new(),
    };
    for (job, decision) in plan.decisions.iter().enumerate() {
        match decision {
            Decision::Start(shares) => books.start(job, shares, plan)?,
            Decision::Wait(Wait::Quota { .. } | Wait::Shielded) => {}
            Decision::Wait(_) if books.fits_now(job) => return Err(Violation::LeftWaiting(job)),
            Decision::Wait(_) => {}
        }
    }
    match &plan.shield {
        Some(shield) => books.check_room(shield.job, &shield.shares, shield.start),
        None => Ok(()),
    }
}

struct Books<'a> {
    snapshot: &'a Snapshot,
    /// What the plan has started on each node, and until when.
    on_node: Vec<Vec<(Totals, Time)>>,
    charged: BTreeMap<(usize, ResourceId), u128>,
}

impl<'a> Books<'a> {
    fn shape(&self, job: usize) -> &'a Shape {
        &self.snapshot.shapes[self.snapshot.jobs[job].shape.0]
    }

    fn start(&mut self, job: usize, shares: &[Share], plan: &Plan) -> Result<(), Violation> {
        let (shape, now) = (self.shape(job), self.snapshot.now);
        self.check_room(job, shares, now)?;

        // A job with no walltime may be waited for, but may not jump the queue on that hope.
        let backfills = plan.shield.as_ref().is_some_and(|shield| shield.job < job);
        let until = match shape.runtime {
            Some(seconds) => Time(now.0 + i64::from(seconds)),
            None if backfills => Time::NEVER,
            None => Time::EVENTUALLY,
        };
        for share in shares {
            self.on_node[share.node.0].push((totals(&shape.demand, share.tasks), until));
            for (resource, amount) in totals(&shape.charge, share.tasks) {
                shape.quotas.iter().try_for_each(|&quota| self.charge(quota, resource, amount))?;
            }
        }
        Ok(())
    }

    fn charge(&mut self, id: QuotaId, resource: ResourceId, amount: u128) -> Result<(), Violation> {
        let quota = &self.snapshot.quotas[id.0];
        let used = self.charged.entry((id.0, resource)).or_insert(quota.used.get(resource).into());
        *used += amount;
        let over = quota.limits.iter().any(|&(of, limit)| of == resource && *used > limit.into());
        if over { Err(Violation::OverQuota(id, resource)) } else { Ok(()) }
    }

    fn check_room(&self, job: usize, shares: &[Share], at: Time) -> Result<(), Violation> {
        let shape = self.shape(job);
        let nodes: BTreeSet<_> = shares.iter().map(|share| share.node).collect();
        let as_asked = |(rank, share): (usize, &Share)| match shape.tasks_per_node {
            Some(each) if rank + 1 < shares.len() => share.tasks == each,
            each => (1..=each.unwrap_or(shape.max_per_node)).contains(&share.tasks),
        };
        if nodes.len() != shares.len()
            || shares.iter().map(|share| share.tasks).sum::<u32>() != shape.tasks
            || !shares.iter().enumerate().all(as_asked)
        {
            return Err(Violation::BrokenGang(job));
        }
        for &Share { node, tasks } in shares {
            if !self.allows(shape, node) {
                return Err(Violation::WrongNode(job, node));
            }
            if let Some(resource) = self.lacks(node, shape, tasks, at) {
                return Err(Violation::Overfull(node, resource, at));
            }
        }
        Ok(())
    }

    fn allows(&self, shape: &Shape, node: NodeId) -> bool {
        shape.suitable.contains(node.0) && self.snapshot.nodes[node.0].up
    }

    /// A resource of which the node has too little for that many more tasks.
    fn lacks(&self, id: NodeId, shape: &Shape, tasks: u32, at: Time) -> Option<ResourceId> {
        let node = &self.snapshot.nodes[id.0];
        let lasts = |until: Time| until > at || at == self.snapshot.now;
        let used = |resource| -> u128 {
            let held = node.holds.iter().filter(|hold| lasts(hold.until));
            let started = self.on_node[id.0].iter().filter(|(_, until)| lasts(*until));
            held.map(|hold| u128::from(hold.resources.get(resource))).sum::<u128>()
                + started.filter_map(|(totals, _)| totals.get(&resource)).sum::<u128>()
        };
        let mut wanted = totals(&shape.demand, tasks).into_iter();
        let lacking = wanted.find(|&(resource, amount)| {
            used(resource) + amount > node.capacity.get(resource).into()
        });
        lacking.map(|(resource, _)| resource)
    }

    fn fits_now(&self, job: usize) -> bool {
        let shape = self.shape(job);
        let most = shape.tasks_per_node.unwrap_or(shape.tasks.min(shape.max_per_node));
        let room = |node| {
            let fits = |&tasks: &u32| self.lacks(node, shape, tasks, self.snapshot.now).is_none();
            (1..=most).take_while(fits).count() as u32
        };
        let nodes = (0..self.snapshot.nodes.len()).map(NodeId);
        let rooms: Vec<_> = nodes.filter(|&node| self.allows(shape, node)).map(room).collect();
        let with_room = |tasks| rooms.iter().filter(|&&room| room >= tasks).count() as u32;
        match shape.tasks_per_node {
            None => rooms.iter().sum::<u32>() >= shape.tasks,
            Some(each) => {
                let (full, rest) = (shape.tasks / each, shape.tasks % each);
                with_room(each) >= full && (rest == 0 || with_room(rest) > full)
            }
        }
    }
}

fn totals(demand: &Demand, tasks: u32) -> Totals {
    let named = demand.per_task.iter().chain(demand.per_node.iter()).chain(demand.floor.iter());
    named
        .map(|(id, _)| {
            let running = u128::from(demand.per_task.get(id)) * u128::from(tasks)
                + u128::from(demand.per_node.get(id));
            (id, running.max(demand.floor.get(id).into()))
        })
        .collect()
}
