//! The settings of the planner that can be compared.

use std::{fmt, str::FromStr};

use berth_scheduler::{Choice, Order};
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Policy {
    /// What the operator does.
    Default,
    /// Classic EASY backfill: arrival order, one shield, no promises and no fair share.
    Easy,
    /// The operator's order and nodes, but nothing gives way to the jobs that need scarce ones. With
    /// a weight on each class, this is what Slurm does.
    Weights,
    /// The operator's order, on the first nodes that have room.
    FirstFit,
    /// The operator's order, on the emptiest nodes, as kube-scheduler prefers.
    LeastAllocated,
    /// The operator, but a job is bound to the first destination that admits it, as in PBS.
    FirstMatch,
}

impl Policy {
    pub(crate) fn order(self) -> Order {
        if self == Self::Easy { Order::Arrival } else { Order::Score }
    }

    pub(crate) fn choice(self) -> Choice {
        match self {
            Self::Default | Self::Easy | Self::Weights | Self::FirstMatch => Choice::Best,
            Self::FirstFit => Choice::FirstFit,
            Self::LeastAllocated => Choice::LeastAllocated,
        }
    }

    /// Whether it spares scarce nodes and avoids slow ones.
    pub(crate) fn knows_hardware(self) -> bool {
        matches!(self, Self::Default | Self::FirstMatch)
    }
}

impl FromStr for Policy {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "default" | "berth" => Ok(Self::Default),
            "easy" => Ok(Self::Easy),
            "weights" => Ok(Self::Weights),
            "first-fit" => Ok(Self::FirstFit),
            "least-allocated" => Ok(Self::LeastAllocated),
            "first-match" => Ok(Self::FirstMatch),
            _ => Err(
                "the policies are default, easy, weights, first-fit, least-allocated and first-match",
            ),
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
