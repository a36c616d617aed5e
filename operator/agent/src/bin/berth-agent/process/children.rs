//! Starts and reaps processes.
//!
//! Reaping orphans means waiting for any child at all, which would take exit codes away from
//! `tokio::process`. So one task does all the waiting, and hands the codes out.

use std::collections::HashMap;
use std::io;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use rustix::process::{Pid, Signal, WaitOptions};
use rustix::process::{getpid, kill_process, set_child_subreaper, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};

use super::shell_code;
use super::tree::Tree;

const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// A process stuck on a dead file system does not die of SIGKILL. It is left to the kubelet.
const KILL_TIMEOUT: Duration = Duration::from_secs(2);

type Awaited = HashMap<Pid, oneshot::Sender<u8>>;

#[derive(Clone)]
pub struct Children(Arc<Mutex<Awaited>>);

impl Children {
    /// Makes the agent the parent of its orphaned descendants, even where it is not PID 1.
    pub fn adopt_and_reap() -> io::Result<Self> {
        set_child_subreaper(Some(getpid()))?;
        let mut deaths = signal(SignalKind::child())?;
        let children = Self(Arc::default());
        let reaper = children.clone();
        tokio::spawn(async move {
            while deaths.recv().await.is_some() {
                reaper.reap();
            }
        });
        Ok(children)
    }

    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        let mut awaited = self.awaited();
        let pid = Pid::from_child(&command.spawn()?);
        let (report, exit_code) = oneshot::channel();
        awaited.insert(pid, report);
        Ok(Child { pid, exit_code })
    }

    /// The living children that the agent started itself, as opposed to adopted.
    pub fn pids(&self) -> Vec<Pid> {
        self.awaited().keys().copied().collect()
    }

    /// Signals a child, unless it has been reaped and its number may be another's.
    pub fn signal(&self, pid: Pid, signal: Signal) {
        if self.awaited().contains_key(&pid) {
            let _ = kill_process(pid, signal);
        }
    }

    /// Waits until the agent has no descendant left.
    pub async fn all_gone(&self) {
        while self.reap() {
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Leaves nothing behind, as the kernel would see to if the agent were PID 1.
    pub async fn kill_all(&self) {
        let kill = async {
            while self.reap() {
                Tree::read().iter().for_each(|it| it.signal(Signal::KILL));
                sleep(POLL_INTERVAL).await;
            }
        };
        let _ = timeout(KILL_TIMEOUT, kill).await;
    }

    /// Collects the dead, and says whether any child still lives.
    fn reap(&self) -> bool {
        let mut awaited = self.awaited();
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    if let Some(report) = awaited.remove(&pid) {
                        let _ = report
                            .send(shell_code(status.terminating_signal(), status.exit_status()));
                    }
                }
                Ok(None) => return true,
                Err(_) => return false,
            }
        }
    }

    fn awaited(&self) -> MutexGuard<'_, Awaited> {
        self.0.lock().expect("nothing panics while holding this lock")
    }
}

pub struct Child {
    pid: Pid,
    exit_code: oneshot::Receiver<u8>,
}

impl Child {
    pub fn pid(&self) -> Pid {
        self.pid
    }

    pub async fn exit_code(self) -> u8 {
        self.exit_code.await.expect("the reaper outlives every child")
    }
}
