//! Accepts calls. Whoever lacks the key is dropped without a word, and delays nobody.

use std::collections::VecDeque;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::time::Duration;

use anyhow::{Context, Result};
use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;

use super::connection::HANDSHAKE_TIMEOUT;
use super::{Connection, Credentials, Request};
use crate::options::Pod;

/// Beyond this many unproven callers the oldest is dropped. So idle ones can neither use up the
/// agent's file descriptors nor keep a newcomer out.
const MAX_HANDSHAKES: usize = 256;

const BACKLOG: i32 = 1024;

/// `accept` fails when memory or descriptors run short, and would fail again at once.
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(50);

type Call = (Request, Connection);

pub struct Listener(mpsc::UnboundedReceiver<Call>);

impl Listener {
    pub fn bind(pod: &Pod, credentials: &Credentials) -> Result<Self> {
        let port = pod.access.port;
        let socket = match pod.listen {
            Some(address) => listen(address, port),
            // A node may have no IPv6 at all.
            None => listen(Ipv6Addr::UNSPECIFIED.into(), port)
                .or_else(|_| listen(Ipv4Addr::UNSPECIFIED.into(), port)),
        };
        let socket = socket.with_context(|| format!("cannot listen on port {port}"))?;
        let (calls, queue) = mpsc::unbounded_channel();
        tokio::spawn(accept(socket, credentials.acceptor.clone(), calls));
        Ok(Self(queue))
    }

    /// The next call from a member of the gang.
    pub async fn next(&mut self) -> Call {
        self.0.recv().await.expect("the accept loop never ends")
    }
}

fn listen(address: IpAddr, port: u16) -> io::Result<TcpListener> {
    let address = SocketAddr::new(address, port);
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(false)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

async fn accept(listener: TcpListener, acceptor: TlsAcceptor, calls: mpsc::UnboundedSender<Call>) {
    let mut handshakes = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(PAUSE_AFTER_ERROR).await;
            continue;
        };
        handshakes.retain(|handshake| !handshake.is_finished());
        if handshakes.len() == MAX_HANDSHAKES
            && let Some(oldest) = handshakes.pop_front()
        {
            oldest.abort();
        }
        let (acceptor, calls) = (acceptor.clone(), calls.clone());
        handshakes.push_back(tokio::spawn(async move {
            if let Ok(Ok(call)) = timeout(HANDSHAKE_TIMEOUT, greet(socket, &acceptor)).await {
                let _ = calls.send(call);
            }
        }));
    }
}

async fn greet(socket: TcpStream, acceptor: &TlsAcceptor) -> io::Result<Call> {
    let mut connection = Connection::accept(socket, acceptor).await?;
    Ok((connection.receiver.receive().await?, connection))
}
