//! The planner's time line.

use std::ops::Range;

use serde::{Deserialize, Serialize};

/// Whole seconds since any fixed epoch.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Time(pub i64);

impl Time {
    /// When a job with no walltime ends: after every known time, but worth waiting for.
    pub const EVENTUALLY: Self = Self(i64::MAX - 1);

    /// When a service's pod ends. Waiting for it would idle nodes for good.
    pub const NEVER: Self = Self(i64::MAX);

    #[must_use]
    pub fn plus(self, seconds: u32) -> Self {
        Self(self.0.saturating_add(seconds.into()))
    }

    /// The seconds since an earlier time, or 0.
    pub fn since(self, earlier: Self) -> u32 {
        self.0.saturating_sub(earlier.0).clamp(0, u32::MAX.into()) as u32
    }

    /// Whether a clock will ever show it.
    pub fn is_known(self) -> bool {
        self < Self::EVENTUALLY
    }
}

/// A length of time: at least a second, and perhaps endless.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Span(u32);

impl Span {
    pub const INSTANT: Self = Self(1);
    pub const ENDLESS: Self = Self(u32::MAX);

    pub const fn of(seconds: u32) -> Self {
        Self(if seconds == 0 { 1 } else { seconds })
    }

    pub fn seconds(self) -> Option<u32> {
        (self != Self::ENDLESS).then_some(self.0)
    }

    pub fn from(self, start: Time) -> Range<Time> {
        start..self.seconds().map_or(Time::NEVER, |seconds| start.plus(seconds))
    }
}
