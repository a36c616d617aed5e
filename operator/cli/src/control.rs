//! `berth cancel`, `hold`, `release` and `alter`, each of which edits a job's spec.

use anyhow::{Result, ensure};
use berth_controller::count;
use berth_crds::{Phase, Queue, Walltime};
use clap::{ArgGroup, Args};
use futures::{StreamExt, stream};
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    cluster::{Cluster, describe},
    job::Job,
    print,
};

/// The most requests in flight.
const AT_ONCE: usize = 16;

#[derive(Clone, Copy, PartialEq)]
enum Care {
    None,
    OnlyIfWaiting,
    /// Says if the change leaves the job stuck.
    Report,
}

#[derive(Args)]
struct Targets {
    #[arg(value_name = "JOB", required_unless_present = "mine")]
    jobs: Vec<String>,

    /// All your unfinished jobs in this namespace
    #[arg(long, conflicts_with = "jobs")]
    mine: bool,
}

#[derive(Args)]
#[command(after_help = "A cancelled job stays, with its output, until it expires or is deleted.

Examples:
  berth cancel solve-48151623 10842342
  berth cancel --mine")]
pub struct Cancel {
    #[command(flatten)]
    targets: Targets,
}

#[derive(Args)]
#[command(after_help = "Examples:
  berth hold solve-48151623
  berth hold --mine")]
pub struct Hold {
    #[command(flatten)]
    targets: Targets,

    /// Stop a job that runs. It later starts from the beginning
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
#[command(after_help = "Examples:
  berth release solve-48151623
  berth release --mine")]
pub struct Release {
    #[command(flatten)]
    targets: Targets,
}

#[derive(Args)]
#[command(group = ArgGroup::new("change").required(true).multiple(true), after_help = "Only the walltime can be changed once a job runs.

Examples:
  berth alter solve-48151623 --walltime 45m
  berth alter --mine --queue short")]
pub struct Alter {
    #[command(flatten)]
    targets: Targets,

    /// Such as 2h30m or 02:30:00
    #[arg(long, short = 't', value_name = "TIME", group = "change")]
    walltime: Option<Walltime>,

    /// The queue to wait in
    #[arg(long, short, value_name = "NAME", value_parser = berth_scripts::object_name, group = "change")]
    queue: Option<String>,

    /// Higher goes first, up to the queue's maxPriority
    #[arg(long, value_name = "N", group = "change", allow_negative_numbers = true)]
    priority: Option<i32>,
}

impl Cancel {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        self.targets.edit(cluster, "cancelled", json!({"cancel": true}), Care::None).await
    }
}

impl Hold {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let care = if self.force { Care::None } else { Care::OnlyIfWaiting };
        self.targets.edit(cluster, "held", json!({"suspend": true}), care).await
    }
}

impl Release {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        self.targets.edit(cluster, "released", json!({"suspend": false}), Care::None).await
    }
}

impl Alter {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        if let Some(queue) = &self.queue {
            ensure!(
                cluster.everywhere::<Queue>().get_opt(queue).await?.is_some(),
                "there is no queue {queue}: see `berth queues`"
            );
        }
        let fields = [
            ("walltime", json!(self.walltime)),
            ("queue", json!(self.queue)),
            ("priority", json!(self.priority)),
        ];
        let change = fields.into_iter().filter(|(_, value)| !value.is_null()).collect();
        self.targets.edit(cluster, "altered", change, Care::Report).await
    }
}

impl Targets {
    /// A job that cannot be edited does not stop the others.
    async fn edit(&self, cluster: &Cluster, done: &str, change: Value, care: Care) -> Result<()> {
        let edit = async |job: Result<Job>| {
            let mut job = job?;
            loop {
                let (name, phase) = (job.name_any(), job.status.phase);
                if phase.is_final() {
                    return Ok(format!("{name} has already ended: {phase}"));
                }
                let mut metadata = json!({"uid": job.uid()});
                if care == Care::OnlyIfWaiting && !job.spec.suspend {
                    ensure!(
                        phase == Phase::Pending,
                        "{name} runs, and would lose its work: add --force to stop it"
                    );
                    metadata["resourceVersion"] = json!(job.resource_version());
                }
                match patch(cluster, &name, metadata, &change).await {
                    Err(kube::Error::Api(status))
                        if status.is_conflict() && care == Care::OnlyIfWaiting =>
                    {
                        job = Job::find(cluster, &name).await?
                    }
                    Ok(edited) if care == Care::Report && !self.mine => {
                        break edited.warn_if_stuck(cluster).await;
                    }
                    edited => break drop(edited?),
                }
            }
            anyhow::Ok(format!("{} {done}", job.name_any()))
        };
        let named = stream::iter(&self.jobs).map(|job| Job::find(cluster, job)).buffered(AT_ONCE);
        let jobs = stream::iter(self.own(cluster).await?).map(Ok).chain(named);
        let outcomes: Vec<_> = jobs.map(edit).buffered(AT_ONCE).collect().await;

        let failures = outcomes.iter().filter(|outcome| outcome.is_err()).count();
        if outcomes.is_empty() {
            print::note(format!("you have no unfinished jobs in namespace {}", cluster.namespace));
        }
        for outcome in outcomes {
            match outcome {
                Ok(line) => print::line(line)?,
                Err(error) if self.jobs.len() == 1 => return Err(error),
                Err(error) => print::warn(describe(&error)),
            }
        }
        ensure!(failures == 0, "{} could not be {done}", count(failures, "job"));
        Ok(())
    }

    async fn own(&self, cluster: &Cluster) -> Result<Vec<Job>> {
        if !self.mine {
            return Ok(Vec::new());
        }
        let user = Some(cluster.user().await?);
        let mut jobs = cluster.here::<Job>().list(&ListParams::default()).await?.items;
        jobs.retain(|job| job.spec.user == user && !job.status.phase.is_final());
        // Or a waiting job might start in the room that a running one leaves.
        jobs.sort_by_key(|job| job.status.phase.is_active());
        Ok(jobs)
    }
}

/// `metadata` holds what must not have changed.
pub async fn patch(
    cluster: &Cluster,
    name: &str,
    metadata: Value,
    spec: &Value,
) -> kube::Result<Job> {
    let patch = Patch::Merge(json!({"metadata": metadata, "spec": spec}));
    cluster.here::<Job>().patch(name, &PatchParams::default(), &patch).await
}
