//! How the agents of a gang talk: framed messages over mutual TLS, a connection for each request.

mod connection;
mod credentials;
mod listener;

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

pub use self::connection::{Connection, Receiver, Sender};
pub use self::credentials::Credentials;
pub use self::listener::Listener;
use crate::gang::Gang;

/// A caller's first message. There is no version: a gang's pods all install from the same image.
#[derive(Deserialize, Serialize)]
pub enum Request {
    /// The leader claims a worker, which answers [`Joined`] and lives as long as the connection.
    Join(Gang),
    /// The stand-in asks for a shell command to be run. See [`crate::launch`] for what follows.
    Launch(Launch),
}

#[derive(Deserialize, Serialize)]
pub struct Launch {
    pub script: OsString,
    /// It starts in its caller's directory, and with the variables that were set on the way to that.
    pub directory: Option<OsString>,
    pub variables: Vec<(OsString, OsString)>,
}

/// The worker is ready to launch ranks.
#[derive(Deserialize, Serialize)]
pub struct Joined;

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_requests() {
        let launch = Launch {
            script: "orted -mca ess".into(),
            directory: Some("/work".into()),
            variables: vec![("A".into(), "1".into())],
        };
        let gang = "10.0.0.1 2 n1 8\nfd00::1 1 n2 4".parse().unwrap();
        let encode = |request: &Request| postcard::to_vec(request).unwrap();
        let samples = &[Request::Join(gang), Request::Launch(launch)].each_ref().map(encode);
        berth_fuzz::Fuzz { cases: 5000, samples, tokens: "\u{1} \u{7f} \u{10ffff}" }.bytes(
            |frame| {
                let Ok(request) = postcard::from_bytes::<Request>(frame) else { return false };
                assert!(encode(&request).len() <= frame.len());
                if let Request::Join(gang) = request {
                    assert_eq!(gang.workers().len() + 1, gang.members().len());
                }
                true
            },
        );
    }
}
