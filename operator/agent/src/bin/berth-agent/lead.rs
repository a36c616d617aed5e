//! The first pod of a gang: gathers the workers, then runs the command.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::join_all;
use rustix::process::{Resource, getrlimit, setrlimit};
use tokio::time::{Instant, sleep, timeout};

use crate::gang::Gang;
use crate::net::{Connection, Credentials, Joined, Listener, Request};
use crate::options::Lead;
use crate::process::{Supervisor, TERMINATED};
use crate::{environment, launch, output};

/// The pause between calls to a worker doubles from the first of these to the second.
const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// The kubelet keeps 4 KiB of a termination message, and a person reads less.
const HOSTS_NAMED: usize = 16;

pub async fn lead(options: Lead) -> Result<u8> {
    let mut supervisor = Supervisor::new()?;
    let credentials = Credentials::load(&options.first.pod.access.keys)?;
    let listener = Listener::bind(&options.first.pod, &credentials)?;

    // Workers stay for as long as these connections do.
    let (gang, _workers) = tokio::select! {
        gathered = gather(&options, &credentials) => gathered?,
        () = supervisor.terminated() => return Ok(TERMINATED),
    };
    let environment = environment::prepare(&options.first.pod, &gang, gang.leader().address)?;

    tokio::spawn(launch::serve(listener, supervisor.children(), environment.clone()));
    Ok(output::run(supervisor, options.first.command, environment).await)
}

async fn gather(options: &Lead, credentials: &Credentials) -> Result<(Gang, Vec<Connection>)> {
    let seconds = options.timeout;
    let started = Instant::now();
    let time_left = || Duration::from_secs(seconds).saturating_sub(started.elapsed());

    let file = options.first.gang.display();
    let Ok(gang) = timeout(time_left(), Gang::published(&options.first.gang)).await else {
        bail!("the gang's addresses did not reach {file} within {seconds} s");
    };
    let gang = gang.with_context(|| format!("cannot read the gang from {file}"))?;
    allow_connections(gang.workers().len());

    let calls = gang.workers().iter().map(|worker| {
        let address = SocketAddr::new(worker.address, options.first.pod.access.port);
        enlist(address, &gang, credentials, time_left())
    });
    let mut connections = Vec::new();
    let mut absent = Vec::new();
    for (worker, outcome) in gang.workers().iter().zip(join_all(calls).await) {
        match outcome {
            Ok(connection) => connections.push(connection),
            Err(cause) => absent.push((worker.address, cause)),
        }
    }
    if !absent.is_empty() {
        let (count, size, list) = (absent.len(), gang.members().len(), roll(&absent));
        bail!("{count} of {size} pods did not answer within {seconds} s: {list}");
    }
    Ok((gang, connections))
}

/// Calls a worker until it joins, or returns why the last call failed.
///
/// No failure is final: the address may still belong to a pod of an earlier attempt.
async fn enlist(
    worker: SocketAddr,
    gang: &Gang,
    credentials: &Credentials,
    patience: Duration,
) -> Result<Connection, String> {
    let call = || async {
        let mut connection = Connection::open(worker, credentials).await?;
        connection.sender.send(&Request::Join(gang.clone())).await?;
        connection.receiver.receive().await.map(|Joined| connection)
    };
    let mut cause = "no reply".to_owned();
    let keep_calling = async {
        let mut pause = FIRST_PAUSE;
        loop {
            match call().await {
                Ok(connection) => return connection,
                Err(error) => cause = error.to_string(),
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    };
    timeout(patience, keep_calling).await.map_err(|_| cause)
}

/// Lists absent workers on one line, grouped by cause.
fn roll(absent: &[(IpAddr, String)]) -> String {
    let (named, others) = absent.split_at(HOSTS_NAMED.min(absent.len()));
    let mut by_cause = BTreeMap::<_, Vec<_>>::new();
    for (address, cause) in named {
        by_cause.entry(cause).or_default().push(address.to_string());
    }
    let mut parts: Vec<_> =
        by_cause.iter().map(|(cause, hosts)| format!("{}: {cause}", hosts.join(", "))).collect();
    if !others.is_empty() {
        parts.push(format!("and {} more", others.len()));
    }
    parts.join("; ")
}

/// A container often starts with a soft limit of 1,024 open files, which a large gang exceeds.
fn allow_connections(workers: usize) {
    const OTHER_FILES: u64 = 512;
    let mut limit = getrlimit(Resource::Nofile);
    let wanted = (workers as u64 + OTHER_FILES).min(limit.maximum.unwrap_or(u64::MAX));
    limit.current = limit.current.map(|current| current.max(wanted));
    // If it stays too low, the calls that fail will say so.
    let _ = setrlimit(Resource::Nofile, limit);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn absent(host: u8, cause: &str) -> (IpAddr, String) {
        ([10, 0, 0, host].into(), cause.to_owned())
    }

    #[test]
    fn absent_workers_are_grouped_by_cause() {
        let absent = [absent(1, "refused"), absent(2, "no reply"), absent(3, "refused")];
        assert_eq!(roll(&absent), "10.0.0.2: no reply; 10.0.0.1, 10.0.0.3: refused");
    }

    #[test]
    fn a_long_roll_is_cut_short() {
        let absent: Vec<_> = (1..=200).map(|host| absent(host, "refused")).collect();
        assert!(roll(&absent).ends_with(", 10.0.0.16: refused; and 184 more"));
    }
}
