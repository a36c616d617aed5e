//! Host files and variables that make a plain `mpirun` use the gang, whichever MPI it belongs to.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::IpAddr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};

use crate::gang::Gang;
use crate::launch::STAND_IN;
use crate::options::Pod;

/// What the agent adds to its own environment for the commands that it starts.
pub type Environment = BTreeMap<&'static str, OsString>;

const SETTINGS: &[(&str, &str)] = &[
    // Launch through the stand-in, even if variables of Slurm, PBS or Grid Engine are set.
    ("OMPI_MCA_plm", "rsh"),
    ("OMPI_MCA_plm_rsh_disable_qrsh", "1"),
    ("OMPI_MCA_ras", "^slurm,tm,gridengine"),
    ("PRTE_MCA_plm", "ssh"),
    ("PRTE_MCA_plm_ssh_disable_qrsh", "1"),
    ("PRTE_MCA_ras", "^slurm,pbs,gridengine"),
    ("HYDRA_LAUNCHER", "rsh"),
    ("HYDRA_RMK", "user"),
    ("I_MPI_HYDRA_BOOTSTRAP", "rsh"),
    ("I_MPI_HYDRA_RMK", "user"),
    // Pods that share a node would all bind to its first cores.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("I_MPI_PIN", "0"),
    // Whether a pod may run as root is for the cluster to say.
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];

/// Writes what launchers need into the pod's home folder, and returns the variables that name it.
pub fn prepare(pod: &Pod, gang: &Gang, own_address: IpAddr) -> Result<Environment> {
    let files = Files::write(&pod.home, gang)
        .with_context(|| format!("cannot write host files in {}", pod.home.display()))?;

    let mut environment = files.variables();
    environment.extend(SETTINGS.iter().map(|&(name, value)| (name, value.into())));
    // Hydra's proxies would call back by host name, which no DNS knows.
    if let Some(interface) = interface_of(own_address) {
        environment.insert("HYDRA_IFACE", interface.clone().into());
        environment.insert("I_MPI_HYDRA_IFACE", interface.into());
    }
    // Open MPI 4.1 crashes on colons in a host list that it has compressed.
    if own_address.is_ipv6() {
        environment.insert("OMPI_MCA_regx", "naive".into());
    }
    // Open MPI needs these two for a uid with no passwd entry.
    environment.insert("HOME", pod.home.clone().into());
    environment.insert("SHELL", shell().into());
    if access("/tmp", Access::WRITE_OK).is_err() {
        environment.insert("TMPDIR", files.scratch.into());
    }

    environment.retain(|name, _| env::var_os(name).is_none_or(|users| users.is_empty()));
    environment.extend(pod.access.variables());
    Ok(environment)
}

struct Files {
    stand_in: PathBuf,
    open_mpi_hosts: PathBuf,
    hydra_hosts: PathBuf,
    scratch: PathBuf,
}

impl Files {
    fn write(home: &Path, gang: &Gang) -> io::Result<Self> {
        let files = Self {
            stand_in: home.join(STAND_IN),
            open_mpi_hosts: home.join("hosts.openmpi"),
            hydra_hosts: home.join("hosts.hydra"),
            scratch: home.join("tmp"),
        };
        fs::create_dir_all(&files.scratch)?;
        fs::write(&files.open_mpi_hosts, host_list(gang, " slots="))?;
        fs::write(&files.hydra_hosts, host_list(gang, ":"))?;
        if !files.stand_in.is_symlink() {
            symlink(env::current_exe()?, &files.stand_in)?;
        }
        Ok(files)
    }

    fn variables(&self) -> Environment {
        let paths = [
            ("OMPI_MCA_plm_rsh_agent", &self.stand_in),
            ("OMPI_MCA_orte_default_hostfile", &self.open_mpi_hosts),
            ("PRTE_MCA_plm_ssh_agent", &self.stand_in),
            ("PRTE_MCA_prte_default_hostfile", &self.open_mpi_hosts),
            ("HYDRA_LAUNCHER_EXEC", &self.stand_in),
            ("HYDRA_HOST_FILE", &self.hydra_hosts),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC", &self.stand_in),
            ("I_MPI_HYDRA_HOST_FILE", &self.hydra_hosts),
        ];
        paths.map(|(name, path)| (name, path.into())).into()
    }
}

fn host_list(gang: &Gang, separator: &str) -> String {
    gang.members()
        .iter()
        .map(|member| format!("{}{separator}{}\n", member.address, member.slots))
        .collect()
}

/// A wrong name is fatal to Hydra, so there is no guess to fall back on.
fn interface_of(address: IpAddr) -> Option<String> {
    let interfaces = if_addrs::get_if_addrs().ok()?;
    let own = interfaces.into_iter().find(|it| it.ip() == address)?;
    Some(own.name)
}

/// Open MPI makes remote commands source `./.profile` if the shell is `sh`, so bash comes first.
fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_interface_is_found_by_address_and_never_guessed() {
        assert_eq!(interface_of([127, 0, 0, 1].into()).as_deref(), Some("lo"));
        assert_eq!(interface_of([255, 255, 255, 254].into()), None);
    }
}
