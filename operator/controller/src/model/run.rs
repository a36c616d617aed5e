//! What a finished job says about run times.

use berth_crds::{HpcJobSpec, Reason, Walltime};
use berth_scheduler::{Request, Span};
use serde::{Deserialize, Serialize};

use super::job::Job;
use crate::gang::task_cpu;

/// Runs sort by their ends.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Run {
    /// In seconds since 1970.
    pub end: i64,
    pub seconds: u32,
    pub user: String,
    cores: u32,
    walltime: Option<Walltime>,
}

impl Run {
    /// A job that the cluster ended, or that never ran, says nothing of how long such jobs take.
    pub fn of(job: &Job) -> Option<Self> {
        let (spec, status) = (job.spec.as_ref().ok()?, job.status.as_ref()?);
        let is_own_end = matches!(
            status.reason?,
            Reason::Completed
                | Reason::Error
                | Reason::OutOfMemory
                | Reason::Walltime
                | Reason::Cancelled
        );
        let (start, end) = (status.started_at.as_ref()?.0, status.finished_at.as_ref()?.0);
        let user = status.user.as_ref()?;
        (is_own_end && !status.allocation.is_empty()).then(|| Self {
            end: end.as_second(),
            seconds: end.duration_since(start).as_secs().try_into().unwrap_or(0),
            user: user.clone(),
            cores: cores(spec),
            walltime: status.walltime,
        })
    }

    pub fn request(&self) -> Request {
        request(self.cores, self.walltime)
    }
}

pub fn cores(spec: &HpcJobSpec) -> u32 {
    task_cpu(spec).saturating_mul(spec.tasks.into()).div_ceil(1000).clamp(1, u32::MAX.into()) as u32
}

pub fn request(cores: u32, walltime: Option<Walltime>) -> Request {
    Request { cores, walltime: walltime.map_or(Span::ENDLESS, |it| Span::of(it.seconds())) }
}
