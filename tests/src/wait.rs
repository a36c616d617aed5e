//! Waiting for a condition, with a deadline.

use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::{sleep, timeout};

/// Generous, since tests share a few cores with compilers and with each other.
const PATIENCE: Duration = Duration::from_secs(120);
const INTERVAL: Duration = Duration::from_millis(25);

/// Polls `probe` until it finds something, fails, or two minutes pass.
pub async fn wait_for<T, F>(what: &str, probe: impl FnMut() -> F) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    wait_for_within(PATIENCE, what, probe).await
}

/// Polls `probe` until it finds something, fails, or `limit` passes.
pub async fn wait_for_within<T, F>(
    limit: Duration,
    what: &str,
    mut probe: impl FnMut() -> F,
) -> Result<T>
where
    F: Future<Output = Result<Option<T>>>,
{
    let poll = async {
        loop {
            match probe().await.transpose() {
                Some(outcome) => return outcome.with_context(|| format!("waiting for {what}")),
                None => sleep(INTERVAL).await,
            }
        }
    };
    timeout(limit, poll).await.with_context(|| format!("waited {limit:?} for {what}"))?
}
