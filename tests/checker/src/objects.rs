//! The fields that the rules read, as the API reference describes them.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;

/// A user who deletes a job before it has ended gives it this label first.
pub const DOOMED: &str = "lab/doomed";

pub type Job = Resource<JobSpec, JobStatus>;
pub type Pod = Resource<PodSpec, PodStatus>;
pub type Node = Resource<Unread, NodeStatus>;
pub type Queue = Resource<QueueSpec, Unread>;
pub type Account = Resource<AccountSpec, AccountStatus>;
pub type License = Resource<LicenseSpec, Unread>;
pub type Plain = Resource<Unread, Unread>;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Resource<Spec: Default, Status: Default> {
    pub metadata: Metadata,
    pub spec: Spec,
    pub status: Status,
}

#[derive(Default, Deserialize)]
pub struct Unread {}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    pub resource_version: String,
    pub deletion_timestamp: Option<Timestamp>,
    pub labels: BTreeMap<String, String>,
    pub annotations: Annotations,
    pub finalizers: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct Annotations {
    #[serde(rename = "berth.dev/ticket")]
    ticket: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobSpec {
    pub tasks: u32,
    pub launch: String,
    pub resources: Amounts,
    pub licenses: BTreeMap<String, u64>,
    pub array: Option<Array>,
    pub cancel: bool,
    pub suspend: bool,
    pub ttl_after_finished: Option<String>,
}

#[derive(Deserialize)]
pub struct Array {
    indices: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct JobStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub routed_by: Vec<String>,
    pub attempts: u32,
    pub disruptions: u32,
    pub allocation: Vec<Unread>,
    pub reservation: Option<Promise>,
    pub reservation_moved: Option<String>,
    pub preempted_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub deadline: Option<Timestamp>,
    pub key_secret: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Promise {
    pub start_by: Timestamp,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    containers: Vec<Container>,
}

#[derive(Deserialize)]
struct Container {
    resources: Requirements,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Requirements {
    requests: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Deserialize)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Deserialize)]
struct ContainerState {
    terminated: Option<Terminated>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Terminated {
    finished_at: Option<Timestamp>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct NodeStatus {
    pub allocatable: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct QueueSpec {
    pub quota: Amounts,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AccountSpec {
    pub namespaces: Vec<String>,
    pub budget: Option<Budget>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    pub core_hours: u64,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct AccountStatus {
    pub ledger: Ledger,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Ledger {
    pub attempts: u64,
    core_seconds: BTreeMap<String, u64>,
    pub settling: Vec<String>,
}

#[derive(Default, Deserialize)]
pub struct LicenseSpec {
    pub count: u64,
}

/// What a pod says of its attempt's start. The price on it is not read.
#[derive(Deserialize)]
pub struct Ticket {
    pub queues: Vec<String>,
    pub start: Timestamp,
}

#[derive(Default, Deserialize)]
pub struct Amounts(BTreeMap<String, serde_json::Value>);

impl Amounts {
    /// In thousandths.
    pub fn get(&self, resource: &str) -> Option<u64> {
        let value = self.0.get(resource)?;
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        let digits = text.trim_end_matches(char::is_alphabetic);
        let unit: u64 = match &text[digits.len()..] {
            "m" => 1,
            "" => 1000,
            "Ki" => 1000 << 10,
            "Mi" => 1000 << 20,
            "Gi" => 1000 << 30,
            _ => panic!("the checker does not know the unit of {text}"),
        };
        Some(digits.parse::<u64>().expect("quantities are whole numbers") * unit)
    }
}

impl Array {
    pub fn indices(&self) -> impl Iterator<Item = u32> {
        let number = |text: &str| text.parse::<u32>().expect("indices are plain ranges");
        self.indices.split(',').flat_map(move |range| {
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            number(first)..=number(last)
        })
    }
}

impl Ledger {
    pub fn total(&self) -> u64 {
        self.core_seconds.get("Total").copied().unwrap_or(0)
    }
}

impl Job {
    pub fn is_final(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed" | "Cancelled")
    }

    pub fn is_active(&self) -> bool {
        matches!(&*self.status.phase, "Starting" | "Running")
    }

    pub fn millicores(&self) -> u64 {
        u64::from(self.spec.tasks) * self.spec.resources.get("cpu").unwrap_or(1000)
    }

    /// How many of its pods, from the first, decide its outcome.
    pub fn deciders(&self) -> u32 {
        if self.spec.launch == "MPI" { 1 } else { self.spec.tasks }
    }
}

impl Pod {
    pub fn has_ended(&self) -> bool {
        matches!(&*self.status.phase, "Succeeded" | "Failed")
    }

    pub fn requests(&self, resource: &str) -> u64 {
        self.spec.containers.iter().filter_map(|it| it.resources.requests.get(resource)).sum()
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        self.status.container_statuses.first()?.state.terminated.as_ref()?.finished_at
    }

    pub fn ticket(&self) -> Option<Ticket> {
        serde_json::from_str(self.metadata.annotations.ticket.as_ref()?).ok()
    }

    pub fn number(&self, label: &str) -> Option<u32> {
        self.metadata.labels.get(label)?.parse().ok()
    }
}
