//! Schedules side by side: as a table, as JSON and as a page.

mod chart;
mod page;

use std::collections::BTreeMap;

use berth_crds::Delay;
use comfy_table::{CellAlignment, Table, presets};
use serde_json::{Value, json};

use crate::{
    Schedule, Workload,
    figures::{Figures, Part},
};

/// The first schedule is the subject, and any others are its baselines.
pub struct Report<'a> {
    log_name: &'a str,
    workload: &'a Workload<'a>,
    schedules: &'a [Schedule],
    figures: Vec<Figures>,
}

impl<'a> Report<'a> {
    pub fn new(log_name: &'a str, workload: &'a Workload, schedules: &'a [Schedule]) -> Self {
        let figures = schedules.iter().map(|schedule| Figures::of(schedule, workload)).collect();
        Self { log_name, workload, schedules, figures }
    }

    pub fn json(&self) -> Value {
        let mut subject = json!(self.figures[0]);
        subject["cores"] = json!(self.workload.cluster.cores);
        subject["skipped"] = json!(self.workload.skipped);
        subject["baselines"] = json!(self.figures[1..]);
        subject
    }

    pub fn table(&self) -> String {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).add_rows(self.rows());
        for column in table.column_iter_mut() {
            let is_first = column.index == 0;
            column.set_padding(if is_first { (0, 0) } else { (3, 0) });
            column.set_cell_alignment(if is_first {
                CellAlignment::Left
            } else {
                CellAlignment::Right
            });
        }
        format!("{}\n\n{table}", self.summary())
    }

    fn summary(&self) -> String {
        let workload = self.workload;
        format!(
            "{} jobs on {}. {}",
            workload.len(),
            workload.cluster.description,
            workload.describe_skipped()
        )
    }

    /// A heading and then a row a figure, with a column a policy. Figures that none has are left out.
    fn rows(&self) -> Vec<Vec<String>> {
        type Cell = fn(&Figures) -> Option<String>;
        let rows: [(&str, Cell); 13] = [
            ("Policy", |it| Some(it.policy.to_string())),
            ("Mean bounded slowdown", |it| Some(format!("{:.2}", it.mean_bounded_slowdown))),
            ("Mean wait", |it| Some(duration(it.mean_wait_seconds))),
            ("Longest wait", |it| Some(duration(it.max_wait_seconds.into()))),
            ("Utilization", |it| Some(format!("{:.1}%", it.utilization * 100.0))),
            ("Promises made", |it| Some(it.promises_made.to_string())),
            ("Promises broken", |it| Some(it.promises_broken.to_string())),
            ("Preemptions", |it| Some(it.preemptions?.to_string())),
            ("Unfinished jobs", |it| Some(it.unfinished_jobs?.to_string())),
            ("Suspected as slow", |it| it.suspected_nodes.clone()),
            ("Jobs on slow nodes", |it| Some(it.jobs_on_slow_nodes?.to_string())),
            ("Median forecast error", |it| {
                Some(duration(it.median_forecast_error_seconds? as f64))
            }),
            ("  from walltimes alone", |it| {
                Some(duration(it.median_walltime_forecast_error_seconds? as f64))
            }),
        ];
        let rows =
            rows.into_iter().filter(|(_, cell)| self.figures.iter().any(|it| cell(it).is_some()));
        let row = |(name, cell): (&str, Cell)| {
            let cells = self.figures.iter().map(|it| cell(it).unwrap_or_default());
            [name.to_owned()].into_iter().chain(cells).collect()
        };
        let scatter = self.figures[0].topology.iter().enumerate().map(|(level, it)| {
            let cells = self
                .figures
                .iter()
                .map(|it| format!("{:.3}", it.topology[level].mean_extra_domains));
            [format!("Extra domains a job: {}", it.level)].into_iter().chain(cells).collect()
        });
        let (queues, accounts) =
            (self.parts("Queue", |it| &it.queues), self.parts("Account", |it| &it.accounts));
        rows.map(row).chain(scatter).chain(queues).chain(accounts).collect()
    }

    fn parts(&self, kind: &str, of: fn(&Figures) -> &BTreeMap<String, Part>) -> Vec<Vec<String>> {
        let row = |title: String, name: &String, cell: fn(&Part) -> String| {
            [title].into_iter().chain(self.figures.iter().map(|it| cell(&of(it)[name]))).collect()
        };
        let rows = of(&self.figures[0]).keys().flat_map(|name| {
            [
                row(format!("{kind} {name}: core-hours"), name, |it| {
                    format!("{:.0}", it.core_hours)
                }),
                row("  mean wait".into(), name, |it| duration(it.mean_wait_seconds)),
            ]
        });
        rows.collect()
    }
}

/// To the second within an hour, and to the minute beyond.
fn duration(seconds: f64) -> String {
    let unit = if seconds < 3600.0 { 1.0 } else { 60.0 };
    Delay::from_seconds(((seconds / unit).round() * unit) as u32).to_string()
}
