//! The processes of one remote command.

use std::time::Duration;

use rustix::process::{Pid, Signal};

use super::tree::{Process, Tree};

/// Time for an MPI daemon to remove its files. Nobody is waiting for its results any more.
const TIME_TO_CLEAN_UP: Duration = Duration::from_secs(2);

/// A process group, and whatever its members started. MPI gives each rank a group of its own.
#[derive(Clone, Copy)]
pub struct Family {
    group: i32,
}

impl Family {
    pub fn led_by(leader: Pid) -> Self {
        Self { group: leader.as_raw_pid() }
    }

    /// Signals the group alone, as a terminal would. An MPI daemon tells its ranks itself.
    pub fn signal_group(self, signal: Signal) {
        for process in Tree::read().iter().filter(|it| it.group == self.group) {
            process.signal(signal);
        }
    }

    /// Sends SIGTERM to all, and soon afterwards SIGKILL.
    pub async fn end(self) {
        let before = Tree::read();
        let warned = before.branches(|it| it.group == self.group);
        warned.values().for_each(|it| it.signal(Signal::TERM));
        tokio::time::sleep(TIME_TO_CLEAN_UP).await;

        // A rank whose parent has died meanwhile is known only from the first snapshot.
        let was_warned =
            |it: &Process| warned.get(&it.pid).is_some_and(|old| old.start_time == it.start_time);
        let after = Tree::read();
        let survivors = after.branches(|it| it.group == self.group || was_warned(it));
        survivors.values().for_each(|it| it.signal(Signal::KILL));
    }
}
