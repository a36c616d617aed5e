//! Nodes, as far as the user may know them.

use std::collections::BTreeMap;

use berth_crds::{HostList, NodeClass, hostlist::natural_order, quantity};
use itertools::Itertools;
use k8s_openapi::{api::core::v1::Node, apimachinery::pkg::api::resource::Quantity};
use kube::{
    ResourceExt,
    core::{Selector, SelectorExt},
};
use serde::Serialize;

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Host {
    pub name: String,
    /// The smallest first.
    pub classes: Vec<String>,
    /// Its domain at the narrowest level of the topology.
    pub rack: Option<String>,
    /// Why it takes no new work.
    pub trouble: Option<&'static str>,
    pub is_suspect: bool,
    pub cores: f64,
    /// Empty if the user may not read Nodes.
    pub allocatable: BTreeMap<String, String>,
}

/// In the order of their names. With no `nodes`, it goes by what the classes say of them.
pub fn hosts(nodes: Option<Vec<&Node>>, classes: Vec<&NodeClass>) -> Vec<Host> {
    let classes = classes
        .into_iter()
        .sorted_by_key(|it| (it.status.as_ref().map(|it| it.nodes), it.name_any()))
        .collect_vec();
    let mut hosts =
        nodes.map_or_else(|| from_classes(&classes), |nodes| from_nodes(&nodes, &classes));
    for list in classes.iter().filter_map(|class| class.status.as_ref()?.suspect_nodes.as_ref()) {
        for name in names(list) {
            hosts.get_mut(&name).into_iter().for_each(|host| host.is_suspect = true);
        }
    }
    hosts
        .into_values()
        .sorted_by(|a, b| natural_order(&a.name).cmp(&natural_order(&b.name)))
        .collect()
}

fn from_nodes(nodes: &[&Node], classes: &[&NodeClass]) -> BTreeMap<String, Host> {
    let selector = |class: &NodeClass| {
        Selector::try_from(class.spec.node_selector.clone().unwrap_or_default()).ok()
    };
    let selectors =
        classes.iter().filter_map(|&class| Some((class, selector(class)?))).collect_vec();
    let host = |node: &Node| {
        let own = selectors
            .iter()
            .filter(|(_, selector)| selector.matches(node.labels()))
            .map(|&(class, _)| class)
            .collect_vec();
        let offers = node.status.iter().flat_map(|it| &it.allocatable).flatten();
        let allocatable = offers.map(|(name, amount)| (name.clone(), amount.0.clone())).collect();
        Host {
            name: node.name_any(),
            classes: own.iter().map(|class| class.name_any()).collect(),
            rack: own
                .iter()
                .find_map(|class| node.labels().get(&class.spec.topology.last()?.label).cloned()),
            trouble: trouble(node),
            is_suspect: false,
            cores: amount(&allocatable, "cpu"),
            allocatable,
        }
    };
    nodes.iter().map(|node| (node.name_any(), host(node))).collect()
}

fn from_classes(classes: &[&NodeClass]) -> BTreeMap<String, Host> {
    let mut hosts = BTreeMap::new();
    for (class, status) in classes.iter().filter_map(|class| Some((class, class.status.as_ref()?)))
    {
        let cores = amount(&status.capacity, "cpu") / f64::from(status.nodes.max(1));
        for name in names(&status.node_names) {
            let host = hosts.entry(name.clone()).or_insert(Host { name, cores, ..Host::default() });
            host.classes.push(class.name_any());
        }
    }
    hosts
}

fn trouble(node: &Node) -> Option<&'static str> {
    let mut conditions =
        node.status.iter().flat_map(|it| &it.conditions).flatten().filter(|it| it.status == "True");
    if !conditions.clone().any(|it| it.type_ == "Ready") {
        return Some("NotReady");
    }
    let is_cordoned = node.spec.as_ref().is_some_and(|it| it.unschedulable == Some(true));
    is_cordoned
        .then_some("Cordoned")
        .or(conditions.any(|it| it.type_.ends_with("Pressure")).then_some("UnderPressure"))
}

/// The names in a status's host list, or the first of them if it has been cut short.
pub fn names(list: &str) -> Vec<String> {
    let whole = list
        .strip_suffix("...")
        .map_or(list, |start| start.rsplit_once(',').map_or("", |(start, _)| start));
    let end = if whole.rfind('[') > whole.rfind(']') { "]" } else { "" };
    format!("{whole}{end}").parse::<HostList>().map(|it| it.names().collect()).unwrap_or_default()
}

/// In cores, bytes or devices.
pub fn amount(list: &BTreeMap<String, String>, resource: &str) -> f64 {
    let amount =
        list.get(resource).and_then(|it| quantity::amount(resource, &Quantity(it.clone())));
    amount.unwrap_or(0) as f64 / if resource == "cpu" { 1000.0 } else { 1.0 }
}

pub fn gibibytes(list: &BTreeMap<String, String>) -> String {
    format!("{:.0}Gi", amount(list, "memory") / f64::from(1 << 30))
}

/// As in `nvidia.com/gpu=4`.
pub fn devices(list: &BTreeMap<String, String>) -> String {
    let devices = list.iter().filter(|(name, amount)| name.contains('/') && *amount != "0");
    devices.map(|(name, amount)| format!("{name}={amount}")).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_that_is_cut_short_gives_only_whole_names() {
        assert_eq!(names("a1,n[1-2,5,1..."), ["a1", "n1", "n2", "n5"]);
        assert_eq!(names("n[1-2],log..."), ["n1", "n2"]);
        assert_eq!(names(""), [""; 0]);
    }

    #[test]
    fn fuzz_a_list_that_is_cut_short_names_no_other_node() {
        let samples = &["r[1-40]n[1,3-5,10],login"];
        berth_fuzz::Fuzz { cases: 500, samples, tokens: "[ ] , - n" }.text(|text| {
            let Ok(list) = text.parse::<HostList>() else { return false };
            let all = list.names().take(500).filter(|it| !it.ends_with('.')).collect_vec();
            let abridged = berth_crds::hostlist::abridge(all.iter().map(String::as_str));
            assert!(names(&abridged).iter().all(|name| all.contains(name)), "{abridged}");
            true
        });
    }
}
