//! The `berth` command.

mod logging;
mod operator;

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
    /// Take Berth's finalizer off its pods, once the operator has been removed
    ReleasePods,
}

#[tokio::main]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    cli.logging.init()?;
    let config = Config::infer().await.context("cannot find a cluster: set KUBECONFIG")?;
    match cli.command {
        Command::Operator(options) => options.run(config).await,
        Command::ReleasePods => {
            let released = berth_controller::release_pods(config.try_into()?).await?;
            tracing::info!(released, "took the finalizer off Berth's pods");
            Ok(())
        }
    }
}
