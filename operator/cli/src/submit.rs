//! `berth submit`.

mod compose;
mod dependencies;
mod destination;
mod flags;
pub mod session;

use std::path::PathBuf;

use anyhow::Result;
use berth_crds::{Dialect, HpcJob, HpcJobSpec, Phase, labels};
use clap::{ArgGroup, Args, ValueEnum};
use kube::{
    Api, ResourceExt,
    api::{ApiResource, DynamicObject, PostParams},
};
use serde_json::{Value, json};

use self::flags::Flags;
use crate::{
    cluster::{self, Cluster},
    job::Job,
    logs,
    print::{self, Document},
};

/// How long a submitted job stays once it has finished.
pub const TTL: &str = "7d";

#[derive(Args)]
#[command(
    group = ArgGroup::new("program").required(true).multiple(true).args(["script", "command", "pty"]),
    override_usage = "berth submit [OPTIONS] SCRIPT [ARGUMENTS]...
       berth submit [OPTIONS] -- COMMAND...
       berth submit [OPTIONS] --pty [COMMAND...]",
    after_help = "It prints the new job's name. Flags override a script's directives.

Examples:
  berth submit job.sh
  berth submit job.sh --image solver:7 --walltime 4h
  berth submit --tasks 64 --memory 2G --wait -- mpirun ./solver
  berth submit --array 1-100 --after \"$(berth submit prepare.sh)\" sweep.sh
  berth submit --pty --cpus-per-task 4 --gpus 1
  berth submit job.sh --dry-run=client > job.yaml"
)]
pub struct Options {
    /// A script for Slurm, PBS or Grid Engine, or - for standard input. It runs once
    script: Option<PathBuf>,

    /// The script's arguments. Put -- before any that begin with a dash
    arguments: Vec<String>,

    /// Instead of a script. Each task runs it, unless it is mpirun, mpiexec or srun
    #[arg(last = true)]
    command: Vec<String>,

    /// Print the job's output, and exit with its code
    #[arg(long, conflicts_with_all = ["pty", "dry_run", "output"])]
    wait: bool,

    /// Open a shell in the job, which ends with it
    #[arg(long, conflicts_with_all = ["array", "dialect", "launch", "retries", "output_file", "error_file", "output"])]
    pty: bool,

    /// Print the HpcJob and submit nothing. With client, no cluster is needed
    #[arg(long, value_name = "WHERE", num_args = 0..=1, require_equals = true, default_missing_value = "client")]
    dry_run: Option<DryRun>,

    /// Print the HpcJob instead of its name
    #[arg(long, short, value_name = "FORMAT")]
    output: Option<Document>,

    /// Read the script as Slurm, PBS or GridEngine would [default: as its directives suggest]
    #[arg(long, value_name = "SYSTEM", requires = "script")]
    dialect: Option<Dialect>,

    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum DryRun {
    Client,
    Server,
}

/// What tells a submitted job from others.
pub struct Identity {
    title: String,
    number: u32,
}

impl Options {
    pub async fn run(mut self, connection: &cluster::Options) -> Result<i32> {
        if let Some(number) = connection.namespace.as_ref().filter(|it| it.parse::<u32>().is_ok()) {
            print::warn(format!(
                "-n names the namespace: for {number} tasks, write --tasks {number}"
            ));
        }
        if let Some(program) = self.script.take_if(|_| self.pty) {
            self.command.splice(
                ..0,
                [program.display().to_string()].into_iter().chain(self.arguments.drain(..)),
            );
        }
        let script = self.read_script()?;
        let document = self.output.or(self.dry_run.and(Some(Document::Yaml)));
        if self.dry_run == Some(DryRun::Client) {
            let mut job = self.compose(script.as_ref(), None).await?;
            job.metadata.namespace.clone_from(&connection.namespace);
            return document.unwrap_or(Document::Yaml).print(&job).map(|()| 0);
        }
        let cluster = &connection.connect().await?;
        let job = self.compose(script.as_ref(), Some(cluster)).await?;
        let job = create(cluster, &job, self.dry_run.is_some()).await?;
        if let Some(document) = document {
            return document.print(&print::without_managers(job)).map(|()| 0);
        }
        let job = serde_json::from_value(job)?;
        match self.pty {
            true => session::attend(cluster, &job, self.command).await,
            false => announce(cluster, &job, self.wait).await,
        }
    }
}

impl Identity {
    pub fn new(title: &str) -> Self {
        // An array's index is added to the number, which must stay at eight digits.
        Self { title: berth_scripts::slug(title), number: fastrand::u32(10_000_000..99_000_000) }
    }

    pub fn job(self, name: Option<&str>, spec: HpcJobSpec) -> HpcJob {
        let Self { title, number } = self;
        let mut job = HpcJob::new(name.unwrap_or(&format!("{title}-{number}")), spec);
        job.labels_mut()
            .extend([(labels::NUMBER.into(), number.to_string()), (labels::TITLE.into(), title)]);
        job
    }
}

/// Returns the job as the API server completed it.
pub async fn create(cluster: &Cluster, job: &HpcJob, dry_run: bool) -> Result<Value> {
    let kind = ApiResource::erase::<HpcJob>(&());
    let api =
        Api::<DynamicObject>::namespaced_with(cluster.client.clone(), &cluster.namespace, &kind);
    let params = PostParams { dry_run, ..PostParams::default() };
    let error = match api.create(&params, &serde_json::from_value(json!(job))?).await {
        Ok(created) => return Ok(json!(created)),
        Err(error) => error,
    };
    // A request that failed, or was sent twice, may have been stored all the same.
    let stored = api.get(&job.name_any()).await.ok().filter(|it| {
        !dry_run && it.labels().get(labels::NUMBER) == job.labels().get(labels::NUMBER)
    });
    Ok(json!(stored.ok_or(error)?))
}

/// Tells the user of a new job, and returns the exit code.
pub async fn announce(cluster: &Cluster, job: &Job, wait: bool) -> Result<i32> {
    let name = job.name_any();
    if !wait {
        print::line(&name)?;
        job.warn_if_stuck(cluster).await;
        return Ok(0);
    }
    print::note(format!("submitted {name}, which runs on if you interrupt this"));
    let job = logs::follow(cluster, job).await?;
    if job.status.phase == Phase::Succeeded {
        return Ok(0);
    }
    print::note(job.state());
    Ok(job.status.exit_code.filter(|code| (1..=255).contains(code)).unwrap_or(1))
}
