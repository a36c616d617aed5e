//! `berth queues`.

use anyhow::Result;
use berth_crds::{Queue, quantity::ResourceList};
use clap::Args;
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::json;

use crate::{
    cluster::Cluster,
    fleet::amount,
    print::{Clock, Output, Table, cell, span},
};

#[derive(Args)]
#[command(after_help = "Examples:
  berth queues
  berth queues -o wide")]
pub struct Options {
    #[command(flatten)]
    output: Output,
}

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let (queues, clock) = (cluster.list::<Queue>().await?, Clock::now());
        if let Some(document) = self.output.format.document() {
            return document.print_list(queues.iter().map(|it| json!(it)));
        }
        let headings = [
            "NAME STATE WAITING RUNNING CORES LONGEST-WAIT MAX-WALLTIME CLASSES ROUTES-TO",
            "PRIORITY MAX-PER-JOB QUOTA IMAGE PROBLEMS",
        ];
        Table::new(self.output.format, headings)
            .print(queues.into_iter().map(|it| row(it, &clock)).collect())
    }
}

fn row(queue: Queue, clock: &Clock) -> Vec<String> {
    let (name, spec, status) = (queue.name_any(), queue.spec, queue.status.unwrap_or_default());
    let per_job = spec.per_job.unwrap_or_default();
    let list = |list: &ResourceList| {
        list.iter().map(|(name, amount)| format!("{name}={}", amount.0)).join(",")
    };
    vec![
        name,
        status.state,
        status.waiting_jobs.to_string(),
        status.running_jobs.to_string(),
        amount(&status.used, "cpu").to_string(),
        cell(status.waiting_since.map(|since| span(-clock.until(since.0)))),
        cell(per_job.max_walltime),
        spec.node_classes.join(","),
        spec.route_to.join(","),
        spec.priority.to_string(),
        list(&per_job.max),
        list(&spec.quota),
        cell(spec.defaults.and_then(|it| it.image)),
        status.problems.join(" "),
    ]
}
