//! The lab's command line.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use berth_lab::demo::Demo;
use berth_lab::{Image, progress, release, tools};
use berth_lab::{bench, faults};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};

/// A local Kubernetes for Berth.
#[derive(Parser)]
#[command(name = "lab")]
enum Command {
    /// Start a cluster, install Berth, run an MPI job and print its output.
    Demo {
        /// Leave the cluster up to explore, until Ctrl-C.
        #[arg(long)]
        keep: bool,
    },
    /// Measure how fast jobs start, and how well they are placed. Run it as `cargo bench-lab`, on an idle machine.
    Bench(bench::Options),
    /// Run a mixed load under faults, and check the guarantees against the watch history.
    Faults(faults::Plan),
    /// Run a mixed load without a pause, and check that nothing grows.
    Soak {
        #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u32).range(1..))]
        minutes: u32,
    },
    /// Install kubectl, helm and the servers if they are missing, and print their folder.
    Tools,
    /// Write the archive of a release: the commands, the image, the chart and the docs.
    Release {
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Write Berth's image as an archive, without Docker.
    Image {
        /// The image's name and tag.
        #[arg(long, default_value = concat!("berth:", env!("CARGO_PKG_VERSION")), value_parser = tagged)]
        name: String,
        /// The archive to write.
        #[arg(long, short, default_value = "berth-image.tar")]
        output: PathBuf,
    },
}

#[tokio::main]
async fn main() -> ExitCode {
    run(Command::parse()).await.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}

/// A signal drops the command where it stands, and dropping a lab is what cleans it up.
async fn run(command: Command) -> Result<ExitCode> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let work = async {
        match command {
            Command::Demo { keep } => demo(keep).await,
            Command::Bench(options) => bench::run(&options).await,
            Command::Faults(plan) => faults::run(plan).await.map(|report| print!("{report}")),
            Command::Soak { minutes } => faults::soak::run(minutes).await,
            Command::Tools => tools().await.map(|folder| println!("{}", folder.display())),
            Command::Release { folder } => {
                release::write(&folder).await.map(|path| println!("{}", path.display()))
            }
            Command::Image { name, output } => image(&name, &output).await,
        }
    };
    tokio::select! {
        biased;
        _ = interrupt.recv() => Ok(ExitCode::from(130)),
        _ = terminate.recv() => Ok(ExitCode::from(143)),
        _ = hangup.recv() => Ok(ExitCode::from(129)),
        outcome = work => outcome.map(|()| ExitCode::SUCCESS),
    }
}

async fn demo(keep: bool) -> Result<()> {
    let demo = Demo::start().await?;
    let outcome = run_example(&demo).await;
    if !keep {
        return outcome;
    }
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
    }
    progress("The cluster stays up until Ctrl-C. To use it from another shell of this user:");
    println!("{}", demo.shell_setup().await?);
    std::future::pending().await
}

async fn run_example(demo: &Demo) -> Result<()> {
    demo.submit().await?;
    let succeeded = demo.wait().await?;
    print!("{}", demo.jobs().await?);
    print!("{}", demo.output().await?);
    ensure!(succeeded, "the job did not succeed");
    Ok(())
}

async fn image(name: &str, output: &Path) -> Result<()> {
    progress("Building Berth");
    let image = Image::berth(name).await?;
    fs::write(output, image.archive())
        .with_context(|| format!("cannot write {}", output.display()))?;
    progress(format_args!("Wrote {name} to {}", output.display()));
    Ok(())
}

fn tagged(name: &str) -> Result<String> {
    let last_part = name.rsplit('/').next().unwrap_or(name);
    let has_tag =
        last_part.split_once(':').is_some_and(|(image, tag)| !image.is_empty() && !tag.is_empty());
    ensure!(has_tag, "write it as NAME:TAG, such as registry.example/berth:1");
    Ok(name.to_owned())
}
