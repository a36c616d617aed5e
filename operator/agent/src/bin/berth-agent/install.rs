//! Hands the agent from Berth's image to the user's, through a shared volume.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{env, io};

use anyhow::{Context, Result};

/// Copies this program to `target`, for any uid to run.
pub fn copy_self(target: &Path) -> Result<()> {
    // An init container can run twice. Renaming replaces even a copy that is running.
    let partial = target.with_extension("partial");
    let copy = || -> io::Result<()> {
        fs::copy(env::current_exe()?, &partial)?;
        fs::set_permissions(&partial, Permissions::from_mode(0o755))?;
        fs::rename(&partial, target)
    };
    copy().with_context(|| format!("cannot install to {}", target.display()))
}
