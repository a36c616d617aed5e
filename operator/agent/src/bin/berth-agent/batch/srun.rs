//! `srun`: a step of tasks within the job's allocation.
//!
//! Berth has no PMI server, so where there is an `mpirun`, that starts the tasks and MPI programs
//! find each other. Otherwise each node is asked to start its share. Either way a task begins as
//! [`task::run`], and reads its [`Step`] from the environment.

mod layout;
mod ledger;
mod options;
mod relay;
pub mod task;

use std::env;
use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result};
use rustix::fs::{Access, access};
use rustix::process::{Signal, set_parent_process_death_signal};
use tokio::process::Command;

use self::layout::Wish;
use self::ledger::Claim;
pub use self::options::Options;
use self::task::{RANK_VARIABLE, STEP_VARIABLE, Step};
use super::variables;
use crate::allocation::Allocation;
use crate::gang::Member;
use crate::launch::STAND_IN;
use crate::mpi;
use crate::options::{HOME_VARIABLE, home};

pub const NAME: &str = "srun";

/// Called by this name, the agent starts one node's tasks.
pub const NODE_NAME: &str = "berth-step";

/// Called by this one, it becomes a task.
pub const TASK_NAME: &str = "berth-task";

/// A node, and the step's tasks there.
type Share<'a> = (&'a Member, u32);

pub async fn run(options: Options) -> Result<u8> {
    let allocation = Allocation::load()?.context("this runs only in a job")?;
    options.warn_of_the_unused();
    let wish = Wish::new(&options, &allocation)?;
    // A step within a step would wait for ever for its parent's cores, and mpirun does not nest.
    let is_nested = env::var_os(STEP_VARIABLE).is_some();
    let claim = Claim::wait_for(&wish, options.overlap || is_nested).await?;
    let shares = allocation.gang.members().iter().zip(claim.tasks.iter().copied());
    let shares: Vec<Share> = shares.filter(|&(_, tasks)| tasks > 0).collect();

    let may_be_mpi = wish.tasks > 1 && !is_nested && options.mpi.as_deref() != Some("none");
    let launcher =
        ["mpirun", "mpiexec"].into_iter().find(|name| may_be_mpi && is_on_path(name.as_ref()));
    if launcher.is_some() && options.kill_on_bad_exit == Some(0) {
        eprintln!(
            "srun: warning: mpirun stops all tasks when one fails, unless you add --mpi=none"
        );
    }
    if wish.tasks > 1 && wish.task_gpus == 0 && options.gpus() > Some(0) {
        eprintln!(
            "srun: warning: these tasks see all of their nodes' GPUs, unless you give --gpus-per-task"
        );
    }
    let mut commands = match launcher {
        Some(launcher) => vec![through_mpi(launcher, &shares, &claim)?],
        None => by_node(&shares, &allocation),
    };
    let step = Step::new(&options, &claim, &allocation);
    let encoded = step.encode()?;
    for command in &mut commands {
        command
            .env(STEP_VARIABLE, &encoded)
            .envs(describe(&shares, &wish, claim.number))
            .envs(options.exported());
        options.chdir.iter().for_each(|folder| _ = command.current_dir(folder));
    }
    relay::run(commands, "", step.stops_at_failure).await
}

/// Starts the tasks of the step's nth node.
pub async fn run_node(words: &[String]) -> Result<u8> {
    // The ledger frees a dead srun's cores, so its tasks must not run on.
    set_parent_process_death_signal(Some(Signal::TERM))?;
    let step = Step::current()?;
    let nth = words.first().and_then(|it| it.parse().ok()).context("only srun runs this")?;
    let task = |rank: u32| {
        let mut command = Command::new(home().join(TASK_NAME));
        command.env(RANK_VARIABLE, rank.to_string()).stdin(input_for(rank == 0));
        command
    };
    relay::run(step.ranks_on(nth).map(task).collect(), "", step.stops_at_failure).await
}

fn through_mpi(launcher: &str, shares: &[Share], claim: &Claim) -> Result<Command> {
    let slots = Vec::from_iter(shares.iter().map(|(member, tasks)| (member.address, *tasks)));
    let tasks: u32 = shares.iter().map(|(_, tasks)| tasks).sum();
    let mut command = Command::new(launcher);
    // Intel MPI would take its hosts from Grid Engine's file.
    command.envs(mpi::write_host_files(&claim.folder, &slots)?).env_remove("PE_HOSTFILE");
    command.args(["-n", &tasks.to_string()]).arg(home().join(TASK_NAME));
    Ok(command)
}

fn by_node(shares: &[Share], allocation: &Allocation) -> Vec<Command> {
    let call = |(nth, (member, _)): (usize, &Share)| {
        let is_here = member.address == allocation.own_address;
        let mut command = Command::new(home().join(if is_here { NODE_NAME } else { STAND_IN }));
        if !is_here {
            command
                .arg(member.address.to_string())
                .arg(format!(r#"exec "${HOME_VARIABLE}/{NODE_NAME}""#));
        }
        command.arg(nth.to_string()).stdin(input_for(nth == 0));
        command
    };
    shares.iter().enumerate().map(call).collect()
}

fn input_for(is_first: bool) -> Stdio {
    if is_first { Stdio::inherit() } else { Stdio::null() }
}

/// Within a step, Slurm's variables describe the step.
fn describe(shares: &[Share], wish: &Wish, number: u64) -> Vec<(&'static str, String)> {
    let tasks_per_node = variables::run_lengths(shares.iter().map(|&(_, tasks)| tasks));
    let groups = [
        (&["SLURM_NTASKS", "SLURM_NPROCS", "SLURM_STEP_NUM_TASKS"][..], wish.tasks.to_string()),
        (&["SLURM_NNODES", "SLURM_STEP_NUM_NODES"], shares.len().to_string()),
        (&["SLURM_TASKS_PER_NODE", "SLURM_STEP_TASKS_PER_NODE"], tasks_per_node),
        (&["SLURM_STEP_NODELIST"], variables::host_list(shares.iter().map(|&(member, _)| member))),
        (&["SLURM_STEP_ID", "SLURM_STEPID"], number.to_string()),
        (&["SLURM_CPUS_PER_TASK"], wish.task_cores.to_string()),
    ];
    groups
        .into_iter()
        .flat_map(|(names, value)| names.iter().map(move |&name| (name, value.clone())))
        .collect()
}

fn is_on_path(program: &Path) -> bool {
    let path = env::var_os("PATH").unwrap_or_default();
    env::split_paths(&path).any(|folder| access(folder.join(program), Access::EXEC_OK).is_ok())
}
