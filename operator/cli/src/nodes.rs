//! `berth nodes`.

use std::collections::{HashMap, HashSet};

use anyhow::{Context, Result, ensure};
use berth_crds::{HostList, NodeClass, Reservation, labels, reservation::ReservationPhase};
use clap::{Args, Subcommand};
use itertools::Itertools;
use jiff::Timestamp;
use k8s_openapi::api::core::v1::Node;
use kube::{
    ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde::Serialize;
use serde_json::json;

use crate::{
    cluster::{Cluster, permitted},
    fleet::{self, Host, amount, devices, gibibytes},
    print::{self, Format, Output, Table, cell},
};

#[derive(Args)]
#[command(
    after_help = "A user who may not read Nodes gets the classes. USED counts the cores of HpcJobs.

Examples:
  berth nodes
  berth nodes --classes -o wide
  berth nodes clear n[3-4]"
)]
pub struct Options {
    #[command(subcommand)]
    action: Option<Action>,

    /// A line for each NodeClass instead
    #[arg(long)]
    classes: bool,

    #[command(flatten)]
    output: Output,
}

#[derive(Subcommand)]
enum Action {
    /// Forget that nodes were slow, as after a repair
    Clear {
        /// Such as n3 or n[3-4]
        #[arg(required = true, value_name = "HOSTS")]
        nodes: Vec<HostList>,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Line {
    #[serde(flatten)]
    host: Host,
    used_cores: f64,
    jobs: u32,
    reservation: Option<String>,
    evidence: Option<String>,
}

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let format = self.output.format;
        if let Some(Action::Clear { nodes }) = self.action {
            ensure!(
                !self.classes && format == Format::Table,
                "clear takes neither --classes nor --output"
            );
            return clear(cluster, &nodes).await;
        }
        let classes = cluster.list::<NodeClass>().await?;
        if !self.classes {
            match permitted(
                cluster.everywhere::<Node>().list(&ListParams::default().match_any()).await,
            )? {
                Some(nodes) => return print_nodes(cluster, &nodes.items, &classes, format).await,
                None => print::note("you may not read Nodes, so these are their classes"),
            }
        }
        if classes.is_empty() {
            print::note(
                "no NodeClass is defined. An administrator can add one for all nodes, with an empty spec",
            );
        }
        print_classes(&classes, format)
    }
}

async fn clear(cluster: &Cluster, nodes: &[HostList]) -> Result<()> {
    let patch =
        Patch::Merge(json!({"metadata": {"annotations": {labels::CLEARED: Timestamp::now()}}}));
    for name in nodes.iter().flat_map(HostList::names) {
        let patched = cluster
            .everywhere::<Node>()
            .patch_metadata(&name, &PatchParams::default(), &patch)
            .await;
        patched.with_context(|| format!("cannot clear {name}"))?;
        print::line(format!("{name} cleared"))?;
    }
    Ok(())
}

async fn print_nodes(
    cluster: &Cluster,
    nodes: &[Node],
    classes: &[NodeClass],
    format: Format,
) -> Result<()> {
    let jobs = cluster.jobs(cluster.widest_scope_aloud().await?);
    let in_phase = async |phase: &str| {
        jobs.list(&ListParams::default().match_any().fields(&format!("status.phase={phase}"))).await
    };
    let (starting, running, reservations) =
        tokio::try_join!(in_phase("Starting"), in_phase("Running"), cluster.list::<Reservation>())?;

    let mut load = HashMap::<String, (f64, u32)>::new();
    for job in starting.iter().chain(&running).unique_by(|job| job.uid()) {
        for share in
            job.gangs().filter(|gang| gang.phase.is_active()).flat_map(|gang| gang.allocation)
        {
            let (cores, jobs) = load.entry(share.node).or_default();
            *cores +=
                if job.spec.placement().exclusive { f64::INFINITY } else { job.cores(share.tasks) };
            *jobs += 1;
        }
    }
    let active = reservations.iter().filter_map(|it| {
        let status =
            it.status.as_ref().filter(|status| status.phase == ReservationPhase::Active)?;
        Some((it.name_any(), HashSet::<String>::from_iter(fleet::names(&status.nodes))))
    });
    let active = active.collect_vec();
    let suspects =
        classes.iter().flat_map(|class| &class.status).flat_map(|status| &status.suspects);
    let evidence: HashMap<_, _> = suspects.map(|it| (&it.node, &it.message)).collect();

    let line = |host: Host| {
        let (cores, jobs) = load.get(&host.name).copied().unwrap_or_default();
        Line {
            used_cores: (cores.min(host.cores) * 1000.0).round() / 1000.0,
            jobs,
            reservation: active
                .iter()
                .find(|(_, nodes)| nodes.contains(&host.name))
                .map(|(name, _)| name.clone()),
            evidence: evidence.get(&host.name).map(|it| it.to_string()),
            host,
        }
    };
    let lines = fleet::hosts(Some(nodes.iter().collect()), classes.iter().collect())
        .into_iter()
        .map(line)
        .collect_vec();
    let headings =
        ["NAME STATE CLASSES CORES USED JOBS MEMORY DEVICES", "RACK RESERVATION EVIDENCE"];
    format.print(&lines, headings, |Line { host, used_cores, jobs, reservation, evidence }| {
        let work = host.trouble.unwrap_or(if *jobs == 0 { "Idle" } else { "Busy" });
        let states = [
            Some(work),
            reservation.as_ref().and(Some("Reserved")),
            host.is_suspect.then_some("Suspect"),
        ];
        vec![
            host.name.clone(),
            states.into_iter().flatten().join(","),
            host.classes.join(","),
            host.cores.to_string(),
            used_cores.to_string(),
            jobs.to_string(),
            gibibytes(&host.allocatable),
            devices(&host.allocatable),
            cell(host.rack.as_ref()),
            cell(reservation.as_ref()),
            cell(evidence.as_ref()),
        ]
    })
}

fn print_classes(classes: &[NodeClass], format: Format) -> Result<()> {
    if let Some(document) = format.document() {
        return document.print_list(classes.iter().map(|it| json!(it)));
    }
    let row = |class: &NodeClass| {
        let status = class.status.clone().unwrap_or_default();
        vec![
            class.name_any(),
            status.nodes.to_string(),
            status.ready_nodes.to_string(),
            amount(&status.capacity, "cpu").to_string(),
            amount(&status.used, "cpu").to_string(),
            gibibytes(&status.capacity),
            devices(&status.capacity),
            class.spec.features.join(","),
            cell(status.suspect_nodes),
            status.node_names,
        ]
    };
    let headings = ["CLASS NODES READY CORES USED MEMORY DEVICES FEATURES SUSPECTS", "NAMES"];
    Table::new(format, headings).print(classes.iter().map(row).collect())
}
