//! Every pod of a gang but the first.

use anyhow::{Context, Result};

use crate::gang::Gang;
use crate::net::{Connection, Credentials, Joined, Listener, Request};
use crate::options::{Pod, UserCommand};
use crate::process::{Supervisor, TERMINATED};
use crate::{environment, launch, output};

/// Starts what launchers ask for, while the leader lives.
pub async fn work(pod: Pod) -> Result<u8> {
    let mut supervisor = Supervisor::new()?;
    let credentials = Credentials::load(&pod.access.keys)?;
    let mut listener = Listener::bind(&pod, &credentials)?;

    let (gang, mut leader) = tokio::select! {
        call = leaders_call(&mut listener) => call,
        () = supervisor.terminated() => return Ok(TERMINATED),
    };
    let environment = environment::prepare(&pod, &gang, leader.own_address)?;
    tokio::spawn(launch::serve(listener, supervisor.children(), environment));

    // The leader says no more. Done, killed or cut off, it ends the connection and so this pod.
    let leader_gone = async {
        if leader.sender.send(&Joined).await.is_ok() {
            leader.receiver.closed().await;
        }
    };
    supervisor.stay_until(leader_gone).await;
    Ok(0)
}

/// Runs a command of its own, once the leader has said where the others are.
pub async fn follow(pod: Pod, command: UserCommand) -> Result<u8> {
    let mut supervisor = Supervisor::new()?;
    let mut listener = Listener::bind(&pod, &Credentials::load(&pod.access.keys)?)?;
    let (gang, leader) = tokio::select! {
        call = leaders_call(&mut listener) => call,
        () = supervisor.terminated() => return Ok(TERMINATED),
    };
    let environment = environment::prepare(&pod, &gang, leader.own_address)?;
    leader.sender.send(&Joined).await.context("lost the first pod")?;
    Ok(output::run(supervisor, command, environment).await)
}

async fn leaders_call(listener: &mut Listener) -> (Gang, Connection) {
    loop {
        if let (Request::Join(gang), connection) = listener.next().await {
            return (gang, connection);
        }
    }
}
