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
