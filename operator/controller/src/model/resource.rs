//! Resource names as the planner's ids.

use std::{
    collections::BTreeMap,
    sync::{LazyLock, Mutex, MutexGuard, PoisonError},
};

use berth_crds::quantity::{self, ResourceList};
use berth_scheduler::{ResourceId, Resources};
use indexmap::IndexSet;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

pub const PODS: &str = "pods";

/// A host port is a resource of which every node has one.
pub const PORT_PREFIX: &str = "host port ";

const PLACES_PREFIX: &str = "places of gang ";

/// One table for the process, so that ids mean the same in every task. Berth's own names have a
/// space, and those of Kubernetes have none.
fn names() -> MutexGuard<'static, IndexSet<String>> {
    static NAMES: LazyLock<Mutex<IndexSet<String>>> = LazyLock::new(Mutex::default);
    NAMES.lock().unwrap_or_else(PoisonError::into_inner)
}

pub fn id(name: &str) -> ResourceId {
    let mut names = names();
    let index = names.get_index_of(name).unwrap_or_else(|| names.insert_full(name.into()).0);
    ResourceId(index as u32)
}

pub fn is_known(name: &str) -> bool {
    names().contains(name)
}

pub fn cpu() -> ResourceId {
    static CPU: LazyLock<ResourceId> = LazyLock::new(|| id("cpu"));
    *CPU
}

pub fn memory() -> ResourceId {
    static MEMORY: LazyLock<ResourceId> = LazyLock::new(|| id("memory"));
    *MEMORY
}

/// Each running job takes one.
pub fn jobs() -> ResourceId {
    static JOBS: LazyLock<ResourceId> = LazyLock::new(|| id("running jobs"));
    *JOBS
}

/// What budgets count.
pub fn core_seconds() -> ResourceId {
    static CORE_SECONDS: LazyLock<ResourceId> = LazyLock::new(|| id("core seconds"));
    *CORE_SECONDS
}

pub fn license(name: &str) -> ResourceId {
    id(&format!("of License {name}"))
}

/// What holds the nth gang of a pass to the nodes that it was dealt.
pub fn places(nth: usize) -> ResourceId {
    id(&format!("{PLACES_PREFIX}{nth}"))
}

pub fn is_places(id: ResourceId) -> bool {
    names()[id.0 as usize].starts_with(PLACES_PREFIX)
}

pub fn name(id: ResourceId) -> String {
    names()[id.0 as usize].clone()
}

pub fn is_port(id: ResourceId) -> bool {
    names()[id.0 as usize].starts_with(PORT_PREFIX)
}

/// The amounts of a list that the API server has validated, by name.
pub fn named_amounts(list: Option<&ResourceList>) -> impl Iterator<Item = (&str, u64)> {
    let entries = list.into_iter().flatten();
    entries.map(|(name, text)| (name.as_str(), quantity::amount(name, text).unwrap_or(0)))
}

pub fn amounts(list: Option<&ResourceList>) -> Resources {
    named_amounts(list).map(|(name, amount)| (id(name), amount)).collect()
}

/// Amounts as a container asks for them.
pub fn list(amounts: impl Iterator<Item = (ResourceId, u64)>) -> ResourceList {
    let asked =
        by_name(amounts).into_iter().filter(|(name, _)| name != PODS && !name.contains(' '));
    asked.map(|(name, text)| (name, Quantity(text))).collect()
}

/// Amounts as a status gives them.
pub fn by_name(amounts: impl Iterator<Item = (ResourceId, u64)>) -> BTreeMap<String, String> {
    let entry = |(id, amount)| {
        let name = name(id);
        let text = quantity::quantity(&name, amount).0;
        (name, text)
    };
    amounts.map(entry).collect()
}

/// An amount with its resource, such as `4Gi memory`.
pub fn describe(id: ResourceId, amount: u64) -> String {
    let name = name(id);
    format!("{} {name}", quantity::quantity(&name, amount).0)
}

/// What a pod takes of a node's seats. An exclusive job takes them all, and any other pod one.
pub fn seats(exclusive: bool) -> (ResourceId, u64) {
    static SEATS: LazyLock<ResourceId> = LazyLock::new(|| id("seats on a node"));
    (*SEATS, if exclusive { u32::MAX.into() } else { 1 })
}
