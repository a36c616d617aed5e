//! The `berth` command.

mod cluster;
mod control;
mod dashboard;
mod doctor;
mod exec;
mod fleet;
mod job;
mod jobs;
mod listing;
mod logging;
mod logs;
mod nodes;
mod operator;
mod print;
mod queues;
mod rerun;
mod simulate;
mod submit;
mod usage;
mod why;

use std::{
    io::{self, Write},
    process,
};

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use clap_complete::Shell;

/// Batch HPC on Kubernetes. Finds its cluster as kubectl does.
#[derive(Parser)]
#[command(
    name = "berth",
    version,
    after_help = "Examples:
  berth submit job.sh
  berth submit --tasks 64 --walltime 2h --image solver:7 --wait -- mpirun ./solver
  berth jobs
  berth why JOB

A JOB is a job's name, or the number that ends it."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    cluster: cluster::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Submit a job script or a command
    Submit(Box<submit::Options>),
    /// List jobs, with when the waiting ones should start
    Jobs(jobs::Options),
    /// Say why a job waits, and what would start it sooner
    Why(why::Options),
    /// Print a job's output
    Logs(logs::Options),
    /// Run a command or a shell inside a running job
    Exec(exec::Options),
    /// End jobs for good
    Cancel(control::Cancel),
    /// Keep jobs from starting
    Hold(control::Hold),
    /// Let held jobs start
    Release(control::Release),
    /// Change a job's walltime, queue or priority
    Alter(control::Alter),
    /// Submit a finished job again, or only its failed indices
    Rerun(rerun::Options),
    /// List nodes, or clear one that is suspected of being slow
    Nodes(nodes::Options),
    /// List queues, with their limits and load
    Queues(queues::Options),
    /// Report core-hours by account or by user
    Usage(usage::Options),
    /// Show the schedule in a browser
    Dashboard(dashboard::Options),
    /// Check the install, and the queues and classes
    Doctor(doctor::Options),
    /// Print a shell's completions
    #[command(after_help = "Examples:
  source <(berth completions bash)
  berth completions fish > ~/.config/fish/completions/berth.fish")]
    Completions { shell: Shell },
    /// Replay a workload log through the planner, with no cluster
    Simulate(Box<simulate::Options>),
    /// Schedule and run the cluster's HpcJobs
    Operator(operator::Options),
    /// Once the operator has been removed, let go of its pods and delete its lease
    CleanUp(logging::Options),
}

#[tokio::main]
async fn main() {
    let code = match run(Cli::parse()).await {
        Ok(code) => code,
        Err(error) if is_broken_pipe(&error) => 141,
        Err(error) => {
            eprintln!("error: {}", cluster::describe(&error));
            1
        }
    };
    // Returning would wait for a read of standard input, which may never end.
    process::exit(code)
}

/// Returns the exit code.
async fn run(Cli { command, cluster }: Cli) -> Result<i32> {
    match command {
        Command::Submit(options) => return options.run(&cluster).await,
        Command::Exec(options) => return options.run(&cluster.connect().await?).await,
        Command::Rerun(options) => return options.run(&cluster.connect().await?).await,
        Command::Jobs(options) => options.run(&cluster.connect().await?).await,
        Command::Why(options) => options.run(&cluster.connect().await?).await,
        Command::Logs(options) => options.run(&cluster.connect().await?).await,
        Command::Cancel(options) => options.run(&cluster.connect().await?).await,
        Command::Hold(options) => options.run(&cluster.connect().await?).await,
        Command::Release(options) => options.run(&cluster.connect().await?).await,
        Command::Alter(options) => options.run(&cluster.connect().await?).await,
        Command::Nodes(options) => options.run(&cluster.connect().await?).await,
        Command::Queues(options) => options.run(&cluster.connect().await?).await,
        Command::Usage(options) => options.run(&cluster).await,
        Command::Doctor(options) => options.run(&cluster.connect().await?).await,
        Command::Dashboard(options) => options.run(&cluster).await,
        Command::Completions { shell } => completions(shell),
        Command::Simulate(options) => options.run(),
        Command::Operator(options) => options.run(cluster.config().await?).await,
        Command::CleanUp(logging) => {
            logging.init()?;
            Ok(berth_controller::clean_up(cluster.config().await?.try_into()?).await?)
        }
    }
    .map(|()| 0)
}

fn completions(shell: Shell) -> Result<()> {
    // The generator panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), "berth", &mut script);
    Ok(io::stdout().write_all(&script)?)
}

/// As after `berth jobs | head`.
fn is_broken_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == io::ErrorKind::BrokenPipe)
}
