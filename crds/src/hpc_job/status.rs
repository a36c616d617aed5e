//! What Berth records about a job. This is all of its state: the operator keeps no other.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

use super::{ArrayStatus, Met};
use crate::{Delay, Walltime, schema::Borrowed};

/// Where the job is in its life, and why.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HpcJobStatus {
    /// Pending, Starting, Running, and then Succeeded, Failed or Cancelled, which are final.
    pub phase: Phase,

    /// Why the job waits, is stopping or has ended, in a word.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<Reason>,

    /// What the job is doing or why it ended, in a sentence, with what to do about it.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,

    /// The Queue that has accepted the job and, once it starts, the one that it runs in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue: Option<String>,

    /// The routing queues that brought it there, from the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub routed_by: Vec<String>,

    /// Whose job it counted as when it last started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,

    /// What it costs, and to whom.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub charge: Option<Charge>,

    /// How far an array has come.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<Box<ArrayStatus>>,

    /// The dependencies that have been met. They stay so if their jobs are deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub met_dependencies: Vec<Met>,

    /// When a waiting job is likely to start. This is a forecast, and may move either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_start: Option<Time>,

    /// The start that a waiting job has been promised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Promise>,

    /// Why a promised start last had to move, or was withdrawn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation_moved: Option<String>,

    /// When `spec.suspend` or its dependencies last let it go, or `requeueOn` queued it afresh. Its
    /// wait counts from then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resumed_at: Option<Time>,

    /// The job's nodes as a host list, such as n[1-16]. A very long list is cut short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nodes: Option<String>,

    /// The nodes of the latest attempt and the tasks on each, in rank order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub allocation: Vec<NodeShare>,

    /// Why the latest attempt got those nodes, and the domains that they span.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placed>,

    /// How often the job has been placed.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub attempts: u32,

    /// Attempts in which the program failed. These count against `spec.retries`.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub failures: u32,

    /// Attempts that the cluster ended: lost nodes, evictions and failed starts.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub disruptions: u32,

    /// Attempts that `requeueOn.timeout` or `requeueOn.exitCodes` ran again.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub requeues: u32,

    /// Attempts that made way for a job of a higher queue. These count against nothing.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub preemptions: u32,

    /// Set once the running attempt has been given notice. `deadline` is then when that ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preempted_at: Option<Time>,

    /// Nodes on which an attempt was disrupted. The job returns to them only if it has no others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoided_nodes: Vec<String>,

    /// Tasks of the running attempt that succeeded, and whose pods have since been deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired_tasks: Vec<u32>,

    /// The Secret with the keys of the running MPI or PyTorch attempt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key_secret: Option<String>,

    /// When the latest attempt was placed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<Time>,

    /// The walltime that the latest attempt has been given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<Walltime>,

    /// When that walltime ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,

    /// The latest that the deadline can be extended to. Kubelets stop the pods then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_deadline: Option<Time>,

    /// Set while the pods of an attempt that is over are being stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopping_since: Option<Time>,

    /// When a requeued job may start again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_before: Option<Time>,

    /// When the job reached its final phase.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub finished_at: Option<Time>,

    /// For how long the program of a job that succeeded ran, without the time that its pods took
    /// to start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_time: Option<Delay>,

    /// The exit code of the latest attempt: of the first task to fail, or of the MPI command.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,

    /// Scheduled, Running, Complete, Failed and Finished, for `kubectl wait`. Reconciling and
    /// Stalled, for Helm and Flux. WalltimeChanged says whether a running job got the walltime
    /// that it was edited to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,

    /// The generation of the spec that this status answers, or 0 until the operator has seen the job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Promise {
    /// The job starts by this time. It starts sooner if it can, perhaps on other nodes.
    pub start_by: Time,

    /// Until when its room is kept: its walltime, and the time that its pods may take to stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_until: Option<Time>,

    /// The nodes on which room is kept, as a host list. A very long list is cut short.
    pub nodes: String,

    /// Each of those nodes, and the tasks that it has room for.
    pub allocation: Vec<NodeShare>,

    /// For a job in a routing queue, the Queues after that one on the way to those nodes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub route: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Charge {
    /// The Account that pays for the latest attempt.
    pub account: String,

    /// The cores that it pays for while that runs.
    pub cores: f64,

    /// The charge for all attempts that have ended.
    pub core_seconds: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placed {
    /// Why these nodes, in a sentence or two.
    pub message: String,

    /// The domains of its nodes at each level of the topology, widest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub domains: Vec<Domains>,

    /// The NodeClasses that it uses only because its first choice had no room. There it counts
    /// against `spill.maxShare`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub spilled_onto: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Domains {
    /// The level's name, such as rack.
    pub level: String,

    pub count: u32,

    /// The values of the level's label. A very long list is cut short.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub names: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeShare {
    pub node: String,
    pub tasks: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Starting,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl HpcJobStatus {
    pub fn is_unanswered(&self) -> bool {
        self.observed_generation.unwrap_or(0) == 0
    }

    /// The Secrets of its attempts, or of its indices'.
    pub fn key_secrets(&self) -> impl Iterator<Item = &String> {
        let cohorts = self.array.iter().flat_map(|array| &array.active);
        cohorts.map(|cohort| &cohort.state).chain([self]).filter_map(|it| it.key_secret.as_ref())
    }

    /// The queues that a job which has started came through, and last the one that it runs in.
    pub fn route(&self) -> impl DoubleEndedIterator<Item = &String> + Clone {
        self.routed_by.iter().chain(&self.queue)
    }
}

impl Phase {
    /// The job holds nodes.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Starting | Self::Running)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    // Why a job waits.
    Resources,
    Priority,
    Reservation,
    NodesUnavailable,
    Unschedulable,
    QueueNotFound,
    QueueLimit,
    QueueClosed,
    QueueStopped,
    Account,
    Budget,
    Quota,
    Licenses,
    Dependency,
    DependencyFailed,
    Volume,
    Devices,
    AdmissionDenied,
    AdmissionPending,
    Suspended,
    Interrupted,
    Preempted,

    // Why it is still starting.
    StartBlocked,

    // The job's own ends.
    Completed,
    Error,
    OutOfMemory,
    Walltime,
    Checkpoint,
    Cancelled,
    Invalid,

    // Disruptions.
    NodeLost,
    PodLost,
    PodRejected,
    StartFailed,
    SlowNode,
}

impl Reason {
    /// An attempt went wrong, by its own fault or the cluster's.
    pub fn is_mishap(self) -> bool {
        matches!(self, Self::Error | Self::OutOfMemory | Self::Walltime | Self::Invalid)
            || self.is_disruption()
    }

    pub fn is_disruption(self) -> bool {
        matches!(
            self,
            Self::NodeLost | Self::PodLost | Self::PodRejected | Self::StartFailed | Self::SlowNode
        )
    }

    /// Its owner holds the job back, so its wait has not begun.
    pub fn stops_the_clock(self) -> bool {
        matches!(self, Self::Suspended | Self::Dependency | Self::DependencyFailed)
    }

    /// The job waits its turn, and nothing is amiss.
    pub fn is_queueing(self) -> bool {
        matches!(self, Self::Resources | Self::Priority | Self::Reservation | Self::Licenses)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

fn is_zero(count: &u32) -> bool {
    *count == 0
}

fn conditions_schema(generator: &mut SchemaGenerator) -> Schema {
    Borrowed::of::<Vec<Condition>>(generator).finish()
}
