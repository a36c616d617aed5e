//! The only way into a cluster's network: a loopback port that leads to its API server.

use std::fs::File;
use std::net::{Ipv4Addr, SocketAddr};
use std::os::fd::AsFd;
use std::{io, thread};

use anyhow::{Context, Result};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Builder;
use tokio::sync::oneshot;

use super::sandbox::Sandbox;

/// Closes when dropped. It only copies bytes, so callers still need the API server's credentials.
pub struct Tunnel {
    pub entrance: SocketAddr,
    _close: oneshot::Sender<()>,
}

impl Tunnel {
    pub async fn open(sandbox: &Sandbox, exit: SocketAddr) -> Result<Self> {
        let network = File::open(format!("/proc/{}/ns/net", sandbox.pid()?))?;
        let (report, opened) = oneshot::channel();
        let (close, closed) = oneshot::channel();
        // A socket stays in the network namespace that its thread was in when it was made. So one
        // thread can listen outside, move in, and connect inside.
        thread::spawn(move || {
            let runtime = Builder::new_current_thread().enable_all().build()?;
            runtime.block_on(async {
                let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
                move_into_link_name_space(network.as_fd(), Some(LinkNameSpaceType::Network))?;
                let _ = report.send(listener.local_addr()?);
                tokio::spawn(serve(listener, exit));
                let _ = closed.await;
                io::Result::Ok(())
            })
        });
        let entrance = opened.await.context("cannot open a port to the cluster's network")?;
        Ok(Self { entrance, _close: close })
    }
}

async fn serve(listener: TcpListener, exit: SocketAddr) {
    while let Ok((outside, _)) = listener.accept().await {
        tokio::spawn(carry(outside, exit));
    }
}

async fn carry(mut outside: TcpStream, exit: SocketAddr) -> io::Result<()> {
    let mut inside = TcpStream::connect(exit).await?;
    outside.set_nodelay(true)?;
    inside.set_nodelay(true)?;
    tokio::io::copy_bidirectional(&mut outside, &mut inside).await.map(drop)
}
