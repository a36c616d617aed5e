//! A folder and a group of processes that cannot outlive their owner.

use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Stdio};
use std::time::Duration;
use std::{env, io, thread};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::Command;

use super::claim::Claim;
use super::daemon::Daemon;

/// Does the work of `Drop` for an owner that was killed, which it learns from its input closing.
/// It leads the process group, so it must leave that group before killing it.
const WARDEN: &str = r#"
    trap '' HUP
    read -r _
    setsid sh -c 'kill -KILL "-$0"; sleep 1; rm -rf -- "$1"' $$ "$0"
    exit
"#;

pub struct Scratch {
    folder: Claim,
    warden: Child,
}

impl Scratch {
    /// On tmpfs if there is one, where etcd's syncs cost nothing.
    pub fn new() -> Result<Self> {
        Self::new_in(Path::new("/dev/shm")).or_else(|_| Self::new_in(&env::temp_dir()))
    }

    pub fn new_in(parent: &Path) -> Result<Self> {
        for abandoned in Claim::abandoned_in(parent) {
            remove_when_idle(|| fs::remove_dir_all(abandoned.path()));
        }
        let folder = Claim::new_in(parent)?;
        let warden = std::process::Command::new("sh")
            .args(["-c", WARDEN])
            .arg(folder.path())
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .context("cannot start sh")?;
        Ok(Self { folder, warden })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Writes a file, and the folders above it.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> Result<PathBuf> {
        let path = self.path().join(name);
        fs::create_dir_all(path.parent().unwrap_or(self.path()))?;
        fs::write(&path, contents).with_context(|| format!("cannot write {}", path.display()))?;
        Ok(path)
    }

    /// Makes `command` run in this folder, and end when it is removed.
    pub fn adopt<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let group = Pid::from_child(&self.warden).as_raw_pid();
        command.current_dir(self.path()).process_group(group)
    }

    /// Starts a server, whose output goes to `NAME.log`.
    pub fn spawn(&self, name: &str, command: &mut Command) -> Result<Daemon> {
        let log = self.path().join(format!("{name}.log"));
        let output = File::options().create(true).append(true).open(&log)?;
        let child = self
            .adopt(command)
            .stdin(Stdio::null())
            .stdout(output.try_clone()?)
            .stderr(output)
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start {name}"))?;
        Ok(Daemon::new(name, child, log))
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let _ = kill_process_group(Pid::from_child(&self.warden), Signal::KILL);
        let _ = self.warden.wait();
        remove_when_idle(|| fs::remove_dir_all(self.path()));
    }
}

/// Retries `remove` while killed processes let go. What stays is swept at the next start.
pub fn remove_when_idle(remove: impl Fn() -> io::Result<()>) {
    use io::ErrorKind::{DirectoryNotEmpty, ResourceBusy};
    for _ in 0..500 {
        match remove().map_err(|error| error.kind()) {
            Err(DirectoryNotEmpty | ResourceBusy) => thread::sleep(Duration::from_millis(20)),
            _ => return,
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::process::ExitStatusExt;

    use super::*;
    use crate::wait_for;

    #[tokio::test]
    async fn dropping_it_ends_its_processes_and_removes_it() -> Result<()> {
        let scratch = Scratch::new()?;
        let sleeper = scratch.spawn("sleep", Command::new("sleep").arg("600"))?;
        let path = scratch.path().to_owned();
        drop(scratch);

        assert!(!path.exists());
        assert_eq!(sleeper.wait().await?.signal(), Some(9));
        Ok(())
    }

    #[tokio::test]
    async fn the_warden_cleans_up_for_an_owner_that_died() -> Result<()> {
        let mut scratch = Scratch::new()?;
        let sleeper = scratch.spawn("sleep", Command::new("sleep").arg("600"))?;
        drop(scratch.warden.stdin.take());

        assert_eq!(sleeper.wait().await?.signal(), Some(9));
        wait_for("the folder to go", || async { Ok((!scratch.path().exists()).then_some(())) })
            .await
    }
}
