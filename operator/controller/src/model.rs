//! Kubernetes objects, reduced to what Berth decides by. Nothing here does I/O.

pub mod end;
pub mod job;
pub mod lap;
pub mod member;
pub mod node;
pub mod pod;
pub mod policy;
pub mod profile;
pub mod reservation;
pub mod resource;
pub mod rules;
pub mod run;
pub mod usage;

use std::fmt;

use kube::api::ObjectMeta;

/// Names an object of a known kind. `id` is its name, but for a job its UID, so that a job
/// created again under the same name shares nothing with the first.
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
    type Object: kube::Resource<DynamicType = ()>
        + serde::de::DeserializeOwned
        + Clone
        + fmt::Debug
        + Send
        + 'static;

    /// `None` treats the object as absent.
    fn of(object: Self::Object) -> Option<Self>;

    fn key(meta: &ObjectMeta) -> Key {
        Key::by_name(meta)
    }

    /// Takes over from the previous view whatever the object no longer shows.
    fn inherit(&mut self, _previous: &Self) {}
}

#[cfg(test)]
pub fn from_json<T: serde::de::DeserializeOwned>(value: serde_json::Value) -> T {
    serde_json::from_value(value).unwrap()
}
