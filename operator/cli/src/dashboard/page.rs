//! The page, and the panels that are drawn into it again and again.

use anyhow::Result;
use berth_controller::count;
use berth_crds::Phase;
use itertools::Itertools;
use jiff::Timestamp;
use kube::ResourceExt;
use maud::{DOCTYPE, Markup, html};
use serde::Deserialize;

use super::{mirror::Snapshot, timeline};
use crate::{
    fleet::amount,
    job::Job,
    print::{Clock, cell},
};

/// The most rows of a table.
const SHOWN: usize = 100;

/// What the page's controls are set to.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct View {
    /// With 0, as many as suit the jobs.
    hours: u16,
    filter: String,
}

impl View {
    pub fn seconds_ahead(&self) -> Option<i64> {
        (self.hours > 0).then(|| i64::from(self.hours) * 3600)
    }

    pub fn wants(&self, job: &Job) -> bool {
        let (meta, spec) = (&job.metadata, &job.spec);
        let fields =
            [meta.name.as_ref(), meta.namespace.as_ref(), spec.user.as_ref(), Some(&spec.queue)];
        fields.into_iter().flatten().any(|it| it.contains(self.filter.trim()))
    }
}

/// What the page asks for a job's details by.
pub fn link(job: &Job) -> String {
    format!("{}/{}", cell(job.namespace()), job.name_any())
}

pub fn frame() -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { "Berth" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script type="module" src="page.js" {}
            }
            body {
                header {
                    h1 { "Berth" }
                    #totals {}
                    input #filter type="search" placeholder="Filter by job, user or queue" aria-label="Filter";
                    select #hours aria-label="How far ahead" {
                        @for (hours, text) in [(0, "Fit the jobs"), (1, "1 hour"), (6, "6 hours"), (24, "1 day"), (168, "1 week")] {
                            option value=(hours) { (text) }
                        }
                    }
                }
                #trouble role="alert" {}
                main {
                    section.schedule {
                        h2 {
                            "Schedule"
                            @for kind in ["running", "promised", "finished", "maintenance", "reserved", "down"] {
                                span.key.(kind) { (kind) }
                            }
                        }
                        #timeline {}
                    }
                    aside {
                        section { h2 { "Queues" } #queues {} }
                        section { h2 { "Accounts" } #accounts {} }
                        section { h2 { "Suspect nodes" } #suspects {} }
                    }
                    section.waiting { h2 { "Waiting" } #waiting {} }
                }
                dialog { form method="dialog" { button aria-label="Close" { "×" } } #details {} }
            }
        }
    }
}

/// Each takes the place of the frame's element with its id.
pub fn panels(snapshot: &Snapshot, view: &View) -> Result<Markup> {
    let clock = Clock::now();
    Ok(html! {
        #totals { (totals(snapshot)) }
        #trouble { @if let Some(trouble) = &snapshot.trouble { "This may be out of date: " (trouble) } }
        #timeline { (timeline::draw(snapshot, view, &clock)?) }
        #queues { (queues(snapshot)) }
        #accounts { (accounts(snapshot)) }
        #suspects { (suspects(snapshot)) }
        #waiting { (waiting(snapshot, view, &clock)) }
    })
}

fn totals(snapshot: &Snapshot) -> Markup {
    let jobs = |holds: fn(Phase) -> bool| {
        snapshot.jobs.iter().filter(|job| holds(job.status.phase)).count()
    };
    html! {
        span { b { (jobs(Phase::is_active)) } " running" }
        span { b { (jobs(|phase| phase == Phase::Pending)) } " waiting" }
        span { b { (snapshot.hosts.len()) } " nodes" }
        @if let Some(namespace) = &snapshot.only_namespace { span { "Only the jobs of " b { (namespace) } " are shown" } }
    }
}

fn waiting(snapshot: &Snapshot, view: &View, clock: &Clock) -> Markup {
    let estimate = |job: &Job| job.status.estimated_start.as_ref().map(|it| it.0.max(clock.now));
    let waits = |job: &Job| {
        job.status.phase == Phase::Pending
            || (job.status.phase.is_active()
                && job.status.array.as_ref().is_some_and(|it| it.waiting > 0))
    };
    let jobs = snapshot.jobs.iter().filter(|job| waits(job) && view.wants(job));
    let jobs = jobs.sorted_by_key(|job| estimate(job).unwrap_or(Timestamp::MAX)).collect_vec();
    let rows = jobs.iter().map(|job| {
        html! {
            td { button data-job=(link(job)) { (job.name_any()) } }
            td { (cell(job.spec.user.clone().or(job.namespace()))) }
            td { (job.spec.queue) }
            td { (job.spec.tasks) @if job.spec.array.is_some() { " × " (job.spec.gangs()) } }
            td { (cell(job.spec.walltime)) }
            td { (cell(estimate(job).map(|at| clock.foretell(at)))) }
            td { (cell(job.status.reservation.as_ref().map(|it| clock.at(it.start_by.0)))) }
            td.prose { b { (cell(job.status.reason)) } " " (job.status.message) }
        }
    });
    table(
        &["Job", "User", "Queue", "Tasks", "Walltime", "Expected", "Promised", "Why"],
        rows,
        "No job waits.",
    )
}

fn queues(snapshot: &Snapshot) -> Markup {
    let all_cores: f64 = snapshot.hosts.iter().map(|host| host.cores).sum();
    let rows = snapshot.queues.iter().map(|queue| {
        let (spec, status) = (&queue.spec, queue.status.clone().unwrap_or_default());
        let is_own = |host: &&crate::fleet::Host| {
            host.classes.iter().any(|class| spec.node_classes.contains(class))
        };
        let cores = if spec.node_classes.is_empty() {
            all_cores
        } else {
            snapshot.hosts.iter().filter(is_own).map(|host| host.cores).sum()
        };
        html! {
            td { (queue.name_any()) @if status.state != "Open" { " " small { (status.state) } } }
            td { (status.running_jobs) }
            td { (status.waiting_jobs) }
            td { (gauge(amount(&status.used, "cpu"), Some(cores).filter(|&it| it > 0.0))) }
        }
    });
    table(&["Queue", "Running", "Waiting", "Cores"], rows, "There is no queue.")
}

fn accounts(snapshot: &Snapshot) -> Markup {
    let rows =
        snapshot.accounts.iter().sorted_by(|a, b| b.core_hours.total_cmp(&a.core_hours)).map(
            |it| {
                html! {
                    td { (it.account) }
                    td { (it.running_jobs) }
                    td { (gauge(it.spent.unwrap_or(it.core_hours), it.budget.map(|it| it as f64))) }
                }
            },
        );
    table(&["Account", "Running", "Core-hours"], rows, "Nothing has been charged.")
}

fn suspects(snapshot: &Snapshot) -> Markup {
    let all =
        snapshot.classes.iter().flat_map(|class| &class.status).flat_map(|status| &status.suspects);
    let rows =
        all.unique_by(|it| &it.node).map(|it| html! { td { (it.node) } td.prose { (it.message) } });
    table(&["Node", "Evidence"], rows.collect_vec().into_iter(), "No node seems slow.")
}

fn gauge(value: f64, most: Option<f64>) -> Markup {
    html! {
        (format!("{value:.0}"))
        @if let Some(most) = most { " of " (format!("{most:.0}")) meter value=(value) max=(most) {} }
    }
}

fn table(headings: &[&str], rows: impl ExactSizeIterator<Item = Markup>, if_empty: &str) -> Markup {
    let total = rows.len();
    html! {
        @if total == 0 {
            p.empty { (if_empty) }
        } @else {
            table {
                thead { tr { @for heading in headings { th { (heading) } } } }
                tbody { @for row in rows.take(SHOWN) { tr { (row) } } }
            }
            @if total > SHOWN { p.empty { "And " (count(total - SHOWN, "other")) "." } }
        }
    }
}
