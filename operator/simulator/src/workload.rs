//! The jobs of a log that a cluster can run.

use std::collections::{BTreeMap, HashMap};

use berth_controller::Layout;
use berth_crds::hpc_job::Placement;
use berth_scheduler::{NodeSet, Shape, Time, Wishes};
use itertools::Itertools;
use serde::Serialize;

use crate::{Cluster, Log, Record};

pub struct Workload<'a> {
    pub(crate) cluster: Cluster,
    /// In order of submission.
    pub(crate) jobs: Vec<Job<'a>>,
    pub(crate) skipped: BTreeMap<Skip, usize>,
    /// What the jobs ask for, each once.
    pub(crate) sizes: Vec<(Shape, Wishes)>,
    /// A sentence for each name in a placement that leads nowhere.
    pub misses: Vec<String>,
}

pub struct Job<'a> {
    pub(crate) text: &'a str,
    pub submit: Time,
    /// On nodes that are not slow. No longer than the walltime.
    pub run: u32,
    pub walltime: u32,
    pub cores: u32,
    pub kilobytes_per_core: u32,
    pub(crate) user: Option<u32>,
    pub(crate) executable: Option<u32>,
    /// An index into [`Workload::sizes`].
    pub(crate) size: usize,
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
            Self::TooLarge => "too large for the cluster or the placement",
        }
    }
}

impl<'a> Workload<'a> {
    /// Each job gets the one of `placements` whose index `pick` gives.
    pub fn new(
        log: &Log<'a>,
        cluster: Cluster,
        placements: &[Placement],
        pick: impl Fn(&Record) -> usize,
    ) -> Self {
        let (mut suitable, misses): (Vec<_>, Vec<_>) =
            placements.iter().map(|it| cluster.layout.suitable(it)).unzip();
        // In a replay, a node that is down never returns.
        let up: NodeSet = cluster.nodes.iter().positions(|node| node.up).collect();
        suitable.iter_mut().for_each(|nodes| *nodes &= &up);
        let (mut jobs, mut skipped) = (Vec::new(), BTreeMap::new());
        let (mut sizes, mut known) = (Vec::new(), HashMap::new());
        let has_seats = placements.iter().any(|placement| placement.exclusive);
        for record in &log.records {
            let sized = admit(record, &cluster).and_then(|job| {
                let pick = pick(record);
                let size =
                    known.entry((job.cores, job.kilobytes_per_core, pick)).or_insert_with(|| {
                        sizes.push(size(
                            &job,
                            &placements[pick],
                            &suitable[pick],
                            has_seats,
                            &cluster,
                        )?);
                        Some(sizes.len() - 1)
                    });
                Ok(Job { size: size.ok_or(Skip::TooLarge)?, ..job })
            });
            match sized {
                Ok(job) => jobs.push(job),
                Err(cause) => *skipped.entry(cause).or_default() += 1,
            }
        }
        jobs.sort_by_key(|job| job.submit);
        Self {
            cluster,
            jobs,
            skipped,
            sizes,
            misses: misses.into_iter().flatten().unique().collect(),
        }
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
}

fn admit<'a>(record: &Record<'a>, cluster: &Cluster) -> Result<Job<'a>, Skip> {
    let submit = record.submit.ok_or(Skip::NoSubmitTime)?;
    let run = record.run.ok_or(Skip::NoRunTime)?;
    let walltime = record.walltime.ok_or(Skip::NoWalltime)?;
    let cores = record.cores.ok_or(Skip::NoCores)?;
    if cluster.queue.max_walltime().is_some_and(|max| walltime > max.seconds()) {
        return Err(Skip::OverMaxWalltime);
    }
    let Record { text, user, executable, .. } = *record;
    Ok(Job {
        text,
        submit: Time(submit.into()),
        run: run.min(walltime),
        walltime,
        cores,
        kilobytes_per_core: record.kilobytes_per_core.filter(|_| cluster.has_memory).unwrap_or(0),
        user,
        executable,
        size: 0,
    })
}

/// One task a core, spread over nodes as an MPI job's are. One that no class could hold spans
/// several, as its owner would have it do. `None` if it could never run.
fn size(
    job: &Job,
    placement: &Placement,
    suitable: &NodeSet,
    has_seats: bool,
    cluster: &Cluster,
) -> Option<(Shape, Wishes)> {
    let bytes = u64::from(job.kilobytes_per_core) << 10;
    let demand = Layout::demand(bytes, has_seats.then_some(placement.exclusive));
    let (shape, hardware) =
        (Shape::new(job.cores, demand, suitable.clone()), cluster.layout.hardware());
    let wishes = cluster.layout.wishes(placement, suitable);
    let could_run = |wishes: &Wishes| hardware.could_run(&shape, wishes, &cluster.nodes);
    let wishes =
        [wishes.clone(), Wishes { pools: Vec::new(), ..wishes }].into_iter().find(could_run)?;
    Some((shape, wishes))
}
