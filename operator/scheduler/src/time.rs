//! The planner's time line.

/// Whole seconds since any fixed epoch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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
}
