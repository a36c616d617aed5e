//! What became of a workload's jobs under one policy.

use std::iter::zip;

use berth_scheduler::{NodeId, NodeSet, Share, Time};

use smallvec::SmallVec;

use crate::{Job, Policy, Workload};

pub struct Schedule {
    pub(crate) policy: Policy,
    /// One for each job of the workload.
    pub(crate) outcomes: Vec<Outcome>,
    /// The nodes that were ever avoided as slow.
    pub suspected: NodeSet,
}

#[derive(Clone, Default)]
pub(crate) struct Outcome {
    /// From when its age counts.
    pub queued: Time,
    /// Since when it has been waiting, or had been before its last start.
    pub waiting_since: Time,
    /// Before all of its attempts together.
    pub wait: u32,
    /// The last is the one that finished it, unless it never finished.
    pub attempts: SmallVec<Attempt, 1>,
    /// The seconds of its run that it need not do again.
    pub saved: u32,
    pub requeues: u32,
    pub preemptions: u32,
    pub is_finished: bool,
    /// Of its last attempt.
    pub shares: Vec<Share>,
    /// The first start that it was promised.
    pub promised: Option<Time>,
    /// Its start as forecast at submission: by Berth, and from walltimes alone.
    pub forecasts: Option<[Time; 2]>,
}

#[derive(Clone, Copy)]
pub struct Attempt {
    pub start: Time,
    pub run: u32,
    /// The cores that it was charged for.
    pub rate: f64,
    /// An index into [`Workload::sizes`].
    pub(crate) size: usize,
}

/// One job, as it ran. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Fate<'a> {
    pub job: &'a Job<'a>,
    pub wait: u32,
    pub run: u32,
    pub shares: &'a [Share],
    pub attempts: &'a [Attempt],
    /// Where it last ran.
    pub queue: &'a str,
    pub account: &'a str,
}

impl Schedule {
    pub fn fates<'a>(
        &'a self,
        workload: &'a Workload<'a>,
    ) -> impl Iterator<Item = Fate<'a>> + Clone {
        let finished = zip(&workload.jobs, &self.outcomes).filter(|(_, it)| it.is_finished);
        finished.map(|(job, it)| Fate {
            job,
            wait: it.wait,
            run: it.attempts.iter().map(|attempt| attempt.run).fold(0, u32::saturating_add),
            shares: &it.shares,
            attempts: &it.attempts,
            queue: workload.sizes[it.last().size].route.destination(),
            account: &workload.accounts[job.model],
        })
    }
}

impl Outcome {
    pub fn last(&self) -> Attempt {
        *self.attempts.last().expect("it has started")
    }
}

impl Fate<'_> {
    /// Of its first attempt.
    pub fn start(&self) -> Time {
        self.attempts[0].start
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.shares.iter().map(|share| share.node)
    }
}
