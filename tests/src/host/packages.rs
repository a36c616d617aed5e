//! The few programs that the lab needs from the machine's own distribution.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use tokio::process::Command;

use super::command::{Run, isolated, search_path};
use super::scratch::Scratch;
use super::{is_root, progress};

/// A Debian package, and a command that succeeds where it, or its equivalent, is installed.
pub struct Package {
    name: &'static str,
    probe: &'static [&'static str],
}

pub const PIP: Package =
    Package { name: "python3-pip", probe: &["python3", "-m", "pip", "--version"] };

pub const CHROMEDRIVER: Package =
    Package { name: "chromium-driver", probe: &["chromedriver", "--version"] };

pub const LUA: Package = Package { name: "lua5.1", probe: &["lua5.1", "-v"] };

pub const DEBOOTSTRAP: Package =
    Package { name: "debootstrap", probe: &["debootstrap", "--version"] };
pub const DPKG: Package = Package { name: "dpkg", probe: &["dpkg-deb", "--version"] };
pub const IPROUTE: Package = Package { name: "iproute2", probe: &["ip", "-Version"] };
pub const MOUNT: Package = Package { name: "mount", probe: &["mount", "--version"] };
pub const UTIL_LINUX: Package = Package { name: "util-linux", probe: &["setpriv", "--version"] };

/// Installs what is missing where it can, and otherwise says what to install.
pub async fn require(packages: &[Package]) -> Result<()> {
    let mut missing = Vec::new();
    for Package { name, probe } in packages {
        if system(probe[0]).args(&probe[1..]).run().await.is_err() {
            missing.push(*name);
        }
    }
    if missing.is_empty() {
        return Ok(());
    }
    let names = missing.join(" ");
    let advice = format!("the lab needs these packages, as Debian names them: {names}");
    ensure!(is_root() && isolated("apt-get").arg("--version").run().await.is_ok(), advice);

    progress(format_args!("Installing {names} with apt-get"));
    // One unreachable source fails the update, though the others may have what is wanted.
    let _ = apt_get().arg("update").run().await;
    let install = ["install", "--yes", "--no-install-recommends", "--no-remove"];
    apt_get().args(install).args(missing).run().await.context(advice)?;
    Ok(())
}

/// Returns a folder with a package's files, and installs nothing.
pub async fn unpack(name: &str, scratch: &Scratch) -> Result<PathBuf> {
    let _ = apt_get().arg("update").run().await;
    scratch.adopt(&mut apt_get()).args(["download", name]).run().await?;
    scratch.adopt(&mut system("sh")).args(["-c", "dpkg-deb --extract ./*.deb files"]).run().await?;
    Ok(scratch.path().join("files"))
}

/// A program of the distribution, with the user's proxy and certificate settings.
pub fn system(program: &str) -> Command {
    let mut command = Command::new(program);
    command.env("PATH", search_path());
    command
}

fn apt_get() -> Command {
    let mut command = system("apt-get");
    command.env("DEBIAN_FRONTEND", "noninteractive").args(["-o", "DPkg::Lock::Timeout=300"]);
    command
}
