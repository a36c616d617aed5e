//! Berth's operator as a process on this machine, where a test can watch and signal it.

use std::net::SocketAddr;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Context, Result};
use tokio::net::TcpStream;

use crate::control_plane::kubeconfig::{self, User};
use crate::host::daemon::Daemon;
use crate::host::port::ReservedPort;
use crate::workspace::under_test;
use crate::{BERTH_IMAGE, ControlPlane, NAMESPACE, Program, RELEASE, Run, Signal, wait_for};

/// Killed when dropped. A test that fails shows the end of its log, unless the test killed it.
pub struct Operator {
    daemon: Daemon,
    port: ReservedPort,
}

impl Operator {
    pub(crate) async fn start(plane: &ControlPlane, server: &str, args: &[&str]) -> Result<Self> {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let name = format!("operator-{}", STARTED.fetch_add(1, Ordering::Relaxed));

        let token = plane
            .kubectl()
            .args(["create", "token", RELEASE, "--namespace", NAMESPACE, "--duration=720h"])
            .run()
            .await
            .context("the operator needs the chart to be installed first")?;
        let file = format!("{name}.kubeconfig");
        let kubeconfig =
            kubeconfig::write_for(&plane.scratch, &file, server, User::Token(token.trim()))?;

        let port = ReservedPort::new()?;
        let mut command = plane.command(Program::Berth.build().await?);
        command
            .env("KUBECONFIG", kubeconfig)
            .envs(std::env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)))
            .args(["operator", "--namespace", NAMESPACE, "--agent-image", BERTH_IMAGE])
            .args(["--listen", &port.address.to_string()])
            .args(args);
        let operator = Self { daemon: plane.scratch.spawn(&name, &mut command)?, port };

        wait_for("the operator to listen", || async {
            let listening = TcpStream::connect(operator.address()).await.is_ok();
            Ok((listening || operator.exit_status()?.is_some()).then_some(()))
        })
        .await?;
        Ok(operator)
    }

    /// Where its health endpoints are.
    pub fn address(&self) -> SocketAddr {
        self.port.address
    }

    /// All that it has printed so far.
    pub fn log(&self) -> String {
        self.daemon.log()
    }

    /// Its resident memory.
    pub fn mebibytes(&self) -> Result<f64> {
        crate::host::mebibytes(self.pid()?, "VmRSS:")
    }

    pub(crate) fn pid(&self) -> Result<rustix::process::Pid> {
        self.daemon.pid()
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        self.daemon.signal(signal)
    }

    pub async fn kill(&self) -> Result<()> {
        self.daemon.kill().await
    }

    pub(crate) fn open_files(&self) -> Result<usize> {
        Ok(std::fs::read_dir(format!("/proc/{}/fd", self.pid()?.as_raw_pid()))?.count())
    }

    /// `None` while it runs.
    pub fn exit_status(&self) -> Result<Option<ExitStatus>> {
        self.daemon.exit_status()
    }

    pub async fn wait(&self) -> Result<ExitStatus> {
        self.daemon.wait().await
    }
}

impl Drop for Operator {
    fn drop(&mut self) {
        if under_test() && self.exit_status().ok().flatten().and_then(|it| it.signal()).is_none() {
            eprintln!("{}", self.daemon.tail(100));
        }
    }
}
