//! Hands the agent from Berth's image to the user's, through a shared volume.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, io};

use anyhow::{Context, Result};
use berth_agent::contract::HOSTS_COPY;

/// Copies this program to `target`, for any uid to run, and /etc/hosts for any to add to.
pub fn copy_self(target: &Path) -> Result<()> {
    // An init container can run twice. Renaming replaces even a copy that is running.
    let partial = target.with_extension("partial");
    let copy = || -> io::Result<()> {
        fs::copy(env::current_exe()?, &partial)?;
        fs::set_permissions(&partial, Permissions::from_mode(0o755))?;
        fs::rename(&partial, target)?;
        let hosts = target.with_file_name(HOSTS_COPY);
        fs::copy("/etc/hosts", &hosts)?;
        fs::set_permissions(hosts, Permissions::from_mode(0o666))
    };
    copy().with_context(|| format!("cannot install to {}", target.display()))
}
