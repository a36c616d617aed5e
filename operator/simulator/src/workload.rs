//! The jobs of a log that a cluster can run.

use std::collections::{BTreeMap, HashMap};

use berth_scheduler::{Demand, Resources, Shape, Time};
use serde::Serialize;

use crate::{
    Cluster, Log,
    cluster::{CPU, MEMORY},
    swf::Record,
};

pub struct Workload<'a> {
    pub(crate) cluster: Cluster,
    /// In order of submission.
    pub(crate) jobs: Vec<Job<'a>>,
    pub(crate) skipped: BTreeMap<Skip, usize>,
    /// By the kilobytes of a core: its demand, and how many such cores the cluster has.
    cores: HashMap<u32, (Demand, u64)>,
}

pub(crate) struct Job<'a> {
    pub text: &'a str,
    pub submit: Time,
    /// No longer than the walltime.
    pub run: u32,
    pub walltime: u32,
    pub cores: u32,
    pub kilobytes_per_core: u32,
    pub user: Option<u32>,
}

/// Why a record is not replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Skip {
    NoSubmitTime,
    NoRunTime,
    NoWalltime,
    NoCores,
    OverMaxWalltime,
    TooLarge,
}

impl Skip {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoSubmitTime => "with no submit time",
            Self::NoRunTime => "with no run time",
            Self::NoWalltime => "with no walltime",
            Self::NoCores => "with no cores",
            Self::OverMaxWalltime => "over the queue's maxWalltime",
            Self::TooLarge => "too large for the cluster's cores or memory",
        }
    }
}

impl<'a> Workload<'a> {
    pub fn new(log: &Log<'a>, cluster: Cluster) -> Self {
        let mut workload =
            Self { cluster, jobs: Vec::new(), skipped: BTreeMap::new(), cores: HashMap::new() };
        for record in &log.records {
            match workload.admit(record) {
                Ok(job) => workload.jobs.push(job),
                Err(cause) => *workload.skipped.entry(cause).or_default() += 1,
            }
        }
        workload.jobs.sort_by_key(|job| job.submit);
        workload
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The skipped records by cause, in a sentence.
    pub fn describe_skipped(&self) -> String {
        let causes =
            self.skipped.iter().map(|(cause, count)| format!("{count} {}", cause.describe()));
        match causes.collect::<Vec<_>>().join(", ") {
            causes if causes.is_empty() => "No record was skipped.".into(),
            causes => format!("Records skipped: {causes}."),
        }
    }

    /// One task a core, spread over nodes as an MPI job's are.
    pub(crate) fn shape(&self, job: &Job) -> Shape {
        Shape {
            tasks: job.cores,
            tasks_per_node: None,
            max_per_node: u32::MAX,
            demand: self.cores[&job.kilobytes_per_core].0.clone(),
            suitable: (0..self.cluster.nodes.len()).collect(),
            reservation: None,
            quotas: Vec::new(),
            charge: Demand::default(),
        }
    }

    fn admit(&mut self, record: &Record<'a>) -> Result<Job<'a>, Skip> {
        let submit = record.submit.ok_or(Skip::NoSubmitTime)?;
        let run = record.run.ok_or(Skip::NoRunTime)?;
        let walltime = record.walltime.ok_or(Skip::NoWalltime)?;
        let cores = record.cores.ok_or(Skip::NoCores)?;
        let Cluster { nodes, queue, has_memory, .. } = &self.cluster;
        if queue.max_walltime().is_some_and(|max| walltime > max.seconds()) {
            return Err(Skip::OverMaxWalltime);
        }
        let kilobytes_per_core = record.kilobytes_per_core.filter(|_| *has_memory).unwrap_or(0);
        let (_, available) = self.cores.entry(kilobytes_per_core).or_insert_with(|| {
            let per_task =
                Resources::from_iter([(CPU, 1000), (MEMORY, u64::from(kilobytes_per_core) << 10)]);
            let demand = Demand { per_task, ..Demand::default() };
            let available =
                nodes.iter().map(|it| u64::from(demand.tasks_in(|id| it.capacity.get(id)))).sum();
            (demand, available)
        });
        if u64::from(cores) > *available {
            return Err(Skip::TooLarge);
        }
        let Record { text, user, .. } = *record;
        Ok(Job {
            text,
            submit: Time(submit.into()),
            run: run.min(walltime),
            walltime,
            cores,
            kilobytes_per_core,
            user,
        })
    }
}
