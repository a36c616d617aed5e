//! Supervises a job's command, and launches MPI ranks across a gang of pods without ssh.

mod deadline;
mod gang;
mod install;
mod launch;
mod lead;
mod mpi;
mod net;
mod options;
mod output;
mod process;
mod warning;
mod work;

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use berth_agent::contract::{FAILURE_CODE, FAILURE_PREFIX};
use clap::Parser;

use crate::options::{Agent, Role, StandIn};

use crate::process::Supervisor;

fn main() -> ExitCode {
    let called_as = env::args_os().next().unwrap_or_default();
    ExitCode::from(if Path::new(&called_as).ends_with(launch::STAND_IN) {
        stand_in(StandIn::parse())
    } else {
        agent(Agent::parse())
    })
}

fn agent(options: Agent) -> u8 {
    let outcome = block_on(async {
        tokio::spawn(warning::give(options.warning, options.deadline.deadline_file.clone()));
        tokio::spawn(deadline::enforce(options.deadline));
        match options.role {
            Role::Install { to } => install::copy_self(&to).map(|()| 0),
            Role::Run(command) => Ok(output::run(Supervisor::new()?, command, []).await),
            Role::Lead(options) => lead::lead(options).await,
            Role::Work(options) => work::work(options).await,
        }
    });
    outcome.unwrap_or_else(|error| {
        let line = format!("{FAILURE_PREFIX}{error:#}");
        // Outside a pod there is no such file, and the line below has to do.
        let _ = fs::write(&options.termination_log, &line);
        eprintln!("{line}");
        FAILURE_CODE
    })
}

/// Leaves the termination log alone: what a failed launch means for the job is up to the caller.
fn stand_in(options: StandIn) -> u8 {
    block_on(launch::call(options)).unwrap_or_else(|error| {
        eprintln!("{}: {error:#}", launch::STAND_IN);
        launch::UNREACHABLE
    })
}

fn block_on(work: impl Future<Output = Result<u8>>) -> Result<u8> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .context("cannot start the event loop")?;
    let outcome = runtime.block_on(work);
    // A read of stdin cannot be cancelled, and may never return.
    runtime.shutdown_background();
    outcome
}
