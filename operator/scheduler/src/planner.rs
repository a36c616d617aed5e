//! One pass over the queue: start what fits, shield the first job that does not, and backfill.

mod diagnose;

use std::{cmp::Reverse, ops::Range};

use crate::{
    Decision, Demand, Job, Node, NodeId, Plan, ResourceId, Resources, Shape, Share, Shield,
    Snapshot, Time, Wait, pack::pack, timeline::Timeline,
};

/// Decides, for every waiting job, where it starts now or why it does not.
pub fn plan(snapshot: &Snapshot) -> Plan {
    let mut pass = Pass::new(snapshot);
    // Room only shrinks during a pass, so a shape that has failed once fails again.
    let mut dismissed: Vec<Option<Wait>> = vec![None; snapshot.shapes.len()];
    let decide = |(index, job): (usize, &Job)| {
        let dismissal = &mut dismissed[job.shape.0];
        let outcome = dismissal.clone().map_or_else(|| pass.try_start(index, job), Err);
        outcome.map_or_else(|wait| Decision::Wait(dismissal.insert(wait).clone()), Decision::Start)
    };
    let decisions = snapshot.jobs.iter().enumerate().map(decide).collect();
    Plan { decisions, shield: pass.shield }
}

struct Pass<'a> {
    snapshot: &'a Snapshot,
    timelines: Vec<Timeline>,
    /// What work with no end holds on each node.
    squatted: Vec<Resources>,
    quota_used: Vec<Resources>,
    shield: Option<Shield>,
}

impl<'a> Pass<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let timeline = |node: &Node| Timeline::new(snapshot.now, &node.holds);
        let squatted = |node: &Node| {
            let endless = node.holds.iter().filter(|hold| hold.until == Time::NEVER);
            endless.flat_map(|hold| hold.resources.iter()).collect()
        };
        Self {
            snapshot,
            timelines: snapshot.nodes.iter().map(timeline).collect(),
            squatted: snapshot.nodes.iter().map(squatted).collect(),
            quota_used: snapshot.quotas.iter().map(|quota| quota.used.clone()).collect(),
            shield: None,
        }
    }

    fn try_start(&mut self, index: usize, job: &Job) -> Result<Vec<Share>, Wait> {
        let shape = &self.snapshot.shapes[job.shape.0];
        let window = shape.window(self.snapshot.now);
        let Some(shares) = self.place(shape, self.usable(shape), &window) else {
            let wait = self.diagnose(shape);
            if self.shield.is_none() && matches!(wait, Wait::Busy { .. }) {
                self.raise_shield(index, shape);
            }
            return Err(wait);
        };
        let shares = self.place_avoiding(&job.avoid, shape, &window).unwrap_or(shares);

        let charge = self.charge(shape, &shares)?;
        shape.quotas.iter().for_each(|quota| self.quota_used[quota.0] += &charge);
        // A job with no walltime may be waited for, unless it jumps the queue.
        let end = if self.shield.is_some() { window.end } else { window.end.min(Time::EVENTUALLY) };
        self.take(&shape.demand, &shares, &(window.start..end));
        Ok(shares)
    }

    /// Keeps room for a blocked job from the earliest time at which it fits.
    fn raise_shield(&mut self, job: usize, shape: &Shape) {
        let mut nodes: Vec<_> = self.usable(shape).collect();
        let mut times: Vec<_> =
            nodes.iter().flat_map(|node| self.timelines[node.0].changes()).collect();
        times.sort_unstable();
        times.dedup();

        // Until there is a shield, use only falls with time: what fits once fits from then on.
        let place = |nodes: &[NodeId], start| {
            self.place(shape, nodes.iter().copied(), &shape.window(start))
        };
        let start = times[times.partition_point(|&time| place(&nodes, time).is_none())];
        if start == Time::EVENTUALLY {
            // Nobody knows which jobs will end first, so keep the room that is free already.
            let now = instant(self.snapshot.now);
            nodes.sort_by_cached_key(|&node| {
                Reverse(shape.demand.tasks_in(|id| self.free(node, id, &now)))
            });
        }
        let shares = place(&nodes, start).expect("the search found that it fits then");
        self.take(&shape.demand, &shares, &shape.window(start));
        self.shield = Some(Shield { job, start, shares });
    }

    fn usable(&self, shape: &Shape) -> impl Iterator<Item = NodeId> {
        suitable(shape).filter(|node| self.snapshot.nodes[node.0].up)
    }

    fn free(&self, node: NodeId, resource: ResourceId, window: &Range<Time>) -> u64 {
        self.capacity(node, resource).saturating_sub(self.timelines[node.0].peak(resource, window))
    }

    fn capacity(&self, node: NodeId, resource: ResourceId) -> u64 {
        self.snapshot.nodes[node.0].capacity.get(resource)
    }

    fn place(
        &self,
        shape: &Shape,
        nodes: impl Iterator<Item = NodeId>,
        window: &Range<Time>,
    ) -> Option<Vec<Share>> {
        pack_into(shape, nodes, |node, resource| self.free(node, resource, window))
    }

    fn place_avoiding(
        &self,
        avoid: &[NodeId],
        shape: &Shape,
        window: &Range<Time>,
    ) -> Option<Vec<Share>> {
        if avoid.is_empty() {
            return None;
        }
        let shares =
            self.place(shape, self.usable(shape).filter(|node| !avoid.contains(node)), window)?;
        // More nodes can cost more quota, and a preference must never keep a job waiting.
        self.charge(shape, &shares).is_ok().then_some(shares)
    }

    /// What a placement counts as against the shape's quotas, if they all have room for it.
    fn charge(&self, shape: &Shape, shares: &[Share]) -> Result<Resources, Wait> {
        let mut charge = Resources::default();
        shares.iter().for_each(|share| charge += &shape.charge.of(share.tasks));
        for &quota in &shape.quotas {
            for &(resource, limit) in &self.snapshot.quotas[quota.0].limits {
                let needed = charge.get(resource);
                if needed > limit.saturating_sub(self.quota_used[quota.0].get(resource)) {
                    return Err(Wait::Quota { quota, resource, needed });
                }
            }
        }
        Ok(charge)
    }

    fn take(&mut self, demand: &Demand, shares: &[Share], window: &Range<Time>) {
        for share in shares {
            self.timelines[share.node.0].take(&demand.of(share.tasks), window);
        }
    }
}

fn suitable(shape: &Shape) -> impl Iterator<Item = NodeId> {
    shape.suitable.ones().map(NodeId)
}

fn instant(time: Time) -> Range<Time> {
    time..time.plus(1)
}

fn pack_into(
    shape: &Shape,
    nodes: impl Iterator<Item = NodeId>,
    free: impl Fn(NodeId, ResourceId) -> u64,
) -> Option<Vec<Share>> {
    pack(shape, nodes.map(|node| (node, shape.demand.tasks_in(|resource| free(node, resource)))))
}
