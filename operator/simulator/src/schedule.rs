//! What became of a workload's jobs under one policy.

use std::iter::zip;

use berth_scheduler::{NodeId, NodeSet, Share, Time};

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
    pub start: Time,
    pub run: u32,
    pub shares: Vec<Share>,
    /// The first start that it was promised.
    pub promised: Option<Time>,
    /// Its start as forecast at submission: by Berth, and from walltimes alone.
    pub forecasts: Option<[Time; 2]>,
}

/// One job, as it ran. Times are in seconds.
#[derive(Clone, Copy)]
pub struct Fate<'a> {
    pub job: &'a Job<'a>,
    pub wait: u32,
    pub run: u32,
    pub shares: &'a [Share],
}

impl Schedule {
    pub fn fates<'a>(
        &'a self,
        workload: &'a Workload<'a>,
    ) -> impl Iterator<Item = Fate<'a>> + Clone {
        zip(&workload.jobs, &self.outcomes).map(|(job, it)| Fate {
            job,
            wait: it.start.since(job.submit),
            run: it.run,
            shares: &it.shares,
        })
    }
}

impl Fate<'_> {
    pub fn start(&self) -> Time {
        self.job.submit.plus(self.wait)
    }

    pub fn nodes(&self) -> impl Iterator<Item = NodeId> {
        self.shares.iter().map(|share| share.node)
    }
}
