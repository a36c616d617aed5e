//! What the lab borrows from the machine, and how it gives it back.

pub mod cache;
pub mod claim;
pub mod command;
pub mod daemon;
pub mod packages;
pub mod port;
pub mod running;
pub mod scratch;

use std::fmt::Display;
use std::io::{self, Write};

/// Tells the user of a slow step. Unlike `eprintln!`, it shows while a test is still running.
pub fn progress(step: impl Display) {
    let _ = writeln!(io::stderr(), "==> {step}");
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// A size in a process's status, such as `VmRSS:`.
pub fn mebibytes(process: rustix::process::Pid, field: &str) -> anyhow::Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", process.as_raw_pid()))?;
    let kibibytes = status.split_whitespace().skip_while(|&word| word != field).nth(1);
    Ok(kibibytes.ok_or_else(|| anyhow::anyhow!("it has exited"))?.parse::<f64>()? / 1024.0)
}
