//! `berth why`.

mod advice;

use std::cmp::Reverse;

use anyhow::{Result, ensure};
use berth_controller::count;
use berth_crds::{Phase, Reason};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use serde::Serialize;

use self::advice::Advice;
use crate::{
    cluster::{Cluster, Scope},
    job::Job,
    listing::{Detail, Listing, Metadata, Row},
    print::{self, Clock, Format, Output, Table, cell},
};

/// How many of the jobs ahead are shown unasked.
const SHOWN: usize = 5;

#[derive(Args)]
#[command(after_help = "With -o wide, it lists all jobs in its way.

Examples:
  berth why solve-48151623
  berth why 48151623 -o json")]
pub struct Options {
    job: String,

    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer {
    job: String,
    phase: Phase,
    reason: Option<Reason>,
    message: String,
    estimated_start: Option<Timestamp>,
    start_by: Option<Timestamp>,
    /// Its dependencies that are not met.
    waits_for: Vec<Awaited>,
    /// The jobs that are expected to start before it, in that order.
    ahead: Vec<Row>,
    /// The jobs that run on its queue's nodes, the largest first.
    running: Vec<Row>,
    sees_all_namespaces: bool,
    sooner: Vec<Advice>,
}

#[derive(Serialize)]
struct Awaited {
    job: String,
    state: String,
}

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let format = self.output.format;
        ensure!(format != Format::Csv, "this answer is no table: choose wide, json or yaml");
        let job = Job::find(cluster, &self.job).await?;
        let status = &job.status;
        let mut answer = Answer {
            job: job.name_any(),
            phase: status.phase,
            reason: status.reason,
            message: status.message.clone(),
            estimated_start: status.estimated_start.as_ref().map(|it| it.0),
            start_by: status.reservation.as_ref().map(|it| it.start_by.0),
            ..Answer::default()
        };
        if status.is_unanswered() {
            answer.message = "Berth has not seen it yet. If this lasts, run `berth doctor`.".into();
        }
        let has_waiting_indices =
            status.array.as_ref().is_some_and(|it| it.waiting > 0) && !status.phase.is_final();
        if status.phase == Phase::Pending || has_waiting_indices {
            let scope = cluster.widest_scope().await?;
            let others = async {
                match format {
                    _ if !status
                        .reason
                        .is_none_or(|it| it.is_queueing() || it == Reason::Quota) =>
                    {
                        Ok(Vec::new())
                    }
                    Format::Table => rows::<()>(cluster, scope).await,
                    _ => rows::<Metadata>(cluster, scope).await,
                }
            };
            let (mut others, waits_for, site) =
                tokio::try_join!(others, awaited(cluster, &job), advice::Site::read(cluster))?;
            let rivals = site.rival_queues(&job.spec.queue);
            others.retain(|row| rivals.contains(&row.queue));
            let is_ahead = |row: &&Row| {
                row.estimated_start.is_some() && row.estimated_start < answer.estimated_start
            };
            let ahead = others
                .iter()
                .filter(is_ahead)
                .sorted_by_key(|row| row.estimated_start)
                .cloned()
                .collect_vec();
            let running = others.into_iter().filter(|row| row.phase.is_active());
            let running = running.sorted_by_key(|row| Reverse(row.tasks)).collect();
            let sees_all_namespaces = scope == Scope::All;
            let next_start =
                ahead.first().and_then(|it| it.estimated_start).filter(|_| sees_all_namespaces);
            answer = Answer {
                sooner: site.advise(&job, next_start, !ahead.is_empty() || !sees_all_namespaces),
                ahead,
                running,
                waits_for,
                sees_all_namespaces,
                ..answer
            };
        }
        match format.document() {
            Some(document) => document.print(&answer),
            None => answer.print(&job, format),
        }
    }
}

async fn rows<D: Detail>(cluster: &Cluster, scope: Scope) -> Result<Vec<Row>> {
    Ok(Listing::<D>::new(cluster, scope).await?.rows.into_iter().map(|(row, _)| row).collect())
}

async fn awaited(cluster: &Cluster, job: &Job) -> Result<Vec<Awaited>> {
    let unmet = job.spec.after.iter().filter(|it| !job.spec.has_met(it, &job.status));
    let states = stream::iter(unmet.map(|it| &it.job).unique()).map(async |name| {
        let state = cluster
            .here::<Job>()
            .get_opt(name)
            .await?
            .map_or("It does not exist.".into(), |it| it.state());
        Ok(Awaited { job: name.clone(), state })
    });
    states.buffered(16).try_collect().await
}

impl Answer {
    fn print(&self, job: &Job, format: Format) -> Result<()> {
        let (clock, status) = (Clock::now(), &job.status);
        print::line(format!(
            "{} is {}{}. {}",
            self.job,
            self.phase,
            cell(self.reason.map(|it| format!(" ({it})"))),
            self.message
        ))?;
        let is_placed = self.phase != Phase::Pending;
        let facts = [
            ("Expected start", self.estimated_start.map(|it| clock.foretell(it))),
            ("Promised by", self.start_by.map(|it| clock.tell(it))),
            (
                "Started",
                status.started_at.as_ref().filter(|_| is_placed).map(|it| clock.tell(it.0)),
            ),
            (
                "Walltime ends",
                status
                    .deadline
                    .as_ref()
                    .filter(|_| self.phase.is_active())
                    .map(|it| clock.tell(it.0)),
            ),
            ("Finished", status.finished_at.as_ref().map(|it| clock.tell(it.0))),
            ("Nodes", status.nodes.clone().filter(|_| is_placed)),
            (
                "Why there",
                status.placement.as_ref().filter(|_| is_placed).map(|it| it.message.clone()),
            ),
            (
                "Failed indices",
                status
                    .array
                    .as_ref()
                    .map(|it| it.failed_indices.clone())
                    .filter(|it| !it.is_empty()),
            ),
        ];
        for (label, value) in facts.into_iter().filter_map(|(label, value)| Some((label, value?))) {
            print::line(format!("{:16}{value}", format!("{label}:")))?;
        }
        section(
            "It waits for:",
            self.waits_for.iter().map(|it| format!("  {}  {}", it.job, it.state)),
        )?;
        print_jobs("Running on its queue's nodes", &self.running, &clock, format)?;
        print_jobs("Expected to start before it", &self.ahead, &clock, format)?;
        if self.estimated_start.is_some() && !self.sees_all_namespaces {
            print::line("")?;
            print::line("Other namespaces may have jobs ahead of it that you cannot see.")?;
        }
        let advice = self.sooner.iter().flat_map(|it| {
            [Some(format!("- {}", it.text)), it.command.as_ref().map(|it| format!("    {it}"))]
        });
        section("To start sooner:", advice.flatten())
    }
}

fn print_jobs(heading: &str, jobs: &[Row], clock: &Clock, format: Format) -> Result<()> {
    if jobs.is_empty() {
        return Ok(());
    }
    print::line("")?;
    print::line(format!("{heading}: {}", count(jobs.len(), "job")))?;
    let row = |it: &Row| {
        let start = it.start(|time| clock.at(time), clock.now);
        vec![
            it.name.clone(),
            it.queue.clone(),
            cell(it.user.as_ref()),
            it.tasks.to_string(),
            start,
            cell(it.walltime.as_ref()),
            cell(it.namespace.as_ref()),
        ]
    };
    let shown = jobs.iter().take(if format == Format::Wide { usize::MAX } else { SHOWN });
    Table::new(format, ["NAME QUEUE USER TASKS START WALLTIME", "NAMESPACE"])
        .print(shown.map(row).collect())
}

fn section(heading: &str, lines: impl Iterator<Item = String>) -> Result<()> {
    let mut lines = lines.peekable();
    if lines.peek().is_some() {
        print::line("")?;
        print::line(heading)?;
    }
    lines.try_for_each(print::line)
}
