//! An independent check of a plan.
//!
//! It reads only the snapshot and the plan, and does its own plain arithmetic: no timeline, no
//! packing and none of [`Demand`](crate::Demand)'s methods. A bug would have to be written twice
//! to get past it.

mod books;

use std::collections::BTreeSet;

use self::books::{Books, Owner};
use crate::{
    Booking, Decision, Firmness, Job, NoPromise, NodeId, Order, Plan, QuotaId, ReservationId,
    ResourceId, Shape, Share, Shield, Snapshot, Terms, Time,
};

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Violation {
    #[error("the plan does not decide each job and extension once")]
    Undecided,
    #[error("job {0} is not placed whole, or not as it asked")]
    BrokenGang(usize),
    #[error("job {0} is placed on {1:?}, which is down or does not suit it")]
    WrongNode(usize, NodeId),
    #[error("job {0} is spread wider than its terms allow")]
    Scattered(usize),
    #[error("{0:?} is used against {1:?}")]
    Trespass(NodeId, ReservationId),
    #[error("{0:?} has too little of {1:?} at {2:?}")]
    Overfull(NodeId, ResourceId, Time),
    #[error("{0:?} has too little of {1:?}")]
    OverQuota(QuotaId, ResourceId),
    #[error("job {0} loses its promise, and the plan does not say why")]
    SilentBreach(usize),
    #[error("job {0} is promised no real time, or is owed a promise and not told why it has none")]
    BadPromise(usize),
    #[error("job {0} is the first that is blocked, and has no shield")]
    Unshielded(usize),
    #[error("job {0} starts or is promised by two routes, or is ruled out by none")]
    Misrouted(usize),
    #[error("victim {0} is stopped twice, or for no job that outranks it")]
    Wronged(usize),
    #[error("job {0} waits longer than it must")]
    LeftWaiting(usize),
}

/// Finds the first way in which a plan is wrong for its snapshot.
pub fn audit(snapshot: &Snapshot, plan: &Plan) -> Result<(), Violation> {
    if (plan.decisions.len(), plan.extensions.len())
        != (snapshot.jobs.len(), snapshot.extensions.len())
    {
        return Err(Violation::Undecided);
    }
    let mut books = Books::new(snapshot);
    for (nth, &victim) in plan.preempted.iter().enumerate() {
        let outranks = |(job, decision): (&Job, &Decision)| {
            matches!(decision, Decision::Promise(_))
                && job.priority.queue > snapshot.victims[victim].priority
        };
        if plan.preempted[..nth].contains(&victim)
            || snapshot.victims[victim].loss.is_none()
            || !snapshot.jobs.iter().zip(&plan.decisions).any(outranks)
        {
            return Err(Violation::Wronged(victim));
        }
        books.enter_departure(&snapshot.victims[victim]);
    }
    for (job, decision) in plan.decisions.iter().enumerate() {
        check_route(snapshot, plan, job)?;
        check_promise(snapshot, plan, job)?;
        if let Decision::Start(shares) = decision {
            check_gang(snapshot, job, shares, snapshot.now)?;
            books.enter_start(job, shares);
        } else if let Some(promise) = decision.promise(snapshot.jobs[job].promise.as_ref()) {
            check_gang(snapshot, job, &promise.shares, promise.start)?;
            books.enter(Owner::Promise(job), &promise.shares, promise.start);
        }
    }
    let granted = snapshot.extensions.iter().zip(&plan.extensions).filter(|(_, it)| it.is_ok());
    granted.for_each(|(extension, _)| books.enter_extension(extension));
    books.check()?;

    for Shield { job, booking: Booking { start, shares }, firmness } in &plan.shields {
        check_gang(snapshot, *job, shares, *start)?;
        if *firmness == Firmness::Firm {
            books.check_room(*job, shares, *start)?;
        }
    }
    // What was decided before a preemption did not know of the room that it frees.
    if !plan.preempted.is_empty() {
        return Ok(());
    }
    check_earliest(&books, snapshot, plan)?;
    check_waiting(&books, snapshot, plan)
}

fn check_route(snapshot: &Snapshot, plan: &Plan, job: usize) -> Result<(), Violation> {
    let decisions = &plan.decisions[snapshot.routes(job)];
    let open = decisions.iter().filter(|it| **it != Decision::Elsewhere).count();
    let waiting = decisions.iter().filter(|it| matches!(it, Decision::Wait(_))).count();
    let is_sound = waiting == decisions.len() || (open, waiting) == (1, 0);
    if is_sound { Ok(()) } else { Err(Violation::Misrouted(job)) }
}

fn check_promise(snapshot: &Snapshot, plan: &Plan, index: usize) -> Result<(), Violation> {
    let (job, decision) = (&snapshot.jobs[index], &plan.decisions[index]);
    let is_met = |standing: &Booking| {
        plan.decisions[snapshot.routes(index)].iter().any(|decision| match decision {
            Decision::Start(_) => snapshot.now <= standing.start,
            Decision::Promise(sooner) => sooner.start < standing.start,
            _ => *decision == Decision::Keep,
        })
    };
    if !job.promise.iter().all(is_met) && plan.broken.iter().all(|&(it, _)| it != index) {
        return Err(Violation::SilentBreach(index));
    }
    let is_sound = match decision {
        Decision::Start(_) => true,
        Decision::Wait(NoPromise::NotDue) => job.due().is_none_or(|due| snapshot.now < due),
        Decision::Wait(_) | Decision::Elsewhere => true,
        _ => decision
            .promise(job.promise.as_ref())
            .is_some_and(|it| snapshot.now < it.start && it.start < Time::EVENTUALLY),
    };
    if is_sound { Ok(()) } else { Err(Violation::BadPromise(index)) }
}

/// The shape that a job has by some time.
fn shape_at(snapshot: &Snapshot, job: usize, time: Time) -> &Shape {
    let job = &snapshot.jobs[job];
    let (mut shape, mut waited) =
        (&snapshot.shapes[job.shape.0], time.0.saturating_sub(job.submitted.0));
    while let Some((after, wider)) =
        shape.terms.relaxes.filter(|&(after, _)| waited >= after.into())
    {
        (shape, waited) = (&snapshot.shapes[wider.0], waited - i64::from(after));
    }
    shape
}

/// A quota can put a job off in ways that this check does not follow.
fn has_quota(snapshot: &Snapshot, job: usize) -> bool {
    let shape = shape_at(snapshot, job, snapshot.now);
    !shape.quotas.is_empty() || !shape.terms.spills.is_empty()
}

fn check_gang(
    snapshot: &Snapshot,
    job: usize,
    shares: &[Share],
    start: Time,
) -> Result<(), Violation> {
    let shape = shape_at(snapshot, job, start);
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
    let Terms { pools, within, max_nodes, .. } = &shape.terms;
    let domain = |node: &NodeId| within.map(|level| snapshot.topology.domain(*node, level));
    let is_promised = snapshot.jobs[job].promise.as_ref().is_some_and(|it| it.shares == shares);
    if nodes.iter().any(|node| domain(node) != domain(&shares[0].node))
        || !(pools.is_empty()
            || pools.iter().any(|it| nodes.iter().all(|node| it.contains(node.0))))
        || max_nodes.is_some_and(|most| nodes.len() > most as usize && !is_promised)
    {
        return Err(Violation::Scattered(job));
    }
    let is_wrong = |node: &NodeId| !shape.suitable.contains(node.0) || !snapshot.nodes[node.0].up;
    nodes.into_iter().find(is_wrong).map_or(Ok(()), |node| Err(Violation::WrongNode(job, node)))
}

/// A first promise is for the first time at which its job fits. Only quotas can put it off.
fn check_earliest(books: &Books, snapshot: &Snapshot, plan: &Plan) -> Result<(), Violation> {
    for (index, (job, decision)) in snapshot.jobs.iter().zip(&plan.decisions).enumerate() {
        if let (None, Decision::Promise(promise)) = (&job.promise, decision)
            && !has_quota(snapshot, index)
            && books.ends().any(|end| end < promise.start && books.fits(index, end))
        {
            return Err(Violation::LeftWaiting(index));
        }
    }
    Ok(())
}

/// Up to the first shield, a job may wait only if it does not fit now, and will not fit later.
fn check_waiting(books: &Books, snapshot: &Snapshot, plan: &Plan) -> Result<(), Violation> {
    // A senior job is shielded out of the queue's order.
    if (snapshot.order == Order::Score || !snapshot.parties.is_empty())
        && plan.shields.iter().any(|it| it.firmness == Firmness::Firm)
    {
        return Ok(());
    }
    for &job in &plan.queue {
        let is_shielded =
            plan.shields.iter().any(|shield| snapshot.routes(job).contains(&shield.job));
        // A job that would spill lets later ones go first.
        let may_spill = !shape_at(snapshot, job, snapshot.now).terms.scarcer.is_clear();
        if !has_quota(snapshot, job)
            && !may_spill
            && !matches!(plan.decisions[job], Decision::Start(_) | Decision::Elsewhere)
        {
            if books.fits(job, snapshot.now) {
                return Err(Violation::LeftWaiting(job));
            }
            if !is_shielded && books.ends().any(|end| books.fits(job, end)) {
                return Err(Violation::Unshielded(job));
            }
        }
        if is_shielded {
            break;
        }
    }
    Ok(())
}
