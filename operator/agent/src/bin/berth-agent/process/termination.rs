//! Who is told when the pod is to end.
//!
//! A shell passes no signal on, so the agent signals every descendant itself. The exceptions are
//! those whose death would cut a checkpoint short. Each of them ends when the ranks do.

use rustix::process::Signal;

use super::tree::{Process, Tree};
use crate::launch::STAND_IN;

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
    // The agent at the far end signals what runs there.
    STAND_IN,
];

const SHELLS: &[&str] = &["sh", "ash", "bash", "busybox", "csh", "dash", "ksh", "tcsh", "zsh"];

#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// The agent's child is the user's command.
    RunsCommand,
    /// All of the agent's children were started by a launcher in another pod.
    HostsRanks,
}

/// Sends SIGTERM to the user's programs. What they start in response is left in peace.
pub fn announce(duty: Duty) {
    for process in recipients(&Tree::read(), duty) {
        process.signal(Signal::TERM);
    }
}

/// Parents come first, so that a script does not go on to its next line when its program ends.
fn recipients(tree: &Tree, duty: Duty) -> impl Iterator<Item = &Process> {
    let launched = tree.branches(|it| duty == Duty::HostsRanks || is_launcher(it));
    tree.iter().filter(move |it| {
        // To a launcher, a dead wrapper script is a crashed rank, and a reason to kill the rest.
        let wraps_a_rank = launched.contains_key(&it.pid)
            && SHELLS.contains(&it.executable.as_str())
            && !it.catches_sigterm
            && tree.has_children(it);
        // In `solver | tee log`, the solver would die of SIGPIPE with its next line of output.
        let carries_output = it.name == "tee";
        !(is_launcher(it) || wraps_a_rank || carries_output)
    })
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

    /// Each process is the parent of the next. A `.sh` runs in dash, and `trap.sh` sets a trap.
    fn told(duty: Duty, lineage: &[&str]) -> Vec<String> {
        let processes = (AGENT..).zip(lineage).map(|(parent, &name)| Process {
            pid: parent + 1,
            parent,
            name: name.to_owned(),
            executable: if name.ends_with(".sh") { "dash" } else { name }.to_owned(),
            catches_sigterm: name == "trap.sh",
            ..Process::default()
        });
        let tree = Tree::below(AGENT, processes);
        recipients(&tree, duty).map(|it| it.name.clone()).collect()
    }

    #[test]
    fn a_script_is_told_before_its_program() {
        assert_eq!(told(Duty::RunsCommand, &["job.sh", "solver"]), ["job.sh", "solver"]);
    }

    #[test]
    fn ranks_are_told_and_their_launchers_are_not() {
        for launcher in ["mpirun", "mpirun.openmpi", "prterun", "mpiexec.hydra"] {
            let lineage = ["job.sh", launcher, "solver"];
            assert_eq!(told(Duty::RunsCommand, &lineage), ["job.sh", "solver"]);
        }
        assert_eq!(told(Duty::HostsRanks, &["sh", "orted", "solver"]), ["solver"]);
    }

    #[test]
    fn a_ranks_wrapper_is_told_only_if_it_has_a_trap() {
        let under_mpirun = |wrapper| told(Duty::RunsCommand, &["mpirun", wrapper, "solver"]);
        assert_eq!(under_mpirun("bind.sh"), ["solver"]);
        assert_eq!(under_mpirun("trap.sh"), ["trap.sh", "solver"]);
    }

    #[test]
    fn a_shell_that_wraps_nothing_is_the_rank() {
        assert_eq!(told(Duty::HostsRanks, &["orted", "rank.sh"]), ["rank.sh"]);
    }
}
