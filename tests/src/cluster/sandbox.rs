//! A set of Linux namespaces that stands in for one machine.

use std::ffi::OsStr;

use anyhow::{Context, Result};
use rustix::process::Pid;
use tokio::process::Command;

use crate::host::command::isolated;
use crate::host::daemon::Daemon;
use crate::host::scratch::Scratch;
use crate::{Run, Signal};

/// Process 1 inherits every orphan. With SIGCHLD ignored, the kernel reaps them for it.
const INIT: &str = "echo ready; exec env --ignore-signal=CHLD sleep infinity";

/// The namespaces have no names and nothing is mounted outside them, so when their first process
/// dies the kernel takes every process, mount and network link with it.
pub struct Sandbox {
    holder: Daemon,
}

impl Sandbox {
    pub async fn start(scratch: &Scratch, name: &str) -> Result<Self> {
        let mut unshare = isolated("unshare");
        unshare
            .args(["--pid", "--net", "--mount", "--uts", "--ipc"])
            .args(["--kill-child", "--mount-proc", "--propagation=private"])
            .args(["sh", "-c", INIT]);
        let holder = scratch.spawn(name, &mut unshare)?;
        let is_ready = || async { holder.log().lines().any(|line| line == "ready") };
        holder.wait_until(is_ready).await.context("cannot make Linux namespaces")?;
        Ok(Self { holder })
    }

    /// A process in its network namespace.
    pub fn pid(&self) -> Result<Pid> {
        self.holder.pid()
    }

    /// A program that runs wholly inside it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.nsenter()?;
        command
            .args(["--mount", "--uts", "--ipc"])
            .arg(format!("--pid=/proc/{}/ns/pid_for_children", self.pid()?))
            // To enter a PID namespace nsenter must fork, so killing it would miss the program.
            .args(["setpriv", "--pdeathsig=KILL"])
            .arg(program);
        Ok(command)
    }

    /// A program that shares only its network.
    pub fn on_network(&self, program: impl AsRef<OsStr>) -> Result<Command> {
        let mut command = self.nsenter()?;
        command.arg(program);
        Ok(command)
    }

    /// Runs `ip` commands, one a line.
    pub async fn ip(&self, commands: &str) -> Result<()> {
        self.on_network("ip")?.args(["-batch", "-"]).run_with_input(commands).await.map(drop)
    }

    pub async fn mount(&self, args: impl IntoIterator<Item: AsRef<OsStr>>) -> Result<()> {
        self.command("mount")?.arg("--no-mtab").args(args).run().await.map(drop)
    }

    pub async fn stop(&self) -> Result<()> {
        self.holder.signal(Signal::KILL)?;
        self.holder.wait().await.map(drop)
    }

    fn nsenter(&self) -> Result<Command> {
        let mut nsenter = isolated("nsenter");
        nsenter.arg(format!("--target={}", self.pid()?)).arg("--net");
        Ok(nsenter)
    }
}
