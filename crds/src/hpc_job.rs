//! The HpcJob kind.

mod array;
mod checkpoint;
mod dependency;
mod placement;
mod rules;
mod status;
mod template;

use std::{collections::BTreeMap, fmt, str::FromStr, sync::LazyLock};

use k8s_openapi::api::core::v1::EnvVar;
use kube::CustomResource;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Serialize};

pub(crate) use self::rules::root_rules;
pub use self::{
    array::{Array, ArrayStatus, Cohort},
    checkpoint::{RequeueOn, Signal, SignalName},
    dependency::{Dependency, Met, Outcome},
    placement::{Placement, Topology},
    status::{Charge, Domains, HpcJobStatus, NodeShare, Phase, Placed, Promise, Reason},
    template::{MAIN_CONTAINER, Template, TemplateMetadata},
};
use crate::{
    Delay, Indices, Walltime, limits,
    quantity::{self, ResourceList},
    queue,
    schema::{self, Borrowed},
};

/// As `errorOutput`, it keeps the standard error out of `output`.
pub const NO_FILE: &str = "/dev/null";

/// What to run, and what it needs. Only `suspend`, `cancel`, `retries`, `requeueOn`, `walltime`,
/// `ttlAfterFinished` and `array.parallelism` can be edited once the job has left the queue.
#[derive(CustomResource, Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "HpcJob",
    namespaced,
    status = "HpcJobStatus",
    shortname = "hj",
    category = "berth",
    doc = "An HpcJob is a gang of tasks that start together or not at all.",
    selectable = ".spec.queue",
    selectable = ".status.phase",
    printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"),
    printcolumn(name = "Queue", type_ = "string", json_path = ".spec.queue"),
    printcolumn(name = "Tasks", type_ = "integer", json_path = ".spec.tasks"),
    printcolumn(name = "Nodes", type_ = "string", json_path = ".status.nodes"),
    printcolumn(name = "Array", type_ = "string", json_path = ".status.array.progress"),
    printcolumn(name = "Reason", type_ = "string", json_path = ".status.reason"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"),
    printcolumn(name = "User", type_ = "string", json_path = ".spec.user", priority = "1"),
    printcolumn(name = "Runs In", type_ = "string", json_path = ".status.queue", priority = "1"),
    printcolumn(
        name = "Estimated Start",
        type_ = "string",
        json_path = ".status.estimatedStart",
        priority = "1"
    ),
    printcolumn(
        name = "Start By",
        type_ = "string",
        json_path = ".status.reservation.startBy",
        priority = "1"
    ),
    printcolumn(name = "Walltime", type_ = "string", json_path = ".spec.walltime", priority = "1"),
    printcolumn(
        name = "Started",
        type_ = "string",
        json_path = ".status.startedAt",
        priority = "1"
    ),
    printcolumn(
        name = "Deadline",
        type_ = "string",
        json_path = ".status.deadline",
        priority = "1"
    ),
    printcolumn(
        name = "Finished",
        type_ = "string",
        json_path = ".status.finishedAt",
        priority = "1"
    ),
    printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1")
)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("x-kubernetes-validations" = rules::spec_rules()))]
pub struct HpcJobSpec {
    /// The Queue to wait in.
    #[serde(default = "default_queue")]
    #[schemars(schema_with = "schema::object_name")]
    pub queue: String,

    /// How long an attempt may hold its nodes: 2h30m, 2d, 02:30:00 or 1-12:00:00. Then the job
    /// gets SIGTERM and fails. Left out: the queue's default, else its maximum, else no limit.
    /// It can be shortened while the job runs, and extended if that delays no promised start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<Walltime>,

    /// The size of the gang. All tasks start, or none.
    #[serde(default = "one")]
    #[schemars(range(min = 1, max = limits::TASKS))]
    pub tasks: u32,

    /// The tasks on each node; the last node takes what is left. Left out, Berth uses as few
    /// nodes as it can, and they may differ.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub tasks_per_node: Option<u32>,

    /// What one task needs: cpu (1 if left out), memory, or any extended resource. Memory is also
    /// a limit. Write a fraction as 500m or "0.5": a bare 0.5 is refused.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantity::list_schema")]
    pub resources: ResourceList,

    /// What the job needs once on each of its nodes, however many tasks run there.
    #[serde(default, skip_serializing_if = "ResourceList::is_empty")]
    #[schemars(schema_with = "quantity::list_schema")]
    pub resources_per_node: ResourceList,

    /// How tasks become pods. Each (the default): one pod a task, each running the command.
    /// MPI: one pod a node, and the command runs once, in the first pod. PyTorch: as Each, with
    /// the variables that make a plain `torchrun` span the pods.
    // No schema default: validation tells a chosen Each from a forgotten MPI.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub launch: Option<Launch>,

    /// The container image to run. Left out: the queue's default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub image: Option<String>,

    /// The program and its arguments, as in a container. With neither this nor `script`, the
    /// image's own entrypoint runs.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(min = 1, max = 4096), inner(length(max = 65_536)))]
    pub command: Vec<String>,

    /// A script to run instead of `command`: by its `#!` line, or else by /bin/sh.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = limits::SCRIPT))]
    pub script: Option<String>,

    /// The batch system that the script was written for: Slurm, PBS or GridEngine. It then finds
    /// its nodes in that system's variables, and can run `srun` and `scontrol show hostnames`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub dialect: Option<Dialect>,

    /// Environment variables, as in a container.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "env_schema")]
    pub env: Vec<EnvVar>,

    /// The directory to run in. Left out: the image's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096), extend("x-kubernetes-validations" = rules::working_dir()))]
    pub working_dir: Option<String>,

    /// Higher goes first within a queue, up to the queue's `maxPriority`. A job with a priority
    /// above 0 is promised a start at once.
    #[serde(default)]
    #[schemars(range(min = -1_000_000, max = 1_000_000))]
    pub priority: i32,

    /// The Account to charge, of those that list this namespace. It may be left out unless there
    /// are several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object_name")]
    pub account: Option<String>,

    /// Whose job it is: your name as `kubectl auth whoami` gives it. It cannot be changed. Jobs
    /// without it count as one user in each namespace.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 253), extend("x-kubernetes-validations" = rules::user()))]
    pub user: Option<String>,

    /// How many of each License the job holds while it runs.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(schema_with = "licenses_schema")]
    pub licenses: BTreeMap<String, u32>,

    /// Runs the gang once for each of some indices.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub array: Option<Array>,

    /// What must have become of other jobs in this namespace before this one starts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = limits::DEPENDENCIES))]
    pub after: Vec<Dependency>,

    /// Narrows where the job may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,

    /// How often to run the gang again after its program fails. Lost nodes and evictions do not
    /// count against this.
    #[serde(default)]
    #[schemars(range(max = 100))]
    pub retries: u32,

    /// A warning for the program, ahead of its walltime or a preemption.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signal: Option<Signal>,

    /// A file on a mounted volume to add the output to. %j stands for the job's name, %a for the
    /// array index, %t for the pod's index, %r for the attempt, %N for the node and %% for %. A
    /// width pads a number with zeros, as in %3a.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::OUTPUT), extend("x-kubernetes-validations" = rules::output()))]
    pub output: Option<String>,

    /// A file like `output`, which then takes the standard error in its place. With /dev/null,
    /// that is only in the pod's log.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = limits::OUTPUT), extend("x-kubernetes-validations" = rules::output()))]
    pub error_output: Option<String>,

    /// When else to run the gang again from its start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requeue_on: Option<RequeueOn>,

    /// Holds the job in its queue. A running job is stopped, and later starts from the beginning.
    #[serde(default)]
    pub suspend: bool,

    /// Ends the job for good. Taking it back restarts nothing.
    #[serde(default)]
    pub cancel: bool,

    /// Deletes the job, with its pods and their logs, this long after it has finished, such as 7d.
    /// Left out, it stays.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ttl_after_finished: Option<Delay>,

    /// A pod template, for volumes, security contexts, node selectors and the rest. The job's own
    /// container is named `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<Template>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Launch {
    #[default]
    Each,
    #[serde(rename = "MPI")]
    Mpi,
    PyTorch,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub enum Dialect {
    Slurm,
    #[serde(rename = "PBS")]
    Pbs,
    GridEngine,
}

impl fmt::Display for Dialect {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// Reads a name in any case.
impl FromStr for Dialect {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let mut all = [Self::Slurm, Self::Pbs, Self::GridEngine].into_iter();
        all.find(|it| it.to_string().eq_ignore_ascii_case(text))
            .ok_or("choose Slurm, PBS or GridEngine")
    }
}

impl Default for HpcJobSpec {
    fn default() -> Self {
        serde_json::from_str("{}").expect("no field is required")
    }
}

impl HpcJobSpec {
    pub fn is_mpi(&self) -> bool {
        self.launch == Some(Launch::Mpi)
    }

    /// Its pods find each other before they run, with keys that are made for each attempt.
    pub fn gathers(&self) -> bool {
        matches!(self.launch, Some(Launch::Mpi | Launch::PyTorch))
    }

    /// How many gangs it stands for: 1, unless it is an array.
    pub fn gangs(&self) -> u32 {
        self.array.as_ref().map_or(1, |array| array.indices.indices.len() as u32)
    }

    /// The most of them that may be under way at once.
    pub fn parallelism(&self) -> usize {
        self.array.as_ref().and_then(|it| it.parallelism).map_or(usize::MAX, |it| it as usize)
    }

    pub fn fewest_nodes(&self) -> u32 {
        self.tasks_per_node.map_or(1, |each| self.tasks.div_ceil(each))
    }

    pub fn flees_slow_nodes(&self) -> bool {
        self.requeue_on.as_ref().is_some_and(|it| it.slow_node)
    }

    /// Whether a status shows one of its dependencies as met, for every index.
    pub fn has_met(&self, dependency: &Dependency, status: &HpcJobStatus) -> bool {
        let covers = |met: &Indices| {
            self.array.as_ref().is_some_and(|all| all.indices.indices.0.is_subset(&met.0))
        };
        status.met_dependencies.iter().any(|met| {
            (&met.job, met.outcome) == (&dependency.job, dependency.outcome)
                && met.indices.as_ref().is_none_or(covers)
        })
    }

    pub fn output_files(&self) -> impl Iterator<Item = &String> {
        self.output.iter().chain(self.error_output.iter().filter(|&file| file != NO_FILE))
    }

    pub fn placement(&self) -> &Placement {
        static ANYWHERE: LazyLock<Placement> = LazyLock::new(Placement::default);
        self.placement.as_ref().unwrap_or(&ANYWHERE)
    }
}

fn default_queue() -> String {
    queue::DEFAULT.into()
}

fn one() -> u32 {
    1
}

fn env_schema(generator: &mut SchemaGenerator) -> Schema {
    Borrowed::of::<Vec<EnvVar>>(generator).set("", "maxItems", limits::VARIABLES).finish()
}

fn licenses_schema(_: &mut SchemaGenerator) -> Schema {
    schemars::json_schema!({
        "type": "object",
        "maxProperties": limits::LICENSES,
        "additionalProperties": {"type": "integer", "minimum": 1, "maximum": 1_000_000_000},
    })
}
