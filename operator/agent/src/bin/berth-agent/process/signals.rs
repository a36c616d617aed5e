//! The signals that the agent passes on, and does not die of.

use std::io;

use futures::stream::{self, BoxStream, SelectAll, StreamExt};
use rustix::process::Signal;
use tokio::signal::unix::{SignalKind, signal};

const CAUGHT: [Signal; 8] = [
    Signal::TERM,
    Signal::INT,
    Signal::HUP,
    Signal::QUIT,
    Signal::USR1,
    Signal::USR2,
    Signal::ALARM,
    Signal::CONT,
];

pub struct Signals(SelectAll<BoxStream<'static, Signal>>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let mut all = SelectAll::new();
        for caught in CAUGHT {
            let mut deliveries = signal(SignalKind::from_raw(caught.as_raw()))?;
            let deliveries = stream::poll_fn(move |context| deliveries.poll_recv(context));
            // Both the kubelet and the deadline send SIGTERM, and a second could spoil a checkpoint.
            let heeded = if caught == Signal::TERM { 1 } else { usize::MAX };
            all.push(deliveries.take(heeded).map(move |()| caught).boxed());
        }
        Ok(Self(all))
    }

    pub async fn next(&mut self) -> Signal {
        self.0.next().await.expect("signal streams never end")
    }
}
