//! Whether the site's queues, classes, accounts and reservations mean anything.

use anyhow::Result;
use berth_controller::count;
use berth_crds::{Account, NodeClass, Queue, Reservation, ReservationStatus, queue};
use k8s_openapi::api::core::v1::Namespace;
use kube::{
    Resource, ResourceExt,
    core::{ObjectMeta, Selector, SelectorExt},
};
use serde::Deserialize;

use super::{
    Findings,
    Verdict::{self, Problem, Warning},
};
use crate::cluster::{Cluster, permitted};

/// One whose spec is invalid must be reported too.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = Reservation)]
struct RawReservation {
    metadata: ObjectMeta,
    status: Option<ReservationStatus>,
}

const UNSEEN: &str = "the operator has not seen it";

pub async fn check(cluster: &Cluster, findings: &mut Findings) -> Result<()> {
    let (queues, classes, reservations, accounts, namespaces) = tokio::try_join!(
        cluster.list::<Queue>(),
        cluster.list::<NodeClass>(),
        cluster.list::<RawReservation>(),
        async { permitted(cluster.list::<Account>().await) },
        async { permitted(cluster.list::<Namespace>().await) },
    )?;
    if queues.is_empty() {
        findings.add(Problem, "queues", "there is none, so no job can run");
    } else if queues.iter().all(|it| it.name_any() != queue::DEFAULT) {
        findings.add(Warning, "queues", "none is called default, so every job must name one");
    }
    for queue in &queues {
        let faults = of_queue(queue, &classes, namespaces.as_deref());
        findings.judge(&format!("queue/{}", queue.name_any()), faults, "takes jobs");
    }
    for class in &classes {
        let nodes = count(class.status.as_ref().map_or(0, |it| it.nodes as usize), "node");
        findings.judge(&format!("nodeclass/{}", class.name_any()), of_class(class), nodes);
    }
    for reservation in &reservations {
        for conflict in reservation.status.iter().flat_map(|it| &it.conflicts) {
            findings.add(
                Warning,
                format!("reservation/{}", reservation.name_any()),
                &conflict.message,
            );
        }
    }
    for account in accounts.iter().flatten() {
        if let Some(problem) = account.status.as_ref().and_then(|it| it.problem.as_ref()) {
            findings.add(Problem, format!("account/{}", account.name_any()), problem);
        }
    }
    Ok(())
}

fn of_queue(
    queue: &Queue,
    classes: &[NodeClass],
    namespaces: Option<&[Namespace]>,
) -> Vec<(Verdict, String)> {
    let (spec, Some(status)) = (&queue.spec, &queue.status) else {
        return vec![(Problem, UNSEEN.into())];
    };
    let has_nodes = |class: &NodeClass| class.status.as_ref().is_none_or(|it| it.nodes > 0);
    let is_bare = !spec.node_classes.is_empty()
        && !classes.iter().any(|it| spec.node_classes.contains(&it.name_any()) && has_nodes(it));
    let selector = spec.namespace_selector.clone().and_then(|it| Selector::try_from(it).ok());
    let admits_nobody = selector
        .zip(namespaces)
        .is_some_and(|(selector, all)| !all.iter().any(|it| selector.matches(it.labels())));
    let faults = [
        Problem.when(is_bare, "its nodeClasses match no node"),
        Problem.when(admits_nobody, "its namespaceSelector matches no namespace"),
        Warning.when(spec.accepting == Some(false), "it accepts no jobs"),
        Warning.when(spec.starting == Some(false), "it starts no jobs"),
    ];
    status
        .problems
        .iter()
        .map(|it| (Problem, it.clone()))
        .chain(faults.into_iter().flatten())
        .collect()
}

fn of_class(class: &NodeClass) -> Vec<(Verdict, String)> {
    let Some(status) = &class.status else { return vec![(Problem, UNSEEN.into())] };
    let down = status.nodes.saturating_sub(status.ready_nodes);
    let faults = [
        Problem.when(status.nodes == 0, "its nodeSelector matches no node"),
        Warning.when(
            down > 0,
            format!("no work can start on {down} of its {}", count(status.nodes as usize, "node")),
        ),
        status
            .unlabelled_nodes
            .as_ref()
            .map(|nodes| (Warning, format!("a label of its topology is missing on {nodes}"))),
        status
            .suspect_nodes
            .as_ref()
            .map(|nodes| (Warning, format!("suspected of being slow: {nodes}"))),
    ];
    faults.into_iter().flatten().collect()
}
