//! A server that the lab started.

use std::fs;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result, anyhow, bail};
use rustix::process::{Pid, Signal, kill_process};
use tokio::process::Child;

use crate::wait_for;

/// Killed when dropped.
pub struct Daemon {
    name: String,
    child: Mutex<Child>,
    log: PathBuf,
}

impl Daemon {
    pub(super) fn new(name: &str, child: Child, log: PathBuf) -> Self {
        Self { name: name.to_owned(), child: Mutex::new(child), log }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    /// The last `lines` lines of the log.
    pub fn tail(&self, lines: usize) -> String {
        let log = self.log();
        let all: Vec<_> = log.lines().collect();
        let tail = all[all.len().saturating_sub(lines)..].join("\n");
        format!("the log of {} ends:\n{tail}", self.name)
    }

    pub fn pid(&self) -> Result<Pid> {
        let pid = self.child().id().and_then(|id| Pid::from_raw(id.cast_signed()));
        pid.with_context(|| format!("{} has exited", self.name))
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(self.pid()?, signal)?)
    }

    pub async fn kill(&self) -> Result<()> {
        self.signal(Signal::KILL)?;
        self.wait().await.map(drop)
    }

    pub fn exit_status(&self) -> Result<Option<ExitStatus>> {
        Ok(self.child().try_wait()?)
    }

    pub async fn wait(&self) -> Result<ExitStatus> {
        wait_for(&format!("{} to exit", self.name), || async { self.exit_status() }).await
    }

    /// Polls until `is_ready`. If the server exits first or never gets there, its log says why.
    pub async fn wait_until<F: Future<Output = bool>>(
        &self,
        is_ready: impl Fn() -> F,
    ) -> Result<()> {
        let probe = || async {
            match self.exit_status()? {
                Some(status) => bail!("it ended ({status})"),
                None => Ok(is_ready().await.then_some(())),
            }
        };
        let outcome = wait_for(&self.name, probe).await;
        outcome.map_err(|error| anyhow!("{error:#}; {}", self.tail(15)))
    }

    fn child(&self) -> MutexGuard<'_, Child> {
        self.child.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
