//! A snapshot of the agent's descendants: the only processes that it may signal.

use std::collections::HashMap;
use std::path::Path;

use rustix::process::{Pid, Signal, getpid, kill_process};

#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub group: i32,
    /// Tells this process from a later one with the same number.
    pub start_time: u64,
    /// The name that it was started by, which the kernel cuts to 15 bytes.
    pub name: String,
    /// The file name of its executable. For a script, that is the interpreter.
    pub executable: String,
    /// A bit for each signal that it has a handler for, from signal 1.
    pub caught: u64,
}

impl Process {
    pub fn catches(&self, signal: Signal) -> bool {
        self.caught >> (signal.as_raw() - 1) & 1 == 1
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = Pid::from_raw(self.pid) {
            // It may have ended since the snapshot.
            let _ = kill_process(pid, signal);
        }
    }

    fn read(entry: &procfs::process::Process) -> Option<Self> {
        let stat = entry.stat().ok()?;
        let path = entry.exe().unwrap_or_default();
        let executable = Path::file_name(&path).unwrap_or_default();
        Some(Self {
            pid: stat.pid,
            parent: stat.ppid,
            group: stat.pgrp,
            start_time: stat.starttime,
            name: stat.comm,
            executable: executable.to_string_lossy().into_owned(),
            caught: stat.sigcatch,
        })
    }
}

/// Parents come before their children.
pub struct Tree(Vec<Process>);

impl Tree {
    pub fn read() -> Self {
        let entries = procfs::process::all_processes().into_iter().flatten();
        let processes = entries.filter_map(|entry| Process::read(&entry.ok()?));
        Self::below(getpid().as_raw_pid(), processes)
    }

    pub fn below(root: i32, processes: impl IntoIterator<Item = Process>) -> Self {
        let mut by_parent = HashMap::<_, Vec<_>>::new();
        for process in processes {
            by_parent.entry(process.parent).or_default().push(process);
        }
        let mut descendants = by_parent.remove(&root).unwrap_or_default();
        let mut visited = 0;
        while let Some(process) = descendants.get(visited) {
            descendants.extend(by_parent.remove(&process.pid).unwrap_or_default());
            visited += 1;
        }
        Self(descendants)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Process> {
        self.0.iter()
    }

    /// The processes that `is_root` picks, and all below them, by pid.
    pub fn branches(&self, is_root: impl Fn(&Process) -> bool) -> HashMap<i32, &Process> {
        let mut found = HashMap::new();
        for process in self.iter() {
            if is_root(process) || found.contains_key(&process.parent) {
                found.insert(process.pid, process);
            }
        }
        found
    }

    pub fn has_children(&self, process: &Process) -> bool {
        self.iter().any(|other| other.parent == process.pid)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_descendants_are_listed_and_parents_come_first() {
        let table = [(1, 0), (5, 40), (10, 1), (11, 1), (12, 11), (40, 10)];
        let processes = table.map(|(pid, parent)| Process { pid, parent, ..Process::default() });
        let tree = Tree::below(10, processes);
        assert_eq!(Vec::from_iter(tree.iter().map(|it| it.pid)), [40, 5]);
    }
}
