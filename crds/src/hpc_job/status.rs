//! What Berth records about a job. This is all of its state: the operator keeps no other.

use std::fmt;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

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

    /// When a waiting job is likely to start. This is a forecast, and may move either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_start: Option<Time>,

    /// The start that a waiting job has been promised.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation: Option<Promise>,

    /// Why a promised start last had to move, or was withdrawn.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reservation_moved: Option<String>,

    /// When the job was last released from `spec.suspend`. Its wait counts from then.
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

    /// Nodes on which an attempt was disrupted. The job returns to them only if it has no others.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub avoided_nodes: Vec<String>,

    /// Tasks of the running attempt that succeeded, and whose pods have since been deleted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub retired_tasks: Vec<u32>,

    /// The Secret with the keys of the running MPI attempt.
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

    /// Scheduled, Running, Complete, Failed and Finished, for `kubectl wait`. WalltimeChanged says
    /// whether a running job got the walltime that it was edited to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "conditions_schema")]
    pub conditions: Vec<Condition>,

    /// The generation of the spec that this status answers.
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

impl Phase {
    /// The job holds nodes.
    pub fn is_active(self) -> bool {
        matches!(self, Self::Starting | Self::Running)
    }

    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    // Why a job waits.
    Resources,
    Priority,
    Reservation,
    NodesUnavailable,
    Unschedulable,
    QueueNotFound,
    QueueLimit,
    Quota,
    Volume,
    AdmissionDenied,
    AdmissionPending,
    Suspended,
    Interrupted,

    // Why it is still starting.
    StartBlocked,

    // The job's own ends.
    Completed,
    Error,
    OutOfMemory,
    Walltime,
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
    /// The job waits its turn, and nothing is amiss.
    pub fn is_queueing(self) -> bool {
        matches!(self, Self::Resources | Self::Priority | Self::Reservation)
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
