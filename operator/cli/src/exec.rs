//! `berth exec`, and the terminal of `submit --pty`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result, bail};
use berth_crds::hpc_job::MAIN_CONTAINER;
use clap::Args;
use futures::SinkExt;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Status};
use kube::{
    ResourceExt,
    api::{AttachParams, ListParams, TerminalSize},
};
use rustix::termios::{self, OptionalActions, Termios};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    signal::unix::{SignalKind, signal},
};

use crate::{
    cluster::Cluster,
    job::Job,
    logs::{Choice, is_running, latest},
};

const SHELL: [&str; 3] = ["/bin/sh", "-c", r#"exec "$(command -v bash || echo /bin/sh)""#];
const BUFFER: usize = 1 << 16;

#[derive(Args)]
#[command(
    after_help = "It enters the job's first running pod, unless you choose another, and exits with the command's code.

Examples:
  berth exec solve-48151623
  berth exec solve-48151623 --task 3 -- ps aux
  berth exec sweep-10842342 --index 7 -it -- top"
)]
pub struct Options {
    job: String,

    #[command(flatten)]
    choice: Choice,

    /// Pass standard input to the command. A shell always gets it
    #[arg(long, short = 'i')]
    stdin: bool,

    /// Give the command a terminal, and standard input. A shell always gets one
    #[arg(long, short)]
    tty: bool,

    /// [default: a shell]
    #[arg(last = true)]
    command: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Input {
    None,
    Bytes,
    /// If standard input is one.
    Terminal,
}

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<i32> {
        let job = Job::find(cluster, &self.job).await?;
        let Some(pod) = running_pod(cluster, &job, &self.choice).await? else {
            bail!("no such pod of {} runs. The job is {}", job.name_any(), job.state());
        };
        let (command, input) = match (self.command, self.tty, self.stdin) {
            (none, ..) if none.is_empty() => (SHELL.map(String::from).into(), Input::Terminal),
            (command, true, _) => (command, Input::Terminal),
            (command, _, true) => (command, Input::Bytes),
            (command, ..) => (command, Input::None),
        };
        run(cluster, &pod, command, input).await
    }
}

pub async fn running_pod(cluster: &Cluster, job: &Job, choice: &Choice) -> Result<Option<Pod>> {
    let pods =
        cluster.here::<Pod>().list(&ListParams::default().labels(&choice.selector(job)?)).await?;
    // The pod of a lost node still seems to run.
    Ok(latest(pods.items).find(|pod| is_running(pod) && pod.metadata.deletion_timestamp.is_none()))
}

/// Returns the command's exit code.
pub async fn run(cluster: &Cluster, pod: &Pod, command: Vec<String>, input: Input) -> Result<i32> {
    let tty = input == Input::Terminal && io::stdin().is_terminal();
    let params = AttachParams::default()
        .container(MAIN_CONTAINER)
        .stdin(input != Input::None)
        .tty(tty)
        .stderr(!tty);
    let params =
        params.max_stdin_buf_size(BUFFER).max_stdout_buf_size(BUFFER).max_stderr_buf_size(BUFFER);
    let process = cluster.here::<Pod>().exec(&pod.name_any(), command, &params).await;
    let mut process = process.with_context(|| format!("cannot enter pod {}", pod.name_any()))?;
    let _mode = tty.then(RawMode::enter).transpose()?;

    if let Some(mut stdin) = process.stdin() {
        tokio::spawn(async move {
            _ = tokio::io::copy(&mut tokio::io::stdin(), &mut stdin).await;
            stdin.shutdown().await
        });
    }
    if let Some(mut sizes) = process.terminal_size() {
        let mut resized = signal(SignalKind::window_change())?;
        tokio::spawn(async move {
            while let Ok(size) = termios::tcgetwinsize(io::stdin()) {
                _ = sizes.send(TerminalSize { width: size.ws_col, height: size.ws_row }).await;
                resized.recv().await;
            }
        });
    }
    let status = process.take_status().context("the command has no status")?;
    let (stdout, stderr) = (process.stdout(), process.stderr());
    let output = async {
        tokio::try_join!(pass_on(stdout, tokio::io::stdout()), pass_on(stderr, tokio::io::stderr()))
    };
    // Dying of a signal would leave the terminal raw.
    tokio::select! {
        output = output => output?,
        code = ending_signal() => return code,
    };
    exit_code(status.await.context("the connection to the pod broke")?)
}

/// Waits for a signal that would end this process, and returns the exit code that stands for it.
pub async fn ending_signal() -> Result<i32> {
    let kinds = [SignalKind::hangup(), SignalKind::interrupt(), SignalKind::terminate()];
    let wait = |kind: SignalKind| {
        Box::pin(async move {
            signal(kind)?.recv().await;
            Ok(128 + kind.as_raw_value())
        })
    };
    futures::future::select_all(kinds.map(wait)).await.0
}

async fn pass_on(
    from: Option<impl AsyncRead + Unpin>,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let Some(mut from) = from else { return Ok(()) };
    tokio::io::copy(&mut from, &mut to).await.map(drop)
}

fn exit_code(status: Status) -> Result<i32> {
    if status.status.as_deref() == Some("Success") {
        return Ok(0);
    }
    let mut causes = status.details.into_iter().flat_map(|details| details.causes).flatten();
    let code = causes.find(|cause| cause.reason.as_deref() == Some("ExitCode"));
    code.and_then(|cause| cause.message?.parse().ok()).context(status.message.unwrap_or_default())
}

/// While it lives, each key goes to the pod as it is typed.
struct RawMode(Termios);

impl RawMode {
    fn enter() -> io::Result<Self> {
        let before = termios::tcgetattr(io::stdin())?;
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self(before))
    }
}

impl Drop for RawMode {
    fn drop(&mut self) {
        _ = termios::tcsetattr(io::stdin(), OptionalActions::Drain, &self.0);
    }
}
