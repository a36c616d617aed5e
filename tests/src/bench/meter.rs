//! What a contestant costs: its own CPU and memory, and the API server's writes.

use std::fs::read_to_string;
use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::ListParams;
use kube::core::Request;
use rustix::process::Pid;
use tokio::time::sleep;

use crate::ControlPlane;

/// The unit of the times in /proc.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Clone, Copy)]
pub struct Reading {
    pub cpu_seconds: f64,
    /// The sum of each process's peak.
    pub mebibytes: f64,
    pub writes: f64,
}

impl Reading {
    pub async fn take(plane: &ControlPlane, processes: &[Pid]) -> Result<Self> {
        let mut reading = Self { cpu_seconds: 0.0, mebibytes: 0.0, writes: writes(plane).await? };
        for &pid in processes {
            let stat = read_to_string(format!("/proc/{}/stat", pid.as_raw_pid()))?;
            let (_, fields) = stat.rsplit_once(") ").context("a process has a name")?;
            for ticks in fields.split(' ').skip(11).take(2) {
                reading.cpu_seconds += ticks.parse::<f64>()? / TICKS_A_SECOND;
            }
            reading.mebibytes += crate::host::mebibytes(pid, "VmHWM:")?;
        }
        Ok(reading)
    }

    /// Once nothing has been written for a while, so that work which was put off counts too.
    pub async fn when_quiet(
        plane: &ControlPlane,
        processes: &[Pid],
        quiet: Duration,
    ) -> Result<Self> {
        let mut before = writes(plane).await?;
        loop {
            sleep(quiet).await;
            let reading = Self::take(plane, processes).await?;
            if std::mem::replace(&mut before, reading.writes) == reading.writes {
                return Ok(reading);
            }
        }
    }

    #[must_use]
    pub fn since(self, earlier: Self) -> Self {
        Self {
            cpu_seconds: self.cpu_seconds - earlier.cpu_seconds,
            writes: self.writes - earlier.writes,
            ..self
        }
    }
}

/// By the API server's own count, but for leases.
async fn writes(plane: &ControlPlane) -> Result<f64> {
    let metrics =
        plane.client().request_text(Request::new("/metrics").list(&ListParams::default())?).await?;
    let verbs = ["POST", "PUT", "PATCH", "APPLY", "DELETE"].map(|verb| format!("verb=\"{verb}\""));
    let lines = metrics.lines().filter(|line| {
        line.starts_with("apiserver_request_total{")
            && !line.contains("resource=\"leases\"")
            && verbs.iter().any(|verb| line.contains(verb))
    });
    Ok(lines.filter_map(|line| line.rsplit_once(' ')?.1.parse::<f64>().ok()).sum())
}
