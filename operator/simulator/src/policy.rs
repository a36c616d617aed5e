//! The settings of the planner that can be compared.

use std::{fmt, str::FromStr};

use berth_crds::QueueSpec;
use berth_scheduler::Order;
use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// What the operator does.
    Default,
    /// Classic EASY backfill: arrival order, one shield and no promises.
    Easy,
}

impl Policy {
    pub(crate) fn order(self) -> Order {
        match self {
            Self::Default => Order::Score,
            Self::Easy => Order::Arrival,
        }
    }

    pub(crate) fn reserve_after(self, queue: &QueueSpec) -> Option<u32> {
        (self == Self::Default).then(|| queue.reserve_after().seconds())
    }
}

impl FromStr for Policy {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.to_lowercase().as_str() {
            "default" | "berth" => Ok(Self::Default),
            "easy" => Ok(Self::Easy),
            _ => Err("the policies are default and easy"),
        }
    }
}

impl fmt::Display for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
