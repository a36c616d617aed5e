//! Watch events, as the API server sent them.

use std::collections::HashSet;

use jiff::Timestamp;
use serde::{Deserialize, de::DeserializeOwned};

use crate::objects::{Account, Job, License, Metadata, Node, Plain, Pod, Queue};

#[derive(Clone, Copy, Debug)]
pub enum Kind {
    Job,
    Pod,
    Node,
    Secret,
    Namespace,
    Queue,
    Account,
    License,
}

impl Kind {
    /// Each with the path at which to watch it.
    pub const ALL: [(Self, &str); 8] = [
        (Self::Job, "/apis/berth.dev/v1alpha1/hpcjobs"),
        (Self::Pod, "/api/v1/pods"),
        (Self::Node, "/api/v1/nodes"),
        (Self::Secret, "/api/v1/secrets"),
        (Self::Namespace, "/api/v1/namespaces"),
        (Self::Queue, "/apis/berth.dev/v1alpha1/queues"),
        (Self::Account, "/apis/berth.dev/v1alpha1/accounts"),
        (Self::License, "/apis/berth.dev/v1alpha1/licenses"),
    ];
}

pub enum Object {
    Job(Box<Job>),
    Pod(Box<Pod>),
    Node(Box<Node>),
    Secret(Box<Plain>),
    Namespace(Box<Plain>),
    Queue(Box<Queue>),
    Account(Box<Account>),
    License(Box<License>),
}

impl Object {
    fn metadata(&self) -> &Metadata {
        match self {
            Self::Job(it) => &it.metadata,
            Self::Pod(it) => &it.metadata,
            Self::Node(it) => &it.metadata,
            Self::Secret(it) | Self::Namespace(it) => &it.metadata,
            Self::Queue(it) => &it.metadata,
            Self::Account(it) => &it.metadata,
            Self::License(it) => &it.metadata,
        }
    }
}

pub struct Record {
    /// etcd's, and so comparable between kinds.
    revision: u64,
    pub at: Timestamp,
    pub is_new: bool,
    pub is_deleted: bool,
    pub object: Object,
}

/// A job that has just been placed.
#[derive(Clone, Debug, Default)]
pub struct Start {
    pub namespace: String,
    pub job: String,
}

#[derive(Default)]
pub struct History {
    records: Vec<Record>,
    /// The UIDs of the jobs that have yet to end.
    unfinished: HashSet<String>,
}

#[derive(Deserialize)]
struct Event<T> {
    #[serde(rename = "type")]
    change: String,
    object: T,
}

fn parse<T: DeserializeOwned>(
    line: &str,
    wrap: fn(Box<T>) -> Object,
) -> serde_json::Result<(String, Object)> {
    serde_json::from_str(line).map(|Event { change, object }| (change, wrap(object)))
}

impl History {
    /// Adds one line of a watch, and returns the version to go on from. An error event is an error.
    pub fn add(&mut self, kind: Kind, line: &str) -> serde_json::Result<u64> {
        let (change, object) = match kind {
            Kind::Job => parse(line, Object::Job),
            Kind::Pod => parse(line, Object::Pod),
            Kind::Node => parse(line, Object::Node),
            Kind::Secret => parse(line, Object::Secret),
            Kind::Namespace => parse(line, Object::Namespace),
            Kind::Queue => parse(line, Object::Queue),
            Kind::Account => parse(line, Object::Account),
            Kind::License => parse(line, Object::License),
        }?;
        let revision = serde_json::from_str(&object.metadata().resource_version)?;
        let (is_new, is_deleted) = (change == "ADDED", change == "DELETED");
        match &object {
            Object::Job(job) if is_deleted || job.is_final() => {
                _ = self.unfinished.remove(&job.metadata.uid)
            }
            Object::Job(job) => _ = self.unfinished.insert(job.metadata.uid.clone()),
            _ => {}
        }
        self.records.push(Record { revision, at: Timestamp::now(), is_new, is_deleted, object });
        Ok(revision)
    }

    pub fn writes(&self) -> usize {
        self.records.len()
    }

    pub fn unfinished_jobs(&self) -> usize {
        self.unfinished.len()
    }

    /// If that is what the last line said.
    pub fn latest_start(&self) -> Option<Start> {
        let Object::Job(job) = &self.records.last()?.object else { return None };
        let Metadata { namespace, name, .. } = &job.metadata;
        (job.status.phase == "Starting")
            .then(|| Start { namespace: namespace.clone(), job: name.clone() })
    }

    pub(crate) fn in_order(&self) -> Vec<&Record> {
        let mut records: Vec<_> = self.records.iter().collect();
        records.sort_by_key(|record| record.revision);
        records
    }

    /// A line for each version of a job and of its pods.
    pub fn story(&self, job: &str) -> Vec<String> {
        let line = |record: &Record| {
            let meta = record.object.metadata();
            let state = match &record.object {
                Object::Job(it) if meta.name == job => {
                    let status = &it.status;
                    format!(
                        "{} {} #{} {}",
                        status.phase, status.reason, status.attempts, status.message
                    )
                }
                Object::Pod(it) if meta.labels.get("berth.dev/job").is_some_and(|it| it == job) => {
                    format!(
                        "{} {} on {} {:?}",
                        it.status.phase, it.status.reason, it.spec.node_name, meta.finalizers
                    )
                }
                _ => return None,
            };
            let fate = match meta.deletion_timestamp {
                _ if record.is_deleted => " (gone)",
                Some(_) => " (deleting)",
                None => "",
            };
            Some(format!("{:.3} {} {}{fate}: {state}", record.at, record.revision, meta.name))
        };
        self.in_order().into_iter().filter_map(line).collect()
    }
}
