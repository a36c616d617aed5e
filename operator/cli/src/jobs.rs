//! `berth jobs`.

use std::{
    collections::{HashMap, HashSet},
    pin::pin,
    time::Duration,
};

use anyhow::{Result, ensure};
use berth_controller::count;
use berth_crds::Phase;
use clap::{Args, ValueEnum};
use futures::StreamExt;
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::Value;

use crate::{
    cluster::{Cluster, Scope, is_refusal},
    job::Job,
    listing::{Detail, Listing, Metadata, Row},
    print::{self, Clock, Document, Format, Output, Table, cell, span},
};

/// For this many seconds, a finished job is listed unasked.
const RECENT: i64 = 3600;

#[derive(Args)]
#[command(after_help = "A start with ~ is an estimate.

Examples:
  berth jobs
  berth jobs --mine --watch
  berth jobs -A --queue gpu --phase pending -o wide")]
pub struct Options {
    /// Only these jobs
    #[arg(value_name = "JOB")]
    jobs: Vec<String>,

    /// In all namespaces
    #[arg(long, short = 'A')]
    all_namespaces: bool,

    /// Also those that finished over an hour ago
    #[arg(long, short)]
    all: bool,

    /// Only your own
    #[arg(long, conflicts_with = "user")]
    mine: bool,

    /// Only this user's
    #[arg(long, short, value_name = "NAME")]
    user: Option<String>,

    /// Only those that were submitted to this queue, or run in it
    #[arg(long, short, value_name = "NAME")]
    queue: Option<String>,

    /// Only those in these phases
    #[arg(long, value_delimiter = ',', ignore_case = true)]
    phase: Vec<PhaseName>,

    /// Then print a line for each change
    #[arg(long, short)]
    watch: bool,

    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum PhaseName {
    Pending,
    Starting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl Options {
    pub async fn run(mut self, cluster: &Cluster) -> Result<()> {
        let scope =
            if self.all_namespaces { cluster.widest_scope_aloud().await? } else { Scope::Own };
        if self.mine {
            self.user = Some(cluster.user().await?);
        }
        // The number of a job with a name of its own is only in a label.
        for job in self.jobs.iter_mut().filter(|it| it.parse::<u32>().is_ok()) {
            *job = Job::look_up(cluster, job).await?.map_or(job.clone(), |it| it.name_any());
        }
        let format = self.output.format;
        match format.document() {
            Some(document) => {
                self.show(cluster, scope, |rows| self.print_objects(document, rows)).await
            }
            None if self.all_namespaces => {
                self.show(cluster, scope, table::<Metadata>(format, "NAMESPACE")).await
            }
            None => self.show(cluster, scope, table::<()>(format, "")).await,
        }
    }

    async fn show<D: Detail>(
        &self,
        cluster: &Cluster,
        scope: Scope,
        mut print: impl FnMut(Vec<(Row, D)>) -> Result<()>,
    ) -> Result<()> {
        let mut listing = Listing::<D>::new(cluster, scope).await?;
        let key = |row: &Row| (row.namespace.clone(), row.name.clone());
        let watched = listing.rows.iter().filter(|(row, _)| self.watch && self.wants(row));
        let mut known: HashMap<_, _> = watched.map(|(row, _)| (key(row), row.clone())).collect();
        self.print_first(std::mem::take(&mut listing.rows), &mut print)?;
        if !self.watch {
            return Ok(());
        }
        // A job that stops matching gets a last line, which says why.
        let mut report = |known: &mut HashMap<_, Row>, row: Row, detail: D, is_deleted: bool| {
            let (before, is_wanted) = (known.remove(&key(&row)), self.wants(&row));
            if is_deleted {
                before.into_iter().for_each(note_deletion);
                return Ok(());
            }
            known.extend(is_wanted.then(|| (key(&row), row.clone())));
            if before.map_or(is_wanted, |before| before != row) {
                print(vec![(row, detail)])
            } else {
                Ok(())
            }
        };
        loop {
            if let Some(changes) = unless_refused(listing.changes(cluster).await)? {
                let mut changes = pin!(changes);
                while let Some((row, detail, is_deleted)) = changes.next().await {
                    report(&mut known, row, detail, is_deleted)?;
                }
            }
            listing = list_again(cluster, scope).await?;
            let present: HashSet<_> = listing.rows.iter().map(|(row, _)| key(row)).collect();
            known
                .extract_if(|key, _| !present.contains(key))
                .for_each(|(_, row)| note_deletion(row));
            listing
                .rows
                .drain(..)
                .try_for_each(|(row, detail)| report(&mut known, row, detail, false))?;
        }
    }

    fn print_first<D>(
        &self,
        mut rows: Vec<(Row, D)>,
        print: &mut impl FnMut(Vec<(Row, D)>) -> Result<()>,
    ) -> Result<()> {
        for job in self.jobs.iter().filter(|_| !self.watch) {
            ensure!(rows.iter().any(|(row, _)| is_called(row, job)), "there is no job {job}");
        }
        rows.retain(|(row, _)| self.wants(row));
        let (matching, now) = (rows.len(), Timestamp::now().as_second());
        if !self.all && self.jobs.is_empty() && self.phase.is_empty() {
            rows.retain(|(row, _)| row.finished_at.is_none_or(|at| now - at.as_second() < RECENT));
        }
        let hidden = matching - rows.len();
        rows.sort_by_cached_key(|(row, _)| order(row));
        print(rows)?;
        if hidden > 0 {
            print::note(format!(
                "--all adds {} that finished over an hour ago",
                count(hidden, "job")
            ));
        }
        Ok(())
    }

    fn wants(&self, row: &Row) -> bool {
        (self.jobs.is_empty() || self.jobs.iter().any(|job| is_called(row, job)))
            && (self.user.is_none() || self.user == row.user)
            && self.queue.as_ref().is_none_or(|it| *it == row.queue || *it == row.submitted_to)
            && (self.phase.is_empty() || self.phase.iter().any(|&it| Phase::from(it) == row.phase))
    }

    fn print_objects(&self, document: Document, rows: Vec<(Row, Value)>) -> Result<()> {
        let objects = rows.into_iter().map(|(_, object)| object);
        if !self.watch {
            return document.print_list(objects);
        }
        objects.map(print::without_managers).try_for_each(|object| {
            (document == Document::Yaml).then(|| print::line("---")).transpose()?;
            document.print(&object)
        })
    }
}

/// Waits out an outage.
async fn list_again<D: Detail>(cluster: &Cluster, scope: Scope) -> Result<Listing<D>> {
    let mut is_first = true;
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        match unless_refused(Listing::new(cluster, scope).await)? {
            Some(listing) => return Ok(listing),
            None if std::mem::take(&mut is_first) => {
                print::warn("the cluster does not answer: trying again")
            }
            None => {}
        }
    }
}

/// `None` for a failure that may pass.
fn unless_refused<T>(answer: Result<T>) -> Result<Option<T>> {
    match answer {
        Err(error) if !is_refusal(&error) => Ok(None),
        answer => answer.map(Some),
    }
}

fn note_deletion(row: Row) {
    print::note(format!("{} was deleted", row.name));
}

fn is_called(row: &Row, job: &str) -> bool {
    let is_number = job.len() == 8 && job.parse::<u32>().is_ok();
    row.name
        .strip_suffix(job)
        .is_some_and(|rest| rest.is_empty() || (is_number && rest.ends_with('-')))
}

/// From the past to the future: finished, running, and waiting by their starts.
fn order(row: &Row) -> (u8, Timestamp) {
    let (group, time) = match row.phase {
        Phase::Pending => (2, row.estimated_start),
        Phase::Starting | Phase::Running => (1, row.started_at),
        _ => (0, row.finished_at),
    };
    (group, time.unwrap_or(Timestamp::MAX))
}

fn table<D>(format: Format, first: &str) -> impl FnMut(Vec<(Row, D)>) -> Result<()> + use<D> {
    let usual = format!("{first} NAME QUEUE USER PHASE REASON TASKS ARRAY START TIME NODES");
    let mut table = Table::new(format, [&usual, "WALLTIME PROMISED MESSAGE"]);
    move |rows| {
        let clock = Clock::now();
        table.print(rows.into_iter().map(|(row, _)| cells(row, &clock, format)).collect())
    }
}

fn cells(row: Row, clock: &Clock, format: Format) -> Vec<String> {
    let at =
        |time: Timestamp| if format == Format::Csv { time.to_string() } else { clock.at(time) };
    let (start, started) = (row.start(at, clock.now), row.started_at);
    let end = row.finished_at.unwrap_or(clock.now);
    let own = [
        row.name,
        row.queue,
        row.user.unwrap_or_default(),
        row.phase.to_string(),
        cell(row.reason),
        row.tasks.to_string(),
        row.array.unwrap_or_default(),
        start,
        cell(started.map(|start| span(end.as_second() - start.as_second()))),
        cell(started.and(row.nodes)),
        row.walltime.unwrap_or_default(),
        cell(row.start_by.map(at)),
        row.message,
    ];
    row.namespace.into_iter().chain(own).collect()
}

impl From<PhaseName> for Phase {
    fn from(name: PhaseName) -> Self {
        match name {
            PhaseName::Pending => Self::Pending,
            PhaseName::Starting => Self::Starting,
            PhaseName::Running => Self::Running,
            PhaseName::Succeeded => Self::Succeeded,
            PhaseName::Failed => Self::Failed,
            PhaseName::Cancelled => Self::Cancelled,
        }
    }
}
