//! Pods as processes. Tests wait for what a process prints or for its exit, never for a time.

use std::fs;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::atomic::{AtomicU8, Ordering};
use std::time::Duration;

use berth_agent::contract::{FAILURE_CODE, FAILURE_PREFIX};
use rustix::process::{Pid, Signal, kill_process, test_kill_process};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::{sleep, timeout};

pub const AGENT: &str = env!("CARGO_BIN_EXE_berth-agent");

/// Only a failing test waits this long. It is less than the agent allows for a handshake.
const PATIENCE: Duration = Duration::from_secs(25);

pub async fn soon<T>(what: &str, event: impl Future<Output = T>) -> T {
    let outcome = timeout(PATIENCE, event).await;
    outcome.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    soon(what, async {
        while !condition().await {
            sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// Waits until the process is dead and reaped.
pub async fn gone(pid: Pid) {
    until("a process to end", async || test_kill_process(pid).is_err()).await;
}

pub fn command(program: impl AsRef<Path>) -> Command {
    let mut command = Command::new(program.as_ref());
    command.env_clear().env("PATH", env!("PATH")).kill_on_drop(true);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

pub fn run(script: &str) -> Process {
    Process::start(command(AGENT).args(["run", "--", "sh", "-c", script]))
}

pub struct Process {
    pub child: Child,
    stdout: BufReader<ChildStdout>,
}

/// The exit code, and the output that had not been read yet.
#[derive(Debug, PartialEq)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub fn exited(code: i32, stdout: &str) -> Outcome {
    Outcome { code: Some(code), stdout: stdout.to_owned(), stderr: String::new() }
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let mut child = command.spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        Self { child, stdout }
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        let length = soon("a line", self.stdout.read_line(&mut line)).await;
        assert_ne!(length.unwrap(), 0, "the output has ended");
        line.trim_end().to_owned()
    }

    pub async fn printed_pid(&mut self) -> Pid {
        Pid::from_raw(self.line().await.parse().unwrap()).unwrap()
    }

    pub async fn type_line(&mut self, line: &str) {
        let stdin = self.child.stdin.as_mut().unwrap();
        stdin.write_all(format!("{line}\n").as_bytes()).await.unwrap();
    }

    pub fn signal(&self, signal: Signal) {
        let pid = Pid::from_raw(self.child.id().unwrap().cast_signed());
        kill_process(pid.unwrap(), signal).unwrap();
    }

    /// Closes stdin, and waits for the exit and the end of the output.
    pub async fn outcome(mut self) -> Outcome {
        let mut stdout = Vec::new();
        let rest = tokio::io::copy(&mut self.stdout, &mut stdout);
        let both = async { tokio::try_join!(self.child.wait_with_output(), rest) };
        let (output, _) = soon("the exit", both).await.unwrap();
        Outcome {
            code: output.status.code(),
            stdout: String::from_utf8(stdout).unwrap(),
            stderr: String::from_utf8(output.stderr).unwrap(),
        }
    }
}

/// One attempt of a job: its keys, and an address for each pod. Pod 0 leads.
pub struct Attempt {
    folder: TempDir,
    pub pods: Vec<SocketAddr>,
}

impl Attempt {
    pub fn of(size: usize) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, pem) in berth_agent::keys::generate().unwrap() {
            fs::write(folder.path().join(name), pem).unwrap();
        }
        symlink(AGENT, folder.path().join("berth-rsh")).unwrap();
        let pods = (0..size).map(|_| unused_address()).collect();
        Self { folder, pods }
    }

    /// A leader and a worker, whose gang has formed. The command ends with the leader's stdin.
    pub async fn running() -> (Self, Process, Process) {
        let attempt = Self::of(2);
        attempt.publish(&[1, 1]);
        let worker = attempt.work(1);
        let mut leader = attempt.lead("echo started; cat");
        assert_eq!(leader.line().await, "started");
        (attempt, leader, worker)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn host(&self, pod: usize) -> String {
        self.pods[pod].ip().to_string()
    }

    /// Puts a script in the folder where all of this attempt's processes start.
    pub async fn script(&self, name: &str, body: &str) {
        // Written by another process: one forked here while the file was open would keep it busy.
        let mut write = command("sh");
        write
            .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#])
            .arg(self.path(name))
            .arg(body);
        assert_eq!(Process::start(&mut write).outcome().await, exited(0, ""));
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    pub fn publish(&self, slots: &[u32]) {
        let line = |(pod, slots)| format!("{} {slots}\n", self.host(pod));
        self.publish_text(&String::from_iter(slots.iter().enumerate().map(line)));
    }

    /// Swaps a symlink, as the kubelet does.
    pub fn publish_text(&self, text: &str) {
        let version = self.path(&format!("gang.{}", text.len()));
        fs::write(&version, text).unwrap();
        symlink(version, self.path("gang.next")).unwrap();
        fs::rename(self.path("gang.next"), self.path("gang")).unwrap();
    }

    pub fn leader(&self, timeout: u32, script: &str) -> Command {
        let mut leader = self.agent(0, "lead");
        leader.arg("--gang").arg(self.path("gang"));
        leader.args(["--timeout", &timeout.to_string(), "--", "sh", "-c", script]);
        leader
    }

    pub fn lead(&self, script: &str) -> Process {
        Process::start(&mut self.leader(600, script))
    }

    pub fn work(&self, pod: usize) -> Process {
        Process::start(&mut self.agent(pod, "work"))
    }

    pub fn agent(&self, pod: usize, role: &str) -> Command {
        let mut agent = command(AGENT);
        agent.current_dir(self.folder.path()).env("POD", pod.to_string());
        agent.args([role, "--listen", &self.host(pod)]);
        agent.args(["--port", &self.pods[pod].port().to_string()]);
        agent.arg("--keys").arg(self.folder.path());
        agent.arg("--home").arg(self.path(&format!("home{pod}")));
        agent.arg("--termination-log").arg(self.path("termination-log"));
        agent
    }

    /// Calls `pod` with this attempt's keys, as mpirun would.
    pub fn launch(&self, pod: SocketAddr, script: &str) -> Process {
        let mut stand_in = command(self.path("berth-rsh"));
        stand_in.env("BERTH_AGENT_KEYS", self.folder.path());
        stand_in.env("BERTH_AGENT_TCP_PORT", pod.port().to_string());
        Process::start(stand_in.args(["-x", &pod.ip().to_string(), script]))
    }

    pub async fn listening(&self, pod: usize) {
        until("an agent", async || TcpStream::connect(self.pods[pod]).await.is_ok()).await;
    }

    /// Checks that `agent` failed as the operator expects it to, and returns the cause.
    pub async fn failure_of(&self, agent: Process) -> String {
        let Outcome { code, stdout, stderr } = agent.outcome().await;
        assert_eq!((code, stdout.as_str()), (Some(FAILURE_CODE.into()), ""), "{stderr}");
        let message = fs::read_to_string(self.path("termination-log")).unwrap();
        assert_eq!(Vec::from_iter(stderr.lines()), [&message]);
        message.strip_prefix(FAILURE_PREFIX).unwrap().to_owned()
    }
}

/// Spells this process's id, so that tests in other processes never share an address.
fn unused_address() -> SocketAddr {
    static NEXT_HOST: AtomicU8 = AtomicU8::new(2);
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    let host = NEXT_HOST.fetch_add(1, Ordering::Relaxed);
    (Ipv4Addr::new(127, middle, low, host), 17_420 + u16::from(high)).into()
}
