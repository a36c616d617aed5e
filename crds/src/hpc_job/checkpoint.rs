//! What lets a program save its work and go on later.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Walltime;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signal {
    /// It reaches each of the job's processes that has a handler for it.
    #[serde(default)]
    pub name: SignalName,

    /// How long before SIGTERM it is sent. Left out: 1m.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub before: Option<Walltime>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "UPPERCASE")]
pub enum SignalName {
    #[default]
    Usr1,
    Usr2,
    Hup,
    Int,
    Quit,
    Alrm,
    Term,
    Urg,
    Xcpu,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct RequeueOn {
    /// When it reaches its walltime.
    #[serde(default)]
    pub timeout: bool,

    /// When its program exits with one of these codes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 255), inner(range(min = 1, max = 255)))]
    pub exit_codes: Vec<i32>,

    /// How often `timeout` and `exitCodes` together may requeue it. Left out: 10.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1000))]
    pub max: Option<u32>,

    /// When it is the victim of a slow node: one of its nodes becomes suspect, or it passes its
    /// walltime while like jobs finish on other nodes. This counts as a disruption.
    #[serde(default)]
    pub slow_node: bool,
}

impl Signal {
    pub fn seconds_before(self) -> u32 {
        self.before.map_or(60, Walltime::seconds)
    }
}

impl RequeueOn {
    pub fn max(&self) -> u32 {
        self.max.unwrap_or(10)
    }
}

impl fmt::Display for SignalName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
