//! One task of a step.

use std::env;
use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::layout::Wish;
use super::{Options, Share, relay};
use crate::batch::Allocation;
use crate::output::append_to;
use crate::process::cannot_run;

pub const STEP_VARIABLE: &str = "BERTH_STEP";
pub const RANK_VARIABLE: &str = "BERTH_STEP_RANK";

/// Where srun itself, Open MPI and Hydra put a task's rank.
const RANK_VARIABLES: [&str; 3] = [RANK_VARIABLE, "OMPI_COMM_WORLD_RANK", "PMI_RANK"];

/// It travels in a variable, where neither a shell nor mpirun can take the command for its own.
#[derive(Deserialize, Serialize)]
pub struct Step {
    pub stops_at_failure: bool,
    words: Vec<OsString>,
    /// By node.
    tasks: Vec<u32>,
    label: bool,
    output: Option<String>,
    error: Option<String>,
    gpus_per_task: Option<u32>,
}

impl Step {
    pub fn new(options: &Options, wish: &Wish, shares: &[Share], allocation: &Allocation) -> Self {
        // Steps that run side by side would each begin at the first GPU.
        let is_whole =
            wish.tasks == allocation.gang.members().iter().map(|it| it.slots.get()).sum::<u32>();
        Self {
            stops_at_failure: options.kill_on_bad_exit != 0,
            words: options.words.clone(),
            tasks: shares.iter().map(|&(_, tasks)| tasks).collect(),
            label: options.label,
            output: options.output.clone(),
            error: options.error.clone().or_else(|| options.output.clone()),
            gpus_per_task: options.gpus_per_task.filter(|_| is_whole),
        }
    }

    pub fn encode(&self) -> Result<String> {
        Ok(BASE64_STANDARD.encode(postcard::to_stdvec(self)?))
    }

    pub fn current() -> Result<Self> {
        let text = env::var(STEP_VARIABLE).context("only srun runs this")?;
        Ok(postcard::from_bytes(&BASE64_STANDARD.decode(text)?)?)
    }

    pub fn ranks_on(&self, node: usize) -> Range<u32> {
        let first = self.tasks.iter().take(node).sum();
        first..first + self.tasks.get(node).copied().unwrap_or(0)
    }
}

pub async fn run() -> Result<u8> {
    let step = Step::current()?;
    let rank = RANK_VARIABLES.iter().find_map(|name| env::var(name).ok()?.parse::<u32>().ok());
    let rank = rank.context("this mpirun tells no task its rank: try srun --mpi=none")?;
    let ends = step.tasks.iter().scan(0, |end, tasks| Some(*end + tasks).inspect(|it| *end = *it));
    let node = ends.take_while(|&end| end <= rank).count();
    let local = rank - step.ranks_on(node).start;

    let mut command = Command::new(&step.words[0]);
    command.args(&step.words[1..]).env_remove(RANK_VARIABLE);
    let place = [("SLURM_PROCID", rank), ("SLURM_LOCALID", local), ("SLURM_NODEID", node as u32)];
    command.envs(place.map(|(name, number)| (name, number.to_string())));
    if let Some(each) = step.gpus_per_task {
        command.env("CUDA_VISIBLE_DEVICES", (local * each..(local + 1) * each).join(","));
    }
    let open = |pattern: &Option<String>| {
        let path = pattern.as_ref().map(|it| expand(it, rank, node));
        path.map(|it| append_to(Path::new(&it)).with_context(|| format!("cannot open {it}")))
            .transpose()
    };
    open(&step.output)?.into_iter().try_for_each(rustix::stdio::dup2_stdout)?;
    open(&step.error)?.into_iter().try_for_each(rustix::stdio::dup2_stderr)?;

    if step.label {
        let width = (step.tasks.iter().sum::<u32>() - 1).to_string().len();
        return relay::run(vec![command.into()], &format!("{rank:width$}: "), false).await;
    }
    Ok(cannot_run(&step.words[0], &command.exec()))
}

/// Replaces the symbols of a file name. Unknown ones stay, as in Slurm.
fn expand(pattern: &str, rank: u32, node: usize) -> String {
    let (mut path, mut rest) = (String::new(), pattern);
    let variable = |name| env::var(name).unwrap_or_default();
    while let Some((before, after)) = rest.split_once('%') {
        let symbol = after.trim_start_matches(|it: char| it.is_ascii_digit());
        let width = after[..after.len() - symbol.len()].parse().unwrap_or(0).min(10);
        let padded = |number: String| format!("{number:0>width$}");
        let value = match symbol.chars().next() {
            Some('t') => padded(rank.to_string()),
            Some('n') => padded(node.to_string()),
            Some('j' | 'J') => padded(variable("SLURM_JOB_ID")),
            Some('A') => padded(variable("SLURM_ARRAY_JOB_ID")),
            Some('a') => padded(variable("SLURM_ARRAY_TASK_ID")),
            Some('x') => variable("SLURM_JOB_NAME"),
            Some('N') => variable("SLURMD_NODENAME"),
            Some('u') => variable("USER"),
            Some('%') => "%".into(),
            _ => {
                (path, rest) = (path + before + "%", after);
                continue;
            }
        };
        (path, rest) = (path + before + &value, &symbol[1..]);
    }
    path + rest
}
