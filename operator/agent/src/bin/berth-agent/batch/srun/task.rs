//! One task of a step.

use std::collections::BTreeMap;
use std::env;
use std::ffi::{OsStr, OsString};
use std::ops::Range;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use berth_crds::hpc_job::NO_FILE;
use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::ledger::Claim;
use super::{Options, relay};
use crate::allocation::Allocation;
use crate::output::append_to;
use crate::process::cannot_run;

pub const STEP_VARIABLE: &str = "BERTH_STEP";
pub const RANK_VARIABLE: &str = "BERTH_STEP_RANK";

/// Where srun itself, Open MPI and Hydra put a task's rank.
const RANK_VARIABLES: [&str; 3] = [RANK_VARIABLE, "OMPI_COMM_WORLD_RANK", "PMI_RANK"];

/// Linux opens no longer path.
const LONGEST_PATH: usize = 4096;

/// It travels in a variable, where neither a shell nor mpirun can take the command for its own.
#[derive(Deserialize, Serialize)]
pub struct Step {
    pub stops_at_failure: bool,
    words: Vec<OsString>,
    /// By node.
    tasks: Vec<u32>,
    gpus: Vec<Vec<u32>>,
    /// The variables that the script has removed, apart from Slurm's, which a step sets anew.
    unset: Vec<OsString>,
    label: bool,
    output: Option<String>,
    error: Option<String>,
}

impl Step {
    pub fn new(options: &Options, claim: &Claim, allocation: &Allocation) -> Self {
        let shares = claim.tasks.iter().zip(&claim.held).filter(|&(&tasks, _)| tasks > 0);
        let (tasks, gpus) = shares.map(|(&tasks, held)| (tasks, held.gpus.clone())).unzip();
        Self {
            stops_at_failure: options.kill_on_bad_exit > Some(0),
            words: options.words.clone(),
            tasks,
            gpus,
            unset: allocation
                .unset()
                .into_iter()
                .filter(|name| options.exported().all(|it| name != it.0))
                .filter(|name| !name.as_encoded_bytes().starts_with(b"SLURM"))
                .collect(),
            label: options.label,
            output: options.output.clone(),
            error: options.error.clone().or_else(|| options.output.clone()),
        }
    }

    pub fn encode(&self) -> Result<String> {
        Ok(BASE64_STANDARD.encode(postcard::to_vec(self)?))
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

    // Slurm looks in the current folder last.
    let name = Path::new(&step.words[0]);
    let is_local = name.is_file() && !super::is_on_path(name);
    let mut command = Command::new(if is_local { Path::new(".").join(name) } else { name.into() });
    command.args(&step.words[1..]).env_remove(RANK_VARIABLE);
    let whereabouts =
        BTreeMap::from_iter(Allocation::load()?.into_iter().flat_map(|it| it.whereabouts));
    command.envs(&whereabouts);
    step.unset.iter().for_each(|name| _ = command.env_remove(name));
    // Hydra would leave it open for ever.
    if rank > 0 {
        command.stdin(Stdio::null());
    }
    let place = [("SLURM_PROCID", rank), ("SLURM_LOCALID", local), ("SLURM_NODEID", node as u32)];
    command.envs(place.map(|(name, number)| (name, number.to_string())));
    let gpus = &step.gpus[node];
    if let Some(own) =
        gpus.chunks((gpus.len() / step.tasks[node] as usize).max(1)).nth(local as usize)
    {
        command.env("CUDA_VISIBLE_DEVICES", own.iter().join(","));
    }
    let host = whereabouts
        .get(OsStr::new("SLURMD_NODENAME"))
        .map(|it| it.to_string_lossy())
        .unwrap_or_default();
    let open = |pattern: &Option<String>| {
        let path = pattern
            .as_ref()
            .map(|it| if it == "none" { NO_FILE.into() } else { expand(it, rank, node, &host) });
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
fn expand(pattern: &str, rank: u32, node: usize, host: &str) -> String {
    let (mut path, mut rest) = (String::new(), pattern);
    let variable = |name| env::var(name).unwrap_or_default();
    while path.len() <= LONGEST_PATH
        && let Some((before, after)) = rest.split_once('%')
    {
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
            Some('s') => padded(variable("SLURM_STEP_ID")),
            Some('N') => host.into(),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_patterns_of_file_names() {
        let (samples, host) = (&["out/%3t-%n.%N", "%10t-%N%N.err"], "n".repeat(63));
        berth_fuzz::Fuzz { cases: 3000, samples, tokens: "% %% %N %t %j %9" }.text(|pattern| {
            let path = expand(pattern, 7, 1, &host);
            assert!(path.len() <= pattern.len() + LONGEST_PATH + host.len());
            assert!(path.starts_with(pattern.split('%').next().unwrap()));
            if pattern.len() < LONGEST_PATH {
                assert_eq!(expand(&pattern.replace('%', "%%"), 7, 1, &host), pattern);
            }
            !path.contains('%')
        });
    }
}
