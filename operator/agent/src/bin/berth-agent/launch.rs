//! Runs a command in another pod, in place of ssh.
//!
//! Output is paced by TCP alone. Input is also acknowledged, and only a few chunks may be under
//! way: so a command that reads nothing still gets its signals, and its caller's death is seen.

mod caller;
mod server;

use std::io;

use bytes::{Bytes, BytesMut};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

pub use self::caller::call;
pub use self::server::serve;

/// Called by this name, the agent stands in for ssh. Launchers add flags if the name has "ssh".
pub const STAND_IN: &str = "berth-rsh";

/// The stand-in's exit code when it has none from the command. It is the same as ssh's.
pub const UNREACHABLE: u8 = 255;

const CHUNK_SIZE: usize = 32 * 1024;

/// How many chunks of input may be unacknowledged.
const INPUT_WINDOW: usize = 8;

#[derive(Deserialize, Serialize)]
enum ToCommand {
    Input(Bytes),
    EndOfInput,
    Signal(i32),
}

#[derive(Deserialize, Serialize)]
enum FromCommand {
    Stdout(Bytes),
    Stderr(Bytes),
    InputTaken,
    /// The last message, sent once the command has ended and closed its output.
    Exited(u8),
}

/// What `source` has ready, or `None` at its end.
async fn read_chunk(source: &mut (impl AsyncRead + Unpin)) -> io::Result<Option<Bytes>> {
    let mut chunk = BytesMut::with_capacity(CHUNK_SIZE);
    let length = source.read_buf(&mut chunk).await?;
    Ok((length > 0).then(|| chunk.freeze()))
}
