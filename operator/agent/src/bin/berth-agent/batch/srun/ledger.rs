//! The cores that running steps hold, so that steps in the background queue for them.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use itertools::Itertools;
use tokio::time::sleep;

use super::layout::Wish;
use crate::options::home;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// In each step's folder. It is locked for as long as the step's srun lives.
const CORES_FILE: &str = "cores";

pub struct Claim {
    /// By node.
    pub tasks: Vec<u32>,
    /// For the step's own files.
    pub folder: PathBuf,
    _lock: File,
}

impl Claim {
    pub async fn wait_for(wish: &Wish, overlaps: bool) -> io::Result<Self> {
        let steps = home().join("steps");
        fs::create_dir_all(&steps)?;
        let lock =
            |name| File::create(home().join(name)).and_then(|file| file.lock().map(|()| file));
        // Only the first in line polls, however many steps a script has put in the background.
        let _first_in_line = (!overlaps).then(|| lock("steps.line")).transpose()?;
        loop {
            let books = lock("steps.lock")?;
            let taken = taken_cores(&steps)?;
            if let Some(tasks) = wish.place(if overlaps { &[] } else { &taken }) {
                let folder = steps.join(process::id().to_string());
                fs::create_dir_all(&folder)?;
                let held = tasks.iter().map(|tasks| tasks.saturating_mul(wish.task_cores));
                fs::write(folder.join(CORES_FILE), held.filter(|_| !overlaps).join(" "))?;
                let file = File::open(folder.join(CORES_FILE))?;
                file.lock()?;
                return Ok(Self { tasks, folder, _lock: file });
            }
            drop(books);
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// Also clears away the steps that have ended.
fn taken_cores(steps: &Path) -> io::Result<Vec<u32>> {
    let mut taken = Vec::<u32>::new();
    for folder in fs::read_dir(steps)? {
        let folder = folder?.path();
        let file =
            File::options().read(true).append(true).create(true).open(folder.join(CORES_FILE))?;
        if file.try_lock().is_ok() {
            fs::remove_dir_all(folder)?;
            continue;
        }
        for (node, cores) in io::read_to_string(file)?.split_whitespace().enumerate() {
            taken.resize(taken.len().max(node + 1), 0);
            taken[node] = taken[node].saturating_add(cores.parse().unwrap_or(0));
        }
    }
    Ok(taken)
}
