//! An interactive job: its command hosts one visit, and ends with the visitor's shell.
//!
//! The shell is started by Kubernetes' exec, which gives it a terminal but none of the variables
//! that the agent and the prologue have set. So the host hands those over.
//!
//! A container runtime leaves a terminal open when its client has gone. So a second exec, the
//! tether, listens to the client, and tells the host when that has gone.

use std::env;
use std::ffi::OsString;
use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::time::Duration;

use anyhow::{Context, Result};
use berth_agent::contract::HEARTBEAT;
use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::process::Command;
use tokio::time::{sleep, timeout};

use crate::mpi::shell;
use crate::options::home;
use crate::process::{Signals, cannot_run, shell_code};

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// The container ends with the host, and the visitor's last output must be on its way by then.
const FAREWELL: Duration = Duration::from_millis(500);

const MISSED_BEATS: u32 = 10;

const VISIT: &str = "visit";
const HANGUP: &str = "hangup";

pub async fn host(seconds: u64) -> Result<u8> {
    let hangup = UnixListener::bind(home().join(HANGUP))?;
    let listener = UnixListener::bind(home().join(VISIT))?;
    let Ok(visit) = timeout(Duration::from_secs(seconds), listener.accept()).await else {
        eprintln!("berth: nobody came to this interactive job within {seconds} s");
        return Ok(1);
    };
    let (mut visitor, _) = visit?;
    visitor.write_all(&postcard::to_vec(&Vec::from_iter(env::vars_os()))?).await?;
    visitor.shutdown().await?;
    let code = tokio::select! {
        biased;
        code = visitor.read_u8() => code.ok(),
        _ = hangup.accept() => None,
    };
    sleep(FAREWELL).await;
    Ok(code.unwrap_or(shell_code(Some(Signal::HUP.as_raw()), None)))
}

pub async fn tether() -> Result<u8> {
    let mut client = tokio::io::stdin();
    while let Ok(Ok(_)) = timeout(HEARTBEAT * MISSED_BEATS, client.read_u8()).await {}
    call(HANGUP).await.map(|_| 0)
}

/// The gang may still be gathering. If it never does, this container ends.
async fn call(socket: &str) -> Result<UnixStream> {
    loop {
        match UnixStream::connect(home().join(socket)).await {
            Err(error) if error.kind() == ErrorKind::NotFound => sleep(POLL_INTERVAL).await,
            host => return host.context("this job's visit is over"),
        }
    }
}

pub async fn enter(words: Vec<OsString>) -> Result<u8> {
    let mut host = call(VISIT).await?;
    let mut bytes = Vec::new();
    host.read_to_end(&mut bytes).await?;
    let variables: Vec<(OsString, OsString)> = postcard::from_bytes(&bytes)?;

    let mut signals = Signals::catch()?;
    let program = words.first().cloned().unwrap_or(shell().into());
    let code = match Command::new(&program).args(words.iter().skip(1)).envs(variables).spawn() {
        Err(error) => cannot_run(&program, &error),
        Ok(mut child) => loop {
            tokio::select! {
                status = child.wait() => break status.map(|it| shell_code(it.signal(), it.code()))?,
                // The terminal sends its other signals to the program too.
                signal = signals.next() => {
                    let pid = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
                    pid.filter(|_| signal == Signal::HUP).into_iter().for_each(|pid| _ = kill_process(pid, signal));
                }
            }
        },
    };
    host.write_u8(code).await?;
    Ok(code)
}
