//! Folders that belong to a living process, so that what a dead one left can be told apart.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const PREFIX: &str = "berth-lab-";

/// A private folder and a lock on it, which the kernel releases however its holder ends.
pub struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    pub fn new_in(parent: &Path) -> Result<Self> {
        loop {
            let path = tempfile::Builder::new()
                .prefix(PREFIX)
                .permissions(Permissions::from_mode(0o700))
                .tempdir_in(parent)
                .with_context(|| format!("cannot make a folder in {}", parent.display()))?
                .keep();
            // Until it is locked, another process may take the folder for an abandoned one.
            if let Some(claim) = Self::take(path)? {
                return Ok(claim);
            }
        }
    }

    /// Takes over this user's folders in `parent` whose owners have died.
    pub fn abandoned_in(parent: &Path) -> impl Iterator<Item = Self> {
        let user = rustix::process::geteuid().as_raw();
        let entries = fs::read_dir(parent).into_iter().flatten().flatten();
        entries
            .filter(|entry| entry.file_name().to_string_lossy().starts_with(PREFIX))
            .filter(move |entry| entry.metadata().is_ok_and(|it| it.is_dir() && it.uid() == user))
            .filter_map(|entry| Self::take(entry.path()).ok()?)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn name(&self) -> &OsStr {
        self.path.file_name().unwrap_or_default()
    }

    fn take(path: PathBuf) -> Result<Option<Self>> {
        let lock = match File::open(&path) {
            Err(_) if !path.exists() => return Ok(None),
            opened => opened?,
        };
        let taken = try_lock(&lock)? && path.exists();
        Ok(taken.then_some(Self { path, _lock: lock }))
    }
}

/// Whether `file` was free, and is now locked until it closes.
pub fn try_lock(file: &File) -> Result<bool> {
    match file.try_lock() {
        Ok(()) => Ok(true),
        Err(fs::TryLockError::WouldBlock) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lab_folders_without_an_owner_are_abandoned() -> Result<()> {
        let parent = tempfile::tempdir()?;
        let _held = Claim::new_in(parent.path())?;
        let left = parent.path().join("berth-lab-left");
        fs::create_dir(&left)?;
        fs::create_dir(parent.path().join("unrelated"))?;
        std::os::unix::fs::symlink("unrelated", parent.path().join("berth-lab-link"))?;

        let found: Vec<_> = Claim::abandoned_in(parent.path()).map(|it| it.path).collect();
        assert_eq!(found, [left]);
        Ok(())
    }
}
