//! The signal that tells a program to save its work.
//!
//! Only processes with a handler get it. It would kill the others, and with them the job that it is
//! meant to save.

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use rustix::process::Signal;
use tokio::time::sleep;

use crate::deadline;
use crate::options::Warning;
use crate::process::listeners;

/// A preemption moves the deadline, and every second then counts.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

pub fn signal_named(name: &str) -> Result<Signal, &'static str> {
    Ok(match name {
        "USR1" => Signal::USR1,
        "USR2" => Signal::USR2,
        "HUP" => Signal::HUP,
        "INT" => Signal::INT,
        "QUIT" => Signal::QUIT,
        "ALRM" => Signal::ALARM,
        "TERM" => Signal::TERM,
        "URG" => Signal::URG,
        "XCPU" => Signal::XCPU,
        _ => return Err("no such warning signal"),
    })
}

/// Warns once each time that the deadline comes near, as soon as some process listens.
pub async fn give(Warning { signal, before }: Warning, deadline_file: PathBuf) {
    let Some(signal) = signal else { return };
    let mut is_given = false;
    loop {
        sleep(POLL_INTERVAL).await;
        let horizon = SystemTime::now() + Duration::from_secs(before);
        if deadline::read(&deadline_file).is_none_or(|deadline| horizon < deadline) {
            is_given = false;
        } else if !is_given {
            let listeners = listeners(signal);
            listeners.iter().for_each(|process| process.signal(signal));
            is_given = !listeners.is_empty();
        }
    }
}
