//! The cores and GPUs that running steps hold, so that steps in the background queue for them.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process;
use std::time::Duration;

use tokio::time::sleep;

use super::layout::{Held, Wish};
use crate::options::home;

const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// In each step's folder. It is locked for as long as the step's srun lives.
const HELD_FILE: &str = "held";

pub struct Claim {
    /// By node.
    pub tasks: Vec<u32>,
    pub held: Vec<Held>,
    /// How many steps came before it.
    pub number: u64,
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
            let taken = if overlaps { Vec::new() } else { taken(&steps)? };
            if let Some(tasks) = wish.place(&taken) {
                let folder = steps.join(process::id().to_string());
                fs::create_dir_all(&folder)?;
                let held = Vec::from_iter(
                    tasks
                        .iter()
                        .enumerate()
                        .map(|(node, &tasks)| wish.hold(tasks, taken.get(node))),
                );
                let record = postcard::to_vec(if overlaps { &held[..0] } else { &held[..] });
                fs::write(folder.join(HELD_FILE), record.map_err(io::Error::other)?)?;
                let file = File::open(folder.join(HELD_FILE))?;
                file.lock()?;
                return Ok(Self { tasks, held, number: count_step()?, folder, _lock: file });
            }
            drop(books);
            sleep(POLL_INTERVAL).await;
        }
    }
}

/// The file has a byte for each step.
fn count_step() -> io::Result<u64> {
    let mut tally = File::options().append(true).create(true).open(home().join("steps.count"))?;
    let before = tally.metadata()?.len();
    tally.write_all(b".").map(|()| before)
}

/// Also clears away the steps that have ended.
fn taken(steps: &Path) -> io::Result<Vec<Held>> {
    let mut taken = Vec::<Held>::new();
    for folder in fs::read_dir(steps)? {
        let (folder, mut record) = (folder?.path(), Vec::new());
        let mut file =
            File::options().read(true).append(true).create(true).open(folder.join(HELD_FILE))?;
        if file.try_lock().is_ok() {
            fs::remove_dir_all(folder)?;
            continue;
        }
        file.read_to_end(&mut record)?;
        let step: Vec<Held> = postcard::from_bytes(&record).map_err(io::Error::other)?;
        taken.resize(taken.len().max(step.len()), Held::default());
        for (all, Held { cores, gpus }) in taken.iter_mut().zip(step) {
            all.cores = all.cores.saturating_add(cores);
            all.gpus.extend(gpus);
        }
    }
    Ok(taken)
}
