//! Who is told when the pod is to end, and who is warned before that.
//!
//! A shell passes no signal on, so the agent signals every descendant itself. The exceptions are
//! those whose death would cut a checkpoint short. Each of them ends when the ranks do.

use rustix::process::{Pid, Signal};

use super::tree::{Process, Tree};
use crate::batch::srun;
use crate::launch::STAND_IN;
use crate::options::home;

const NOTICE: &str = "terminating";

/// Signalled, a launcher kills its ranks within seconds. Names are cut as the kernel cuts them.
const LAUNCHERS: &[&str] = &[
    "mpirun",
    "mpiexec",
    // Open MPI 4
    "orterun",
    "orted",
    // Open MPI 5
    "prterun",
    "prte",
    "prted",
    // MPICH and Intel MPI
    "hydra_pmi_proxy",
    "hydra_bstrap_pr",
    // PyTorch
    "torchrun",
    "pt_elastic",
    // The agent at the far end signals what runs there.
    STAND_IN,
    srun::NAME,
    srun::NODE_NAME,
    srun::TASK_NAME,
];

const SHELLS: &[&str] = &["sh", "ash", "bash", "busybox", "csh", "dash", "ksh", "tcsh", "zsh"];

/// Sends SIGTERM to the user's programs. What they start in response is left in peace.
///
/// `remote_commands` are the shells that the agent started for a launcher.
pub fn announce(remote_commands: &[Pid]) {
    // A pod that has no such folder has no srun to read it.
    let _ = std::fs::write(home().join(NOTICE), "");
    for process in recipients(&Tree::read(), remote_commands) {
        process.signal(Signal::TERM);
    }
}

pub fn is_announced() -> bool {
    home().join(NOTICE).exists()
}

/// Parents come first, so that a script does not go on to its next line when its program ends.
fn recipients<'a>(tree: &'a Tree, remote_commands: &[Pid]) -> impl Iterator<Item = &'a Process> {
    let is_remote = |it: &Process| remote_commands.iter().any(|pid| pid.as_raw_pid() == it.pid);
    let launched = tree.branches(|it| is_remote(it) || is_launcher(it));
    tree.iter().filter(move |it| {
        // To a launcher, a dead wrapper script is a crashed rank, and a reason to kill the rest.
        let wraps_a_rank = launched.contains_key(&it.pid)
            && SHELLS.contains(&it.executable.as_str())
            && !it.catches(Signal::TERM)
            && tree.has_children(it);
        // In `solver | tee log`, the solver would die of SIGPIPE with its next line of output.
        let carries_output = it.name == "tee";
        !(is_launcher(it) || wraps_a_rank || carries_output)
    })
}

/// The user's processes that have a handler for a signal. A launcher would pass it on, and each
/// agent tells its own ranks.
pub fn listeners(signal: Signal) -> Vec<Process> {
    let tree = Tree::read();
    let catching = tree.iter().filter(|it| it.catches(signal) && !is_launcher(it)).cloned();
    // With a trap on EXIT, a shell catches every deadly signal only to die of it afterwards.
    let (doubtful, sure): (Vec<_>, Vec<_>) = catching
        .partition(|it| SHELLS.contains(&it.executable.as_str()) && it.catches(Signal::VTALARM));
    if sure.is_empty() { doubtful } else { sure }
}

/// Also knows `mpirun.openmpi`, `mpiexec.hydra` and the like.
fn is_launcher(process: &Process) -> bool {
    let stem = process.name.split('.').next();
    stem.is_some_and(|stem| LAUNCHERS.contains(&stem))
}

#[cfg(test)]
mod tests {
    use super::*;

    const AGENT: i32 = 1;
    const LOCAL: &[Pid] = &[];
    const REMOTE: &[Pid] = &[Pid::from_raw(AGENT + 1).unwrap()];

    /// Each process is the parent of the next. A `.sh` runs in dash, and `trap.sh` sets a trap.
    fn told(remote_commands: &[Pid], lineage: &[&str]) -> Vec<String> {
        let processes = (AGENT..).zip(lineage).map(|(parent, &name)| Process {
            pid: parent + 1,
            parent,
            name: name.to_owned(),
            executable: if name.ends_with(".sh") { "dash" } else { name }.to_owned(),
            caught: u64::from(name == "trap.sh") << (Signal::TERM.as_raw() - 1),
            ..Process::default()
        });
        let tree = Tree::below(AGENT, processes);
        recipients(&tree, remote_commands).map(|it| it.name.clone()).collect()
    }

    #[test]
    fn a_script_is_told_before_its_program() {
        assert_eq!(told(LOCAL, &["job.sh", "solver"]), ["job.sh", "solver"]);
    }

    #[test]
    fn ranks_are_told_and_their_launchers_are_not() {
        for launcher in ["mpirun", "mpirun.openmpi", "prterun", "mpiexec.hydra"] {
            let lineage = ["job.sh", launcher, "solver"];
            assert_eq!(told(LOCAL, &lineage), ["job.sh", "solver"]);
        }
        assert_eq!(told(REMOTE, &["sh", "orted", "solver"]), ["solver"]);
    }

    #[test]
    fn a_ranks_wrapper_is_told_only_if_it_has_a_trap() {
        let under_mpirun = |wrapper| told(LOCAL, &["mpirun", wrapper, "solver"]);
        assert_eq!(under_mpirun("bind.sh"), ["solver"]);
        assert_eq!(under_mpirun("trap.sh"), ["trap.sh", "solver"]);
    }

    #[test]
    fn a_shell_that_wraps_nothing_is_the_rank() {
        assert_eq!(told(REMOTE, &["orted", "rank.sh"]), ["rank.sh"]);
    }
}
