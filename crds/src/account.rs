//! The Account kind.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{queue::Caps, schema};

/// The account of the namespaces that are in no other.
pub const DEFAULT: &str = "default";

/// Who is in it, and what they may use.
#[derive(CustomResource, Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[kube(
    group = "berth.dev",
    version = "v1alpha1",
    kind = "Account",
    status = "AccountStatus",
    category = "berth",
    doc = "An Account is charged for the HpcJobs of some namespaces, and has a share of the cluster.",
    printcolumn(name = "Parent", type_ = "string", json_path = ".spec.parent"),
    printcolumn(name = "Shares", type_ = "integer", json_path = ".spec.shares"),
    printcolumn(name = "Running", type_ = "integer", json_path = ".status.runningJobs"),
    printcolumn(name = "Core-Hours", type_ = "number", json_path = ".status.coreHours"),
    printcolumn(name = "Budget", type_ = "integer", json_path = ".spec.budget.coreHours"),
    printcolumn(name = "Problem", type_ = "string", json_path = ".status.problem"),
    printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp")
)]
pub struct AccountSpec {
    /// The namespaces whose jobs may be charged to it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(
        length(max = 4096),
        inner(length(max = 63), regex(pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"))
    )]
    pub namespaces: Vec<String>,

    /// The Account that it is part of. That one's share, caps and budget cover this one's jobs too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "schema::object_name")]
    pub parent: Option<String>,

    /// Its part of the cluster, against the shares of the Accounts with the same parent.
    /// Left out: 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000_000))]
    pub shares: Option<u32>,

    /// What its running jobs may hold together, in all queues.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub caps: Option<Caps>,

    /// A job starts only if what is left pays for its whole walltime. No running job is stopped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<Budget>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Budget {
    /// What it may be charged in each period.
    #[schemars(range(max = 1_000_000_000_000u64))]
    pub core_hours: u64,

    /// A Day, a Week from Monday, a Month, a Quarter or a Year, by the calendar in UTC. A Total
    /// budget is never renewed.
    #[serde(default)]
    pub period: Period,
}

#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum Period {
    Day,
    Week,
    #[default]
    Month,
    Quarter,
    Year,
    Total,
}

/// What it uses, and what it has been charged.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default)]
pub struct AccountStatus {
    /// The jobs that run, with those of the Accounts within it.
    pub running_jobs: u64,

    /// What they hold.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub used: BTreeMap<String, String>,

    /// What it and the Accounts within it have been charged in its budget's present period or, with
    /// no budget, ever.
    pub core_hours: f64,

    /// When the budget's next period begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub renews_at: Option<Time>,

    /// What is wrong with `spec.parent`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,

    /// The charges for its own jobs. This is their only record: back it up with the Account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ledger: Option<Ledger>,

    /// The generation of the spec that this status answers.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ledger {
    /// When it was last charged.
    pub as_of: Time,

    /// How many attempts it has been charged for.
    pub attempts: u64,

    /// The core-seconds of each kind of period, in the one that `asOf` falls in.
    pub core_seconds: BTreeMap<Period, u64>,

    /// By user. Past 2,000 users, those with the least recent usage are left out.
    pub users: BTreeMap<String, UserLedger>,

    /// The attempts that have been charged and whose pods still have Berth's finalizer.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub settling: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct UserLedger {
    /// When the user was last charged.
    pub as_of: Time,

    /// All that the user has been charged.
    pub core_seconds: u64,

    /// What was left of that then, after fading by the half-life. Fair share goes by this.
    pub recent_core_seconds: u64,
}

impl Budget {
    pub fn core_seconds(self) -> u64 {
        self.core_hours.saturating_mul(3600)
    }
}
