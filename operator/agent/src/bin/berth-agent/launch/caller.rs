//! The stand-in: the near end of a remote command.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;
use std::{env, future};

use anyhow::{Context, Result, bail};
use rustix::fs::Mode;
use rustix::process::{Resource, getrlimit, umask};
use tokio::io::{AsyncWrite, AsyncWriteExt};
use tokio::sync::Semaphore;
use tokio::time::{Instant, sleep};

use super::{FromCommand, INPUT_WINDOW, ToCommand, read_chunk};
use crate::allocation::Allocation;
use crate::gang::Member;
use crate::net::{Connection, Credentials, Launch, Receiver, Request, Sender};
use crate::options::StandIn;
use crate::process::Signals;

/// A launch waits out as long a network outage as an open connection does.
const PATIENCE: Duration = Duration::from_mins(4);
const PAUSE: Duration = Duration::from_millis(500);

/// Runs the remote command as if it were this process, and returns its exit code.
pub async fn call(options: StandIn) -> Result<u8> {
    let allocation = Allocation::load()?;
    let members = allocation.as_ref().map_or(&[][..], |it| it.gang.members());
    let (host, script) = parse(&options.words, members)?;
    let launch = Launch {
        script: allocation.iter().map(|_| limits().into()).chain([script]).collect::<OsString>(),
        directory: allocation.as_ref().and(env::current_dir().ok()).map(Into::into),
        variables: allocation.iter().flat_map(Allocation::exported).collect(),
    };
    let credentials = Credentials::load(&options.access.keys)?;
    let connection = connect(SocketAddr::new(host, options.access.port), &credentials)
        .await
        .with_context(|| format!("cannot reach {host}"))?;
    relay(launch, connection).await.with_context(|| format!("lost the command on {host}"))
}

/// Commands that give a remote shell this process's limits and umask, as a batch system would.
fn limits() -> String {
    let mask = umask(Mode::empty());
    umask(mask);
    let limits =
        [('s', Resource::Stack, 1024), ('n', Resource::Nofile, 1)].map(|(flag, resource, unit)| {
            let limit = getrlimit(resource)
                .current
                .map_or("unlimited".into(), |it| (it / unit).to_string());
            format!("ulimit -S -{flag} {limit}; ")
        });
    format!("{}umask {:o}; ", limits.concat(), mask.bits())
}

fn parse(words: &[OsString], members: &[Member]) -> Result<(IpAddr, OsString)> {
    let is_flag = |word: &&OsString| word.as_encoded_bytes().starts_with(b"-");
    let flags = words.iter().take_while(is_flag).count();
    let (host, command) = match &words[flags..] {
        [host, command @ ..] if !command.is_empty() => (host, command),
        _ => bail!("expected an address and a command"),
    };
    let named = members.iter().find(|member| *host == *member.host).map(|member| member.address);
    let Some(address) = named.or_else(|| host.to_str()?.parse().ok()) else {
        bail!("{host:?} is not an IP address: use those in the job's host file");
    };
    Ok((address, command.join(OsStr::new(" "))))
}

async fn connect(peer: SocketAddr, credentials: &Credentials) -> io::Result<Connection> {
    // Every agent was listening before the job began, so a refusal or a wrong key is for good.
    let is_final = |kind| matches!(kind, ErrorKind::ConnectionRefused | ErrorKind::InvalidData);
    let started = Instant::now();
    loop {
        match Connection::open(peer, credentials).await {
            Err(error) if !is_final(error.kind()) && started.elapsed() < PATIENCE => {
                sleep(PAUSE).await;
            }
            outcome => return outcome,
        }
    }
}

async fn relay(launch: Launch, mut connection: Connection) -> io::Result<u8> {
    let signals = Signals::catch()?;
    let sender = &connection.sender;
    sender.send(&Request::Launch(launch)).await?;

    let window = Semaphore::new(INPUT_WINDOW);
    let upstream = async {
        // If sending fails, the output that has already arrived is still to be printed.
        let _ = tokio::join!(send_input(sender, &window), send_signals(sender, signals));
        future::pending().await
    };
    tokio::select! {
        code = print_output(&mut connection.receiver, &window) => code,
        never = upstream => never,
    }
}

async fn print_output(receiver: &mut Receiver, window: &Semaphore) -> io::Result<u8> {
    let (mut stdout, mut stderr) = (tokio::io::stdout(), tokio::io::stderr());
    loop {
        match receiver.receive().await? {
            FromCommand::Stdout(chunk) => print(&mut stdout, &chunk).await?,
            FromCommand::Stderr(chunk) => print(&mut stderr, &chunk).await?,
            FromCommand::InputTaken => window.add_permits(1),
            FromCommand::Exited(code) => return Ok(code),
        }
    }
}

async fn print(stream: &mut (impl AsyncWrite + Unpin), chunk: &[u8]) -> io::Result<()> {
    stream.write_all(chunk).await?;
    stream.flush().await
}

async fn send_input(sender: &Sender, window: &Semaphore) -> io::Result<()> {
    let mut stdin = tokio::io::stdin();
    while let Ok(Some(chunk)) = read_chunk(&mut stdin).await {
        window.acquire().await.map_err(io::Error::other)?.forget();
        sender.send(&ToCommand::Input(chunk)).await?;
    }
    sender.send(&ToCommand::EndOfInput).await
}

async fn send_signals(sender: &Sender, mut signals: Signals) -> io::Result<()> {
    loop {
        let signal = signals.next().await;
        sender.send(&ToCommand::Signal(signal.as_raw())).await?;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parsed(words: &[&str]) -> Result<String, String> {
        parse(&Vec::from_iter(words.iter().map(OsString::from)), &[])
            .map(|(host, script)| format!("{host} runs {}", script.display()))
            .map_err(|error| error.to_string())
    }

    #[test]
    fn flags_before_the_host_are_skipped_and_later_ones_kept() {
        let words = ["-x", "-q", "fd00::2", "A=1 ;", "orted", "-mca", "ess"];
        assert_eq!(parsed(&words).unwrap(), "fd00::2 runs A=1 ; orted -mca ess");
    }

    #[test]
    fn a_name_or_a_missing_command_is_refused() {
        assert!(parsed(&["node7", "true"]).unwrap_err().contains("not an IP address"));
        assert!(parsed(&["-x", "10.0.0.1"]).unwrap_err().contains("a command"));
    }
}
