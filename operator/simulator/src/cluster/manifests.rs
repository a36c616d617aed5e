//! Nodes and Berth's own objects, as `kubectl get -o yaml` prints them.

use std::collections::{HashMap, HashSet};

use berth_controller::Manifests;
use berth_crds::{hpc_job::Placement, quantity};
use k8s_openapi::{api::core::v1 as core, apimachinery::pkg::api::resource::Quantity};
use serde_json::{Value, json};

use super::{ClusterError, Model};
use crate::yaml::{self, read_strictly};

/// Any other is a field of one of these that has lost its indentation, or is misspelt.
const PARTS: [&str; 5] = ["apiVersion", "kind", "metadata", "spec", "status"];

/// Takes any mix of single objects and Lists.
pub fn parse(text: &str) -> Result<(Manifests, Vec<Model>), ClusterError> {
    let documents = yaml::documents(text).map_err(ClusterError::Syntax)?;
    let objects = documents.into_iter().flat_map(|mut document| match document.get_mut("items") {
        Some(Value::Array(items)) => std::mem::take(items),
        _ => vec![document],
    });

    let (mut manifests, mut models) = (Manifests::default(), Vec::new());
    let (mut seen, mut counts) = (HashSet::new(), HashMap::new());
    for (number, value) in (1..).zip(objects.filter(|it| !it.is_null())) {
        let kind = value["kind"].as_str().unwrap_or("object").to_owned();
        let name = value["metadata"]["name"].as_str();
        let object =
            name.map_or_else(|| format!("{kind} number {number}"), |name| format!("{kind} {name}"));
        let most = most_of(&kind);
        if *counts.entry(kind.clone()).and_modify(|it| *it += 1).or_insert(1) > most {
            return Err(ClusterError::TooMany(most, kind));
        }
        let mut parts = value.as_object().into_iter().flat_map(|it| it.keys());
        let stray = parts.find(|part| !PARTS.contains(&part.as_str()));
        let stray =
            stray.map(|it| format!("{it:?} cannot stand beside metadata: see its indentation"));
        let fault = out_of_range(&value["spec"]);
        let problem = match name {
            None => Some("it has no metadata.name"),
            Some(_) => (!seen.insert(object.clone())).then_some("it is listed twice"),
        };
        let read = match kind.as_str() {
            "Node" => read_node(value).map(|it| manifests.nodes.push(it)),
            "NodeClass" => read_strictly(value, "spec.").map(|it| manifests.classes.push(it)),
            "Queue" => read_strictly(value, "spec.").map(|it| manifests.queues.push(it)),
            "Account" => read_strictly(value, "spec.").map(|it| manifests.accounts.push(it)),
            "License" => read_strictly(value, "spec.").map(|it| manifests.licenses.push(it)),
            "Namespace" => read_strictly(value, "spec.").map(|it| manifests.namespaces.push(it)),
            "HpcJob" => Model::read(value).map(|it| models.push(it)),
            _ => return Err(ClusterError::Kind(object)),
        };
        if let Some(error) = stray.or(problem.map(String::from)).or(read.err()).or(fault) {
            return Err(ClusterError::Object { object, error });
        }
    }
    Ok((manifests, models))
}

fn most_of(kind: &str) -> usize {
    match kind {
        "Node" | "Namespace" => 100_000,
        // Each is compared with the others of its kind.
        "NodeClass" | "Queue" => 1000,
        _ => 5000,
    }
}

/// What the API server would refuse, and a replay would silently misread.
fn out_of_range(spec: &Value) -> Option<String> {
    let entries = |path| spec.pointer(path).and_then(Value::as_object).into_iter().flatten();
    let limits = ["/perJob/min", "/perJob/max", "/perUser/max", "/quota", "/caps/max"]
        .into_iter()
        .flat_map(entries);
    let mut names = limits.chain(entries("/charge/weights")).map(|(name, _)| name);
    let mut prices = entries("/charge/weights").map(|(_, it)| it).chain([&spec["chargeRate"]]);
    let is_negative = prices.any(|it| it.as_f64().is_some_and(|it| it < 0.0));
    (names
        .find(|name| !quantity::is_resource(name))
        .map(|name| format!("{name} is not a resource, such as cpu, memory or nvidia.com/gpu")))
    .or(is_negative.then(|| "a charge cannot be negative".into()))
}

/// The `placement` of an HpcJob, in YAML.
pub fn read_placement(text: &str) -> Result<Placement, String> {
    check_placement(yaml::read_object(text)?)
}

pub(super) fn check_placement(placement: Placement) -> Result<Placement, String> {
    match placement {
        Placement { reservation: Some(_), .. } => Err("a replay has no Reservations".into()),
        Placement { max_nodes: Some(0), .. } => Err("maxNodes must be at least 1".into()),
        placement => Ok(placement),
    }
}

/// Fills in what a cluster would, so that a Node can also be written by hand.
fn read_node(mut value: Value) -> Result<core::Node, String> {
    let status = value
        .get_mut("status")
        .and_then(Value::as_object_mut)
        .ok_or("it has no status.allocatable")?;
    let capacity = status.remove("capacity").unwrap_or_default();
    status.entry("conditions").or_insert(json!([{"type": "Ready", "status": "True"}]));
    let amounts = status.entry("allocatable").or_insert(capacity);
    for (name, amount) in amounts.as_object_mut().ok_or("it has no status.allocatable")? {
        let text = amount.as_str().map_or_else(|| amount.to_string(), String::from);
        quantity::amount(name, &Quantity(text.clone()))
            .ok_or_else(|| format!("{text:?} is not an amount of {name}, such as 64 or 256Gi"))?;
        *amount = text.into();
    }
    yaml::read(value)
}
