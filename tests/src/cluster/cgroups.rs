//! A control group for one cluster, under which each kubelet gets a root of its own.
//!
//! Kubelets that share a root delete each other's pods, and would delete the user's.

use std::path::{Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result};

use crate::host::claim::Claim;
use crate::host::scratch::remove_when_idle;

const MOUNT_POINT: &str = "/sys/fs/cgroup";

/// What a kubelet requires of its root under cgroup v2, where the kernel has it.
const CONTROLLERS: [&str; 6] = ["cpu", "cpuset", "hugetlb", "io", "memory", "pids"];

pub struct Cgroups {
    /// One under cgroup v2, and one for each controller under v1.
    hierarchies: Vec<PathBuf>,
    /// The group in the first hierarchy, which stands for its namesakes in the others.
    claim: Claim,
}

impl Cgroups {
    pub fn new() -> Result<Self> {
        let hierarchies = hierarchies(&fs::read_to_string("/proc/self/mounts")?);
        let first = hierarchies.first().context("no control groups are mounted")?;
        for claim in Claim::abandoned_in(first) {
            drop(Self { hierarchies: hierarchies.clone(), claim });
        }
        let cgroups = Self { claim: Claim::new_in(first)?, hierarchies };
        if cgroups.hierarchies == [Path::new(MOUNT_POINT)] {
            delegate_controllers(Path::new(MOUNT_POINT))?;
            delegate_controllers(cgroups.claim.path())?;
        }
        Ok(cgroups)
    }

    /// Makes a group for `node`, and returns its path as a kubelet wants it.
    pub fn add(&self, node: &str) -> Result<PathBuf> {
        for group in self.groups() {
            fs::create_dir_all(group.join(node))
                .with_context(|| format!("cannot make {}", group.display()))?;
        }
        Ok(Path::new("/").join(self.claim.name()).join(node))
    }

    pub fn groups(&self) -> impl DoubleEndedIterator<Item = PathBuf> {
        self.hierarchies.iter().map(|hierarchy| hierarchy.join(self.claim.name()))
    }
}

impl Drop for Cgroups {
    fn drop(&mut self) {
        // The claimed group goes last, so that a later sweep finds whatever this one leaves.
        for group in self.groups().rev() {
            remove_when_idle(|| remove_group(&group));
            if group.exists() {
                return;
            }
        }
    }
}

fn hierarchies(mounts: &str) -> Vec<PathBuf> {
    let mut found: Vec<_> = mounts
        .lines()
        .filter_map(|mount| match mount.split(' ').collect::<Vec<_>>()[..] {
            [_, path, "cgroup" | "cgroup2", ..] => Some(PathBuf::from(path)),
            _ => None,
        })
        .filter(|path| path.starts_with(MOUNT_POINT))
        .collect();
    found.sort();
    found.dedup();
    found
}

/// Under cgroup v2, a group has only the controllers that its parent hands down.
fn delegate_controllers(group: &Path) -> Result<()> {
    let available = fs::read_to_string(group.join("cgroup.controllers"))?;
    let wanted = available.split_whitespace().filter(|name| CONTROLLERS.contains(name));
    let request: Vec<_> = wanted.map(|name| format!("+{name}")).collect();
    fs::write(group.join("cgroup.subtree_control"), request.join(" "))
        .with_context(|| format!("cannot enable cgroup controllers in {}", group.display()))
}

/// The files in a group cannot be removed, and go with it.
fn remove_group(group: &Path) -> io::Result<()> {
    for entry in fs::read_dir(group)? {
        let path = entry?.path();
        if path.is_dir() {
            remove_group(&path)?;
        }
    }
    fs::remove_dir(group)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn hierarchies_are_found_under_either_version() {
        let v2 = "proc /proc proc rw 0 0\n\
                  cgroup2 /sys/fs/cgroup cgroup2 rw,nsdelegate 0 0\n\
                  none /run/cilium/cgroupv2 cgroup2 rw 0 0";
        assert_eq!(hierarchies(v2), [Path::new("/sys/fs/cgroup")]);

        let v1 = "tmpfs /sys/fs/cgroup tmpfs ro 0 0\n\
                  cgroup /sys/fs/cgroup/pids cgroup rw,pids 0 0\n\
                  cgroup /sys/fs/cgroup/cpu,cpuacct cgroup rw,cpu,cpuacct 0 0";
        assert_eq!(
            hierarchies(v1),
            ["/sys/fs/cgroup/cpu,cpuacct", "/sys/fs/cgroup/pids"].map(Path::new)
        );
    }
}
