//! How good a schedule is.

use std::collections::{BTreeMap, HashMap};

use berth_scheduler::{Level, NodeId};
use itertools::Itertools;
use serde::Serialize;

use crate::{Fate, Policy, Schedule, Workload};

/// A shorter run counts as this long, so that the briefest jobs do not swamp the mean slowdown.
const SLOWDOWN_BOUND: u32 = 10;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub policy: Policy,
    pub jobs: usize,
    pub mean_bounded_slowdown: f64,
    pub mean_wait_seconds: f64,
    pub max_wait_seconds: u32,
    /// The share of the cores' time that was used, from the first submission to the last end.
    pub utilization: f64,
    pub promises_made: usize,
    pub promises_broken: usize,
    /// Jobs that a spent budget, or a job that they follow, kept from finishing.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unfinished_jobs: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preemptions: Option<u32>,
    /// By name, if there are several.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub queues: BTreeMap<String, Part>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub accounts: BTreeMap<String, Part>,
    /// For each level of the topology, widest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topology: Vec<Scatter>,
    /// A host list of the nodes that were ever avoided as slow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspected_nodes: Option<String>,
    /// If any nodes were made slow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs_on_slow_nodes: Option<usize>,
    /// Among the jobs that had to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_forecast_error_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_walltime_forecast_error_seconds: Option<u64>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Scatter {
    pub level: String,
    /// The domains that a job spans beyond the fewest that could hold it.
    pub mean_extra_domains: f64,
}

/// The jobs of one queue or account.
#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Part {
    pub jobs: u32,
    pub mean_wait_seconds: f64,
    /// As charged.
    pub core_hours: f64,
}

impl Figures {
    pub fn of(schedule: &Schedule, workload: &Workload) -> Self {
        let (fates, outcomes, cluster) =
            (|| schedule.fates(workload), &schedule.outcomes, &workload.cluster);
        let jobs = fates().count();
        let mean = |sum: f64| sum / jobs.max(1) as f64;
        let slowdowns = fates().map(|Fate { job, wait, run, .. }| {
            ((f64::from(wait) + f64::from(run)) / f64::from(job.run.max(SLOWDOWN_BOUND))).max(1.0)
        });
        let work: f64 = fates().map(|it| f64::from(it.run) * f64::from(it.job.cores)).sum();
        let scatter = |(level, name): (usize, &String)| Scatter {
            level: name.clone(),
            mean_extra_domains: mean(
                extra_domains(schedule, workload, Level(level)).sum::<usize>() as f64,
            ),
        };
        let is_slowed = |fate: &Fate| fate.nodes().any(|node| cluster.slowdowns[node.0] > 1.0);
        let promises =
            || outcomes.iter().filter_map(|it| Some((it.promised?, it.attempts.first()?.start)));
        let median_error = |which: usize| {
            let errors = outcomes.iter().filter_map(|it| {
                Some(it.forecasts?[which].0.abs_diff(it.attempts.first()?.start.0))
            });
            let mut errors: Vec<_> = errors.collect();
            errors.sort_unstable();
            errors.get(errors.len() / 2).copied()
        };
        Self {
            policy: schedule.policy,
            jobs,
            mean_bounded_slowdown: mean(slowdowns.sum()),
            mean_wait_seconds: mean(fates().map(|it| f64::from(it.wait)).sum()),
            max_wait_seconds: fates().map(|it| it.wait).max().unwrap_or(0),
            utilization: work
                / (workload.cluster.cores as f64 * length(schedule, workload).max(1.0)),
            promises_made: promises().count(),
            promises_broken: promises().filter(|(promised, start)| start > promised).count(),
            unfinished_jobs: Some(workload.len() - jobs).filter(|&count| count > 0),
            preemptions: Some(outcomes.iter().map(|it| it.preemptions).sum())
                .filter(|&count| count > 0),
            queues: parts(
                fates(),
                |fate| fate.queue,
                workload.sizes.iter().map(|it| it.route.destination()),
            ),
            accounts: parts(
                fates(),
                |fate| fate.account,
                workload.jobs.iter().map(|it| &*workload.accounts[it.model]),
            ),
            topology: cluster.layout.levels().iter().enumerate().map(scatter).collect(),
            suspected_nodes: Some(cluster.layout.host_list(&schedule.suspected))
                .filter(|it| !it.is_empty()),
            jobs_on_slow_nodes: (cluster.slowdowns.iter().any(|&factor| factor > 1.0))
                .then(|| fates().filter(is_slowed).count()),
            median_forecast_error_seconds: median_error(0),
            median_walltime_forecast_error_seconds: median_error(1),
        }
    }
}

fn parts<'a>(
    fates: impl Iterator<Item = Fate<'a>>,
    name: fn(&Fate<'a>) -> &'a str,
    all: impl Iterator<Item = &'a str>,
) -> BTreeMap<String, Part> {
    let mut parts: BTreeMap<_, _> =
        all.dedup().unique().map(|name| (name.to_owned(), Part::default())).collect();
    if parts.len() < 2 {
        return BTreeMap::new();
    }
    for fate in fates {
        let part = parts.get_mut(name(&fate)).expect("all are listed");
        part.jobs += 1;
        part.mean_wait_seconds +=
            (f64::from(fate.wait) - part.mean_wait_seconds) / f64::from(part.jobs);
        part.core_hours +=
            fate.attempts.iter().map(|it| it.rate * f64::from(it.run) / 3600.0).sum::<f64>();
    }
    parts
}

/// For each job, how many more domains it spans than it would on the empty cluster.
pub fn extra_domains<'a>(
    schedule: &'a Schedule,
    workload: &'a Workload<'a>,
    level: Level,
) -> impl Iterator<Item = usize> {
    let (nodes, topology) = (&workload.cluster.nodes, &workload.cluster.layout.hardware().topology);
    let fewest = move |size: usize| {
        let shape = &workload.sizes[size].shape;
        let rooms = shape.suitable.ones().filter(|&node| nodes[node].up).map(|node| {
            let room = shape.demand.tasks_in(|id| nodes[node].capacity.get(id));
            (topology.domain(NodeId(node), level), u64::from(room))
        });

        let rooms = rooms.into_grouping_map().sum().into_values().sorted().rev();
        let before = rooms.scan(0, |sum, room| Some(std::mem::replace(sum, *sum + room)));
        before.take_while(|&sum| sum < shape.tasks.into()).count()
    };
    let mut known = HashMap::new();
    schedule.fates(workload).map(move |fate| {
        let size = fate.attempts[fate.attempts.len() - 1].size;
        let fewest = *known.entry(size).or_insert_with(|| fewest(size));
        topology.domains(level, fate.nodes()).len() - fewest
    })
}

/// The seconds from the first submission to the last end.
pub fn length(schedule: &Schedule, workload: &Workload) -> f64 {
    runs(schedule, workload).map(|(_, end, _)| end).fold(0.0, f64::max)
}

/// Each attempt's start and end, in seconds from the first submission, and its cores.
fn runs<'a>(
    schedule: &'a Schedule,
    workload: &'a Workload<'a>,
) -> impl Iterator<Item = (f64, f64, f64)> {
    schedule.fates(workload).flat_map(move |fate| {
        fate.attempts.iter().map(move |attempt| {
            let start = (attempt.start.0 - workload.jobs[0].submit.0) as f64;
            (start, start + f64::from(attempt.run), fate.job.cores.into())
        })
    })
}

/// The share of cores in use in each of some equal slices of the first `seconds`.
pub fn use_over_time(
    schedule: &Schedule,
    workload: &Workload,
    seconds: f64,
    slices: usize,
) -> Vec<f64> {
    let width = seconds / slices as f64;
    let mut used = vec![0.0; slices];
    for (start, end, cores) in runs(schedule, workload) {
        let [start, end] = [start / width, end / width];
        for (slice, used) in
            used.iter_mut().enumerate().take(end.ceil() as usize).skip(start as usize)
        {
            let overlap = end.min(slice as f64 + 1.0) - start.max(slice as f64);
            *used += overlap * cores / workload.cluster.cores as f64;
        }
    }
    used
}

/// The waits of jobs of about one size.
#[derive(Clone, Default)]
pub struct Waits {
    pub jobs: u32,
    pub mean: f64,
    pub longest: f64,
}

/// By size: 1 core, up to 4, up to 16 and so on.
pub fn waits_by_size(schedule: &Schedule, workload: &Workload) -> Vec<Waits> {
    let mut sizes = Vec::new();
    for Fate { job, wait, .. } in schedule.fates(workload) {
        let size = u64::from(job.cores).next_power_of_two().ilog2().div_ceil(2) as usize;
        sizes.resize(sizes.len().max(size + 1), Waits::default());
        let waits = &mut sizes[size];
        waits.jobs += 1;
        waits.mean += (f64::from(wait) - waits.mean) / f64::from(waits.jobs);
        waits.longest = waits.longest.max(wait.into());
    }
    sizes
}
