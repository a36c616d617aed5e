//! HpcJobs.

use std::{sync::Arc, time::Duration};

use berth_crds::{HpcJob, HpcJobSpec, HpcJobStatus, Phase, Reason, quantity};
use k8s_openapi::{api::core::v1::ObjectReference, jiff::Timestamp};
use kube::{Resource, api::ObjectMeta};
use serde::Deserialize;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::{Key, View, party::Party};

/// An HpcJob not yet parsed, so that one that cannot be read stalls no watch.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = HpcJob)]
pub struct RawJob {
    #[serde(deserialize_with = "super::meta::lean")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Value,
    #[serde(default)]
    status: Value,
}

/// A digest of a namespace and a spec.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Fingerprint([u8; 32]);

impl Fingerprint {
    /// Of the `blurred` fields, only their presence counts.
    pub(super) fn of(namespace: &str, spec: &Value, blurred: &[&str]) -> Self {
        let fields = spec.as_object().into_iter().flatten();
        let kept: Vec<_> = fields
            .map(|(name, value)| (name, (!blurred.contains(&name.as_str())).then_some(value)))
            .collect();
        Self(Sha256::digest(json!([namespace, blurred, kept]).to_string()).into())
    }
}

#[derive(Debug)]
pub struct Job {
    pub key: Key,
    pub name: String,
    /// Set if this is one index of an array, which has no object of its own.
    pub index: Option<u32>,
    /// The user that it counts as if it has no name that can be trusted.
    pub nameless: String,
    pub resource_version: String,
    pub generation: Option<i64>,
    /// Its place in the queue. Creation times are whole seconds; the first version seen breaks ties.
    pub arrival: (Timestamp, u64),
    pub deletion: Option<Deletion>,
    pub fingerprint: Fingerprint,
    /// The same for all jobs of a sweep, which differ only in what they run.
    pub family: Fingerprint,
    pub spec: Result<Arc<HpcJobSpec>, Unreadable>,
    /// `None` if it cannot be read. Such a job and its pods are left as they are.
    pub status: Option<HpcJobStatus>,
    /// Set if it stands for other controllers' pods.
    pub party: Option<Arc<Party>>,
}

#[derive(Clone, Debug)]
pub struct Unreadable {
    pub error: String,
    pub cancel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Deletion {
    WithPods,
    /// `kubectl delete --cascade=orphan`.
    LeavingPods,
}

/// What a job runs, and what becomes of it afterwards. Neither bears on where it fits.
const FREE_IN_A_FAMILY: [&str; 10] = [
    "command",
    "script",
    "env",
    "workingDir",
    "output",
    "errorOutput",
    "after",
    "array",
    "retries",
    "ttlAfterFinished",
];

impl View for Job {
    type Object = RawJob;

    fn key(meta: &ObjectMeta) -> Key {
        Key::new(meta.namespace.as_deref().unwrap_or(""), meta.uid.as_deref().unwrap_or(""))
    }

    fn of(RawJob { metadata, spec, status }: RawJob) -> Option<Self> {
        let key = Self::key(&metadata);
        let name = metadata.name?;
        let status = serde_json::from_value::<Option<HpcJobStatus>>(status)
            .inspect_err(|error| tracing::warn!(key.namespace, name, %error, "ignoring a job with an unreadable status"));
        let orphans = metadata.finalizers.iter().flatten().any(|finalizer| finalizer == "orphan");
        let resource_version = metadata.resource_version?;
        Some(Self {
            fingerprint: Fingerprint::of(&key.namespace, &spec, &[]),
            family: Fingerprint::of(&key.namespace, &spec, &FREE_IN_A_FAMILY),
            nameless: nameless(&key.namespace),
            party: None,
            key,
            name,
            index: None,
            generation: metadata.generation,
            arrival: (metadata.creation_timestamp?.0, resource_version.parse().unwrap_or(0)),
            resource_version,
            deletion: metadata
                .deletion_timestamp
                .map(|_| if orphans { Deletion::LeavingPods } else { Deletion::WithPods }),
            spec: read_spec(&spec)
                .map(Arc::new)
                .map_err(|error| Unreadable { error, cancel: spec["cancel"] == true }),
            status: status.ok().map(Option::unwrap_or_default),
        })
    }

    fn inherit(&mut self, previous: &Self) {
        self.arrival = previous.arrival;
    }
}

pub(super) fn nameless(namespace: &str) -> String {
    format!("namespace/{namespace}")
}

fn read_spec(spec: &Value) -> Result<HpcJobSpec, String> {
    let spec = HpcJobSpec::deserialize(spec).map_err(|error| error.to_string())?;
    let mut quantities = spec.resources.iter().chain(&spec.resources_per_node);
    // The operator keeps each name for as long as it runs.
    quantities.clone().try_for_each(|(name, _)| quantity::check_name_length(name))?;
    match quantities.find(|(name, text)| quantity::amount(name, text).is_none()) {
        Some((name, text)) => Err(format!("{:?} is not an amount of {name}", text.0)),
        None => Ok(spec),
    }
}

/// A job that can be read and is not being deleted.
#[derive(Clone, Copy)]
pub struct LiveJob<'a> {
    pub job: &'a Arc<Job>,
    pub spec: &'a Arc<HpcJobSpec>,
    pub status: &'a HpcJobStatus,
}

impl<'a> LiveJob<'a> {
    /// It stands for its indices, and holds no nodes itself.
    pub fn is_array(self) -> bool {
        self.spec.array.is_some() && self.job.index.is_none()
    }

    /// How many of its gangs wait.
    pub fn waiting(self) -> u32 {
        match &self.status.array {
            Some(progress) => progress.waiting,
            None if self.status.phase == Phase::Pending => self.spec.gangs(),
            None => 0,
        }
    }

    /// Whose it counted as when it last started.
    pub fn user(self) -> &'a String {
        self.status.user.as_ref().unwrap_or(&self.job.nameless)
    }

    /// Time spent held is not waiting, or a job could be aged at no cost.
    pub fn queued_at(self, now: Timestamp) -> Timestamp {
        let resumed = self.status.resumed_at.as_ref().map_or(self.job.arrival.0, |at| at.0);
        let is_held = self.status.reason.is_some_and(Reason::stops_the_clock);
        if is_held || self.is_mended() { now } else { resumed.min(now) }
    }

    /// Its spec has changed since its status was written.
    pub fn is_edited(self) -> bool {
        !self.status.is_unanswered() && self.status.observed_generation != self.job.generation
    }

    /// It has been edited while its own spec kept it from starting. Its wait begins afresh, or a job
    /// could be aged where it cannot run.
    pub fn is_mended(self) -> bool {
        use Reason::{NodesUnavailable, Priority, QueueStopped, Resources};
        let HpcJobStatus { phase, reason, estimated_start, .. } = self.status;
        let is_own_fault =
            |it| !matches!(it, Resources | Priority | NodesUnavailable | QueueStopped);
        let was_stuck = *phase == Phase::Pending
            && reason.is_some_and(is_own_fault)
            && estimated_start.is_none();
        was_stuck && self.is_edited()
    }

    pub fn deadline(self) -> Option<Timestamp> {
        self.status.deadline.as_ref().map(|deadline| deadline.0)
    }

    /// The deadline that the spec asks for, if a running attempt was given another walltime.
    pub fn wanted_deadline(self) -> Option<Timestamp> {
        let status = self.status;
        let goes_on = status.phase.is_active()
            && status.stopping_since.is_none()
            && status.preempted_at.is_none();
        let wanted = self.spec.walltime.filter(|&it| goes_on && Some(it) != status.walltime)?;
        let start = match self.deadline().zip(status.walltime) {
            Some((deadline, walltime)) => deadline - walltime.duration(),
            // The status drops the fraction of a second, and a walltime is never cut short.
            None => status.started_at.as_ref()?.0 + Duration::from_secs(1),
        };
        Some(start + wanted.duration())
    }
}

impl Job {
    pub fn live(self: &Arc<Self>) -> Option<LiveJob<'_>> {
        let live =
            LiveJob { job: self, spec: self.spec.as_ref().ok()?, status: self.status.as_ref()? };
        self.deletion.is_none().then_some(live)
    }

    pub fn phase(&self) -> Option<Phase> {
        self.status.as_ref().map(|status| status.phase)
    }

    /// For guests, to the first of their pods.
    pub fn reference(&self) -> ObjectReference {
        if let Some(pod) = self.party.as_ref().and_then(|party| party.pods.first()) {
            return ObjectReference {
                api_version: Some("v1".into()),
                kind: Some("Pod".into()),
                namespace: Some(pod.key.namespace.clone()),
                name: Some(pod.key.id.clone()),
                uid: Some(pod.uid.clone()),
                ..Default::default()
            };
        }
        ObjectReference {
            api_version: Some(HpcJob::api_version(&()).into()),
            kind: Some(HpcJob::kind(&()).into()),
            namespace: Some(self.key.namespace.clone()),
            name: Some(self.name.clone()),
            uid: Some(self.key.uid().into()),
            ..Default::default()
        }
    }
}
