//! All about one job.

use itertools::Itertools;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::ResourceExt;
use maud::{Markup, html};

use crate::{job::Job, print::Clock};

pub fn of(job: Option<&Job>) -> Markup {
    let Some(job) = job else { return html! { #details { p { "This job has been deleted." } } } };
    let (spec, status, clock) = (&job.spec, &job.status, Clock::now());
    let time = |time: Option<&Time>| time.map(|it| clock.tell(it.0));
    let amounts = |list: &berth_crds::quantity::ResourceList| {
        Some(list.iter().map(|(name, it)| format!("{} {name}", it.0)).join(", "))
    };
    let facts = [
        ("Namespace", job.namespace()),
        ("User", spec.user.clone()),
        ("Queue", status.queue.clone().or(Some(spec.queue.clone()))),
        ("Account", status.charge.as_ref().map(|it| it.account.clone()).or(spec.account.clone())),
        ("Tasks", Some(spec.tasks.to_string())),
        ("Each task", amounts(&spec.resources)),
        ("Each node", amounts(&spec.resources_per_node)),
        ("Walltime", status.walltime.or(spec.walltime).map(|it| it.to_string())),
        (
            "Array",
            status.array.as_ref().map(|it| {
                format!(
                    "{} waiting, {} running, {} succeeded, {} failed",
                    it.waiting, it.running, it.succeeded, it.failed
                )
            }),
        ),
        ("Submitted", time(job.metadata.creation_timestamp.as_ref())),
        ("Expected start", status.estimated_start.as_ref().map(|it| clock.foretell(it.0))),
        (
            "Promised",
            status
                .reservation
                .as_ref()
                .map(|it| format!("{} on {}", clock.tell(it.start_by.0), it.nodes)),
        ),
        ("Started", time(status.started_at.as_ref())),
        ("Walltime ends", time(status.deadline.as_ref().filter(|_| status.phase.is_active()))),
        ("Finished", time(status.finished_at.as_ref())),
        ("Exit code", status.exit_code.map(|it| it.to_string())),
        ("Nodes", status.nodes.clone()),
        ("Why there", status.placement.as_ref().map(|it| it.message.clone())),
        ("Image", spec.image.clone()),
    ];
    let program = spec.script.clone().unwrap_or_else(|| spec.command.join(" "));
    html! { #details {
        h2 { (job.name_any()) }
        p { (job.state()) }
        dl {
            @for (label, value) in facts {
                @if let Some(value) = value.filter(|it| !it.is_empty()) { dt { (label) } dd { (value) } }
            }
        }
        @if !program.is_empty() { pre { (program) } }
    } }
}
