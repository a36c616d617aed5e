//! Enforces the walltime when the operator is away.
//!
//! A pod's own `activeDeadlineSeconds` cannot be raised, so it would rule out every extension.

use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, process};

use berth_agent::contract::DEADLINE_LAG;
use rustix::process::{Signal, getpid, kill_process};
use tokio::time::sleep;

use crate::options::Deadline;
use crate::process::KILLED;

/// How soon a shortened walltime is noticed.
const POLL_INTERVAL: Duration = Duration::from_secs(5);

/// Does what a kubelet would. The agent is its container's first process, so all others end with it.
pub async fn enforce(Deadline { deadline_file, grace }: Deadline) {
    while let Some(left) = time_left(&deadline_file) {
        sleep(left.min(POLL_INTERVAL)).await;
    }
    let _ = kill_process(getpid(), Signal::TERM);
    sleep(Duration::from_secs(grace)).await;
    process::exit(KILLED.into());
}

/// `None` once the deadline has passed.
fn time_left(file: &Path) -> Option<Duration> {
    let Some(deadline) = read(file) else { return Some(Duration::MAX) };
    let end = deadline + Duration::from_secs(DEADLINE_LAG);
    end.duration_since(SystemTime::now()).ok()
}

pub fn read(file: &Path) -> Option<SystemTime> {
    let seconds: u32 = fs::read_to_string(file).ok()?.trim().parse().ok()?;
    Some(UNIX_EPOCH + Duration::from_secs(seconds.into()))
}
