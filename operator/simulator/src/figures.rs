//! How good a schedule is.

use std::iter::zip;

use serde::Serialize;

use crate::{Policy, Schedule, Workload};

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
    /// Among the jobs that had to wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_forecast_error_seconds: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub median_walltime_forecast_error_seconds: Option<u64>,
}

impl Figures {
    pub fn of(schedule: &Schedule, workload: &Workload) -> Self {
        let (waits, outcomes) = (|| schedule.waits(workload), &schedule.outcomes);
        let mean = |sum: f64| sum / workload.len() as f64;
        let slowdowns = waits().map(|(job, wait)| {
            ((f64::from(wait) + f64::from(job.run)) / f64::from(job.run.max(SLOWDOWN_BOUND)))
                .max(1.0)
        });
        let work: f64 =
            workload.jobs.iter().map(|job| f64::from(job.run) * f64::from(job.cores)).sum();
        let promises = || outcomes.iter().filter_map(|it| Some((it.promised?, it.start)));
        let median_error = |which: usize| {
            let errors =
                outcomes.iter().filter_map(|it| Some(it.forecasts?[which].0.abs_diff(it.start.0)));
            let mut errors: Vec<_> = errors.collect();
            errors.sort_unstable();
            errors.get(errors.len() / 2).copied()
        };
        Self {
            policy: schedule.policy,
            jobs: workload.len(),
            mean_bounded_slowdown: mean(slowdowns.sum()),
            mean_wait_seconds: mean(waits().map(|(_, wait)| f64::from(wait)).sum()),
            max_wait_seconds: waits().map(|(_, wait)| wait).max().unwrap_or(0),
            utilization: work / (workload.cluster.cores as f64 * length(schedule, workload)),
            promises_made: promises().count(),
            promises_broken: promises().filter(|(promised, start)| start > promised).count(),
            median_forecast_error_seconds: median_error(0),
            median_walltime_forecast_error_seconds: median_error(1),
        }
    }
}

/// The seconds from the first submission to the last end.
pub fn length(schedule: &Schedule, workload: &Workload) -> f64 {
    runs(schedule, workload).map(|(_, end, _)| end).fold(0.0, f64::max)
}

/// Each job's start and end, in seconds from the first submission, and its cores.
fn runs(schedule: &Schedule, workload: &Workload) -> impl Iterator<Item = (f64, f64, f64)> {
    zip(&workload.jobs, &schedule.outcomes).map(|(job, outcome)| {
        let start = (outcome.start.0 - workload.jobs[0].submit.0) as f64;
        (start, start + f64::from(job.run), job.cores.into())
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
    for (job, wait) in schedule.waits(workload) {
        let size = u64::from(job.cores).next_power_of_two().ilog2().div_ceil(2) as usize;
        sizes.resize(sizes.len().max(size + 1), Waits::default());
        let waits = &mut sizes[size];
        waits.jobs += 1;
        waits.mean += (f64::from(wait) - waits.mean) / f64::from(waits.jobs);
        waits.longest = waits.longest.max(wait.into());
    }
    sizes
}
