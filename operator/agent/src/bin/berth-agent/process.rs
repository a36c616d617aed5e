//! The duties of a container's first process.

mod children;
mod family;
mod signals;
pub mod termination;
mod tree;

use std::ffi::OsStr;
use std::io;
use std::pin::pin;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::Signal;

pub use self::children::{Child, Children};
pub use self::family::Family;
pub use self::signals::Signals;
pub use self::termination::listeners;

// Exit codes, as a shell would give them.
const NOT_EXECUTABLE: u8 = 126;
const NOT_FOUND: u8 = 127;
const SIGNALLED: u8 = 128;
pub const KILLED: u8 = SIGNALLED + Signal::KILL.as_raw() as u8;
pub const TERMINATED: u8 = SIGNALLED + Signal::TERM.as_raw() as u8;

/// The code that a shell would give for a process that died of a signal, or exited.
pub fn shell_code(signal: Option<i32>, exit_status: Option<i32>) -> u8 {
    signal
        .map(|signal| SIGNALLED + signal as u8)
        .or(exit_status.map(|code| code as u8))
        .unwrap_or(u8::MAX)
}

/// Says why, and returns the code that a shell would give.
pub fn cannot_run(program: &OsStr, error: &io::Error) -> u8 {
    // The fault is the job's, so the line must not start with `FAILURE_PREFIX`.
    eprintln!("berth: cannot run {}: {error}", program.display());
    if error.kind() == io::ErrorKind::NotFound { NOT_FOUND } else { NOT_EXECUTABLE }
}

/// Owns every process below the agent, and the signals sent to it.
pub struct Supervisor {
    children: Children,
    signals: Signals,
}

impl Supervisor {
    pub fn new() -> Result<Self> {
        Ok(Self {
            signals: Signals::catch().context("cannot catch signals")?,
            children: Children::adopt_and_reap().context("cannot adopt orphans")?,
        })
    }

    pub fn children(&self) -> Children {
        self.children.clone()
    }

    /// Waits for SIGTERM, while there is no process to pass any signal to.
    pub async fn terminated(&mut self) {
        while self.signals.next().await != Signal::TERM {}
    }

    /// Runs the user's command, and returns its exit code.
    ///
    /// After SIGTERM it also waits for everything that the command started: a script dies at
    /// once, and the container must outlive the checkpoint. The kubelet bounds that wait.
    pub async fn run(mut self, command: Command) -> u8 {
        let program = command.get_program().to_owned();
        let child = match self.children.spawn(command) {
            Ok(child) => child,
            Err(error) => return cannot_run(&program, &error),
        };

        let pid = child.pid();
        let mut exit = pin!(child.exit_code());
        let mut terminating = false;
        let code = loop {
            tokio::select! {
                biased;
                signal = self.signals.next() => match signal {
                    Signal::TERM => {
                        terminating = true;
                        let mut remote_commands = self.children.pids();
                        remote_commands.retain(|&other| other != pid);
                        termination::announce(&remote_commands);
                    }
                    other => self.children.signal(pid, other),
                },
                code = &mut exit => break code,
            }
        };
        if terminating {
            self.children.all_gone().await;
        }
        self.children.kill_all().await;
        code
    }

    /// Looks after launched ranks until `end`. SIGTERM goes on to them, and shortens nothing.
    pub async fn stay_until(mut self, end: impl Future<Output = ()>) {
        let mut end = pin!(end);
        loop {
            tokio::select! {
                () = self.terminated() => termination::announce(&self.children.pids()),
                () = &mut end => break,
            }
        }
        self.children.kill_all().await;
    }
}
