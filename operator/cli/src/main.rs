//! The `berth` command.

mod logging;
mod operator;
mod simulate;

use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::{Parser, Subcommand};
use kube::Config;

/// Batch HPC on Kubernetes. Finds its cluster as kubectl does.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten)]
    logging: logging::Options,
}

#[derive(Subcommand)]
enum Command {
    /// Schedule and run the cluster's HpcJobs
    Operator(operator::Options),
    /// Replay a workload log through the planner, with no cluster
    Simulate(Box<simulate::Options>),
    /// Once the operator has been removed, let go of its pods and delete its lease
    CleanUp,
}

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()).await else { return ExitCode::SUCCESS };
    eprintln!("error: {error:#}");
    ExitCode::FAILURE
}

async fn run(cli: Cli) -> Result<()> {
    cli.logging.init()?;
    let config = async || Config::infer().await.context("cannot find a cluster: set KUBECONFIG");
    match cli.command {
        Command::Operator(options) => options.run(config().await?).await,
        Command::Simulate(options) => options.run(),
        Command::CleanUp => Ok(berth_controller::clean_up(config().await?.try_into()?).await?),
    }
}
