//! Supervises a job's command, and launches MPI ranks across a gang of pods without ssh.

mod allocation;
mod batch;
mod deadline;
mod environment;
mod gang;
mod install;
mod launch;
mod lead;
mod mpi;
mod net;
mod options;
mod output;
mod process;
mod torch;
mod visit;
mod warning;
mod work;

use std::path::Path;
use std::process::ExitCode;
use std::{env, fs};

use anyhow::{Context, Result};
use berth_agent::contract::{FAILURE_CODE, FAILURE_PREFIX};
use berth_crds::limits::excerpt;
use clap::Parser;

use crate::batch::{scontrol, srun};
use crate::environment::Environment;
use crate::gang::Gang;
use crate::options::{Agent, First, Role, StandIn};
use crate::process::Supervisor;

fn main() -> ExitCode {
    let called_as = env::args_os().next().unwrap_or_default();
    let name = Path::new(&called_as).file_name().and_then(|name| name.to_str()).unwrap_or("");
    let words =
        || Vec::from_iter(env::args_os().skip(1).map(|it| it.to_string_lossy().into_owned()));
    let (outcome, failure) = match name {
        launch::STAND_IN => (block_on(launch::call(StandIn::parse())), launch::UNREACHABLE),
        srun::NAME => {
            let options = srun::Options::of(env::args_os()).unwrap_or_else(|error| error.exit());
            (block_on(srun::run(options)), 1)
        }
        srun::NODE_NAME => (block_on(srun::run_node(&words())), 1),
        srun::TASK_NAME => (block_on(srun::task::run()), 1),
        scontrol::NAME => (scontrol::run(&words()), 1),
        _ => return agent(Agent::parse()).into(),
    };
    // These leave the termination log alone: what their failure means for the job is up to the caller.
    ExitCode::from(outcome.unwrap_or_else(|error| {
        eprintln!("{name}: {error:#}");
        failure
    }))
}

fn agent(options: Agent) -> u8 {
    let outcome = block_on(async {
        if matches!(
            options.role,
            Role::Run(_) | Role::Lead(_) | Role::Work(_) | Role::Follow { .. }
        ) {
            tokio::spawn(warning::give(options.warning, options.deadline.deadline_file.clone()));
            tokio::spawn(deadline::enforce(options.deadline));
        }
        match options.role {
            Role::Install { to } => install::copy_self(&to).map(|()| 0),
            Role::Run(options) => run(options).await,
            Role::Lead(options) => lead::lead(options).await,
            Role::Work(options) => work::work(options).await,
            Role::Follow { pod, command } => work::follow(pod, command).await,
            Role::Host { timeout } => visit::host(timeout).await,
            Role::Tether => visit::tether().await,
            Role::Enter { words } => visit::enter(words).await,
        }
    });
    outcome.unwrap_or_else(|error| {
        // A kubelet keeps only the end of a long message, and the prefix would be lost.
        let line = format!("{FAILURE_PREFIX}{}", excerpt(&format!("{error:#}"), 2000));
        // Outside a pod there is no such file, and the line below has to do.
        let _ = fs::write(&options.termination_log, &line);
        eprintln!("{line}");
        FAILURE_CODE
    })
}

/// Runs the command of a pod that has no others to lead.
async fn run(First { gang, pod, command }: First) -> Result<u8> {
    let mut environment = Environment::new();
    if pod.dialect.is_some() {
        let gang = Gang::published(&gang).await?;
        environment = environment::prepare(&pod, &gang, gang.leader().address)?;
    }
    Ok(output::run(Supervisor::new()?, command, environment).await)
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
