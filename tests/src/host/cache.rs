//! The per-user folder that keeps downloads and images between runs.

use std::env;
use std::fs::{self, File};
use std::path::{self, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use ring::digest::{SHA256, digest};

use super::claim::try_lock;
use super::progress;
use super::scratch::Scratch;
use crate::wait_for_within;

/// One folder of the cache. It is either whole or absent, whatever interrupts its making.
pub struct Entry(PathBuf);

impl Entry {
    /// The entry made by `recipe`. Changing the recipe makes a new one.
    pub fn new(name: &str, recipe: &str) -> Result<Self> {
        Ok(Self(root()?.join(format!("{name}-{}", &sha256(recipe.as_bytes())[..12]))))
    }

    /// The entry's folder. If it is missing, `make` builds it in a scratch folder and says where.
    pub async fn get_or_make(
        self,
        make: impl AsyncFnOnce(&Scratch) -> Result<PathBuf>,
    ) -> Result<PathBuf> {
        if self.0.exists() {
            return Ok(self.0);
        }
        let _lock = self.lock().await?;
        if !self.0.exists() {
            let scratch = Scratch::new_in(&root()?)?;
            fs::rename(make(&scratch).await?, &self.0)?;
        }
        Ok(self.0)
    }

    async fn lock(&self) -> Result<File> {
        let lock = File::create(self.0.with_extension("lock"))?;
        if !try_lock(&lock)? {
            let what = format!("another lab to make {}", self.0.display());
            progress(format_args!("Waiting for {what}"));
            let probe = || async { Ok(try_lock(&lock)?.then_some(())) };
            wait_for_within(Duration::from_hours(1), &what, probe).await?;
        }
        Ok(lock)
    }
}

pub fn sha256(bytes: &[u8]) -> String {
    let sum = digest(&SHA256, bytes);
    sum.as_ref().iter().map(|byte| format!("{byte:02x}")).collect()
}

fn root() -> Result<PathBuf> {
    let base = env::var_os("XDG_CACHE_HOME")
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))
        .context("set HOME or XDG_CACHE_HOME, for the lab to keep its tools in")?;
    // Under `sudo -E`, root shares the user's home and must not leave them a cache they cannot use.
    let user = rustix::process::geteuid().as_raw();
    let root = path::absolute(base.join(format!("berth-lab.{user}")))?;
    fs::create_dir_all(&root).with_context(|| format!("cannot make {}", root.display()))?;
    Ok(root)
}
