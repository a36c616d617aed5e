//! Kubernetes objects, reduced to what Berth decides by. Nothing here does I/O.

pub mod account;
pub mod array;
pub mod batch_job;
pub mod device;
pub mod end;
pub mod guest;
pub mod identity;
pub mod job;
pub mod lap;
pub mod license;
pub mod member;
mod meta;
pub mod neighbours;
pub mod node;
pub mod order;
pub mod party;
pub mod pod;
pub mod policy;
pub mod profile;
pub mod queue;
pub mod reservation;
pub mod resource;
pub mod rules;
pub mod run;
pub mod ticket;
pub mod usage;

use std::fmt;

use kube::{
    Resource,
    api::ObjectMeta,
    core::{DeserializeGuard, error_boundary::InvalidObject},
};
use tracing::warn;

/// Names an object of a known kind. `id` is its name, but for a job its UID, so that a job
/// created again under the same name shares nothing with the first. An index of an array has its
/// number after that.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub namespace: String,
    pub id: String,
}

impl Key {
    pub fn new(namespace: &str, id: &str) -> Self {
        Self { namespace: namespace.into(), id: id.into() }
    }

    pub fn by_name(meta: &ObjectMeta) -> Self {
        Self::new(meta.namespace.as_deref().unwrap_or(""), meta.name.as_deref().unwrap_or(""))
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.id)
    }
}

/// What Berth keeps of one kind of object.
pub trait View: Sized + Send + Sync + 'static {
    type Object: Resource<DynamicType = ()>
        + serde::de::DeserializeOwned
        + Clone
        + fmt::Debug
        + Send
        + 'static;

    /// A cluster that does not serve the kind counts as having none.
    const IS_OPTIONAL: bool = false;

    /// `None` treats the object as absent.
    fn of(object: Self::Object) -> Option<Self>;

    fn key(meta: &ObjectMeta) -> Key {
        Key::by_name(meta)
    }

    /// Takes over from the previous view whatever the object no longer shows.
    fn inherit(&mut self, _previous: &Self) {}
}

/// An object of a cluster-scoped kind whose status Berth writes.
#[derive(Debug)]
pub struct Version {
    pub name: String,
    uid: Option<String>,
    pub resource_version: String,
    pub generation: Option<i64>,
}

impl Version {
    fn of(meta: ObjectMeta) -> Option<Self> {
        let ObjectMeta { name, uid, resource_version, generation, .. } = meta;
        Some(Self {
            name: name?,
            uid,
            resource_version: resource_version.unwrap_or_default(),
            generation,
        })
    }

    /// Changes with the spec, and not with the status.
    pub fn edition(&self) -> (Option<&str>, Option<i64>) {
        (self.uid.as_deref(), self.generation)
    }
}

fn readable<K: Resource<DynamicType = ()>>(object: DeserializeGuard<K>) -> Option<K> {
    let report = |invalid: &InvalidObject| {
        let Key { id: name, .. } = Key::by_name(&invalid.metadata);
        warn!(kind = %K::kind(&()), name, error = invalid.error, "ignoring an unreadable object");
    };
    object.0.inspect_err(report).ok()
}

#[cfg(test)]
pub fn from_json<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}
