//! Runs programs side by side, and passes their output on in whole lines.

use std::io::{self, IsTerminal, Write};
use std::os::unix::process::ExitStatusExt;
use std::pin::pin;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use futures::future::{FusedFuture, join};
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::process::{Signals, shell_code, termination};

/// A longer line may be broken by another task's.
const LONGEST_LINE: usize = 1 << 16;

/// A prompt or a progress bar has no end of line, and is passed on after this long.
const PATIENCE: Duration = Duration::from_millis(500);

/// For how long a task's output may go on after the task.
const LINGER: Duration = Duration::from_secs(2);

/// Returns the highest exit code, as srun does. `label` goes before each line.
pub async fn run(commands: Vec<Command>, label: &str, stops_at_failure: bool) -> Result<u8> {
    let mut signals = Signals::catch()?;
    // Each program and its children form a group, unless that would bar it from the terminal.
    let has_groups = !io::stdin().is_terminal();
    let kill = move |pid, signal| {
        // A warning would be fatal to a child that has no handler for it.
        let is_for_all =
            has_groups && [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT].contains(&signal);
        _ = if is_for_all { kill_process_group(pid, signal) } else { kill_process(pid, signal) }
    };
    let (mut running, mut pids) = (FuturesUnordered::new(), Vec::new());
    for (nth, mut command) in commands.into_iter().enumerate() {
        if has_groups {
            command.process_group(0);
        }
        let spawned =
            command.stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true).spawn();
        let mut child = spawned
            .with_context(|| format!("cannot run {}", command.as_std().get_program().display()))?;
        pids.push(child.id().and_then(|id| Pid::from_raw(id.cast_signed())));
        let (stdout, stderr) =
            child.stdout.take().zip(child.stderr.take()).expect("both are piped");
        running.push(async move {
            let mut output = pin!(
                join(copy(stdout, io::stdout(), label), copy(stderr, io::stderr(), label)).fuse()
            );
            let status = tokio::select! {
                status = child.wait() => status,
                _ = &mut output => child.wait().await,
            };
            if !output.is_terminated() {
                tokio::select! { biased; _ = output => {}, () = give_up_on_leftovers() => {} }
            }
            (nth, status)
        });
    }
    let tell =
        |pids: &[Option<Pid>], signal| pids.iter().flatten().for_each(|&pid| kill(pid, signal));
    let mut worst = 0;
    loop {
        tokio::select! {
            signal = signals.next() => tell(&pids, signal),
            ended = running.next() => {
                let Some((nth, status)) = ended else { return Ok(worst) };
                let status = status?;
                pids[nth] = None;
                // The others then die of the signal, which says nothing of the cause.
                if !(stops_at_failure && worst > 0) {
                    worst = worst.max(shell_code(status.signal(), status.code()));
                }
                if stops_at_failure && worst > 0 {
                    tell(&pids, Signal::TERM);
                }
            }
        }
    }
}

/// What a task leaves in the background may hold its output open for ever. When the pod is ending,
/// that may be a program that is saving its work.
async fn give_up_on_leftovers() {
    sleep(LINGER).await;
    if termination::is_announced() {
        std::future::pending().await
    }
}

/// Ends early if nobody reads, and the program then finds its own pipe broken.
async fn copy(mut from: impl AsyncRead + Unpin, mut to: impl Write, label: &str) {
    let (mut pending, mut is_mid_line) = (Vec::new(), false);
    loop {
        pending.reserve(LONGEST_LINE / 4);
        let patience = if pending.is_empty() { Duration::MAX } else { PATIENCE };
        let read = timeout(patience, from.read_buf(&mut pending)).await;
        let has_ended = matches!(read, Ok(Ok(0) | Err(_)));
        let whole = match pending.iter().rposition(|&byte| byte == b'\n') {
            _ if has_ended || read.is_err() => pending.len(),
            Some(end) => end + 1,
            None if pending.len() >= LONGEST_LINE => pending.len(),
            None => 0,
        };
        let mut text = Vec::with_capacity(whole);
        for line in pending[..whole].split_inclusive(|&byte| byte == b'\n') {
            text.extend(if is_mid_line { "" } else { label }.as_bytes());
            text.extend(line);
            is_mid_line = !line.ends_with(b"\n");
        }
        pending.drain(..whole);
        if to.write_all(&text).and_then(|()| to.flush()).is_err() || has_ended {
            return;
        }
    }
}
