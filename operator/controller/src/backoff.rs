//! Delays between tries.

use std::time::Duration;

pub struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The delay after the given number of earlier tries.
    pub fn after(&self, tries: u32) -> Duration {
        self.first.saturating_mul(2u32.saturating_pow(tries)).min(self.longest)
    }
}
