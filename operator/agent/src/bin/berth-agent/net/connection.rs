//! An authenticated connection that carries messages of bounded size.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use berth_agent::keys::PEER_NAME;
use bytes::Bytes;
use futures::{SinkExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{ReadHalf, WriteHalf};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio::time::timeout;
use tokio_rustls::{TlsAcceptor, TlsStream};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

use super::Credentials;

/// Room for the largest messages: a command of 128 KiB, or a gang of 40,000 pods.
const MAX_FRAME: usize = 1 << 20;

/// A caller starts afresh after this long, as TCP's own retries grow minutes apart.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// Generous, since a pod's CPU limit or a node's load can stall either end.
pub(super) const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(30);

/// A peer is given up after 4 minutes of unanswered probes: a shorter outage kills no job.
const KEEPALIVE: TcpKeepalive = TcpKeepalive::new()
    .with_time(Duration::from_secs(60))
    .with_interval(Duration::from_secs(10))
    .with_retries(24);

type Stream = TlsStream<TcpStream>;

pub struct Connection {
    pub sender: Sender,
    pub receiver: Receiver,
    /// This pod's address, as the peer knows it.
    pub own_address: IpAddr,
}

impl Connection {
    pub async fn open(peer: SocketAddr, credentials: &Credentials) -> io::Result<Self> {
        let socket = timeout(CONNECT_TIMEOUT, TcpStream::connect(peer)).await??;
        let name = PEER_NAME.try_into().map_err(io::Error::other)?;
        let handshake = credentials.connector.connect(name, socket);
        Self::new(timeout(HANDSHAKE_TIMEOUT, handshake).await??.into())
    }

    pub(super) async fn accept(socket: TcpStream, acceptor: &TlsAcceptor) -> io::Result<Self> {
        Self::new(acceptor.accept(socket).await?.into())
    }

    fn new(stream: Stream) -> io::Result<Self> {
        let (socket, _) = stream.get_ref();
        socket.set_nodelay(true)?;
        SockRef::from(socket).set_tcp_keepalive(&KEEPALIVE)?;
        let own_address = socket.local_addr()?.ip().to_canonical();

        let mut codec = LengthDelimitedCodec::new();
        codec.set_max_frame_length(MAX_FRAME);
        let (reader, writer) = tokio::io::split(stream);
        Ok(Self {
            sender: Sender(Mutex::new(FramedWrite::new(writer, codec.clone()))),
            receiver: Receiver(FramedRead::new(reader, codec)),
            own_address,
        })
    }
}

/// Several streams may share a sender; they take turns.
pub struct Sender(Mutex<FramedWrite<WriteHalf<Stream>, LengthDelimitedCodec>>);

impl Sender {
    /// Returns once the kernel has taken the message, so a slow peer slows the sender.
    pub async fn send(&self, message: &impl Serialize) -> io::Result<()> {
        let frame = postcard::to_vec(message).map_err(io::Error::other)?;
        if frame.len() > MAX_FRAME {
            let limit = MAX_FRAME >> 20;
            let cause = format!(
                "a command with its exported variables, or a gang's list, is over {limit} MiB"
            );
            return Err(io::Error::other(cause));
        }
        self.0.lock().await.send(Bytes::from(frame)).await
    }
}

pub struct Receiver(FramedRead<ReadHalf<Stream>, LengthDelimitedCodec>);

impl Receiver {
    /// The next message. The end of the connection is an error.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        match self.0.next().await {
            Some(Ok(frame)) => postcard::from_bytes(&frame).map_err(io::Error::other),
            Some(Err(error)) if error.kind() != io::ErrorKind::UnexpectedEof => Err(error),
            _ => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the other agent hung up")),
        }
    }

    pub async fn closed(&mut self) {
        while let Some(Ok(_)) = self.0.next().await {}
    }
}
