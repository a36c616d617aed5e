//! Host files and variables that make a plain `mpirun` use the gang, whichever MPI it belongs to.

use std::io::Write;
use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use crate::environment::{Environment, link_self};
use crate::gang::Gang;
use crate::launch::STAND_IN;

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
    // Hydra would give every rank the first pod's variables, its node and devices among them. The
    // stand-in passes on only those that the command has set.
    ("HYDRA_ENV", "none"),
    // Pods that share a node would all bind to its first cores.
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("I_MPI_PIN", "0"),
    // Whether a pod may run as root is for the cluster to say.
    ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
    ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
];

const LAUNCHER_VARIABLES: [&str; 4] = [
    "OMPI_MCA_plm_rsh_agent",
    "PRTE_MCA_plm_ssh_agent",
    "HYDRA_LAUNCHER_EXEC",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC",
];

/// Writes what launchers need into the pod's home folder, and returns the variables that name it.
pub fn prepare(home: &Path, gang: &Gang, own_address: IpAddr) -> io::Result<Environment> {
    let slots = gang.members().iter().map(|member| (member.address, member.slots.get()));
    let mut environment = write_host_files(home, &Vec::from_iter(slots))?;
    let stand_in = link_self(home, STAND_IN)?;
    environment.extend(LAUNCHER_VARIABLES.map(|name| (name, stand_in.clone().into())));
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
    configure_intel(home);
    // Open MPI needs these two for a uid with no passwd entry.
    environment.insert("HOME", home.into());
    environment.insert("SHELL", shell().into());
    Ok(environment)
}

/// Lists addresses and their slots in a folder, and returns the variables that lead mpirun there.
pub fn write_host_files(folder: &Path, slots: &[(IpAddr, u32)]) -> io::Result<Environment> {
    let formats = [
        (
            "hosts.openmpi",
            " slots=",
            ["OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile"],
        ),
        ("hosts.hydra", ":", ["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"]),
    ];
    let mut environment = Environment::new();
    for (name, separator, variables) in formats {
        let lines = slots.iter().map(|(address, slots)| format!("{address}{separator}{slots}\n"));
        fs::write(folder.join(name), String::from_iter(lines))?;
        environment.extend(variables.map(|variable| (variable, folder.join(name).into())));
    }
    Ok(environment)
}

/// Intel MPI has no variable like `HYDRA_ENV`, but reads options from a file in `HOME`. That is left
/// alone if it is read-only or on a volume, where the file would outlive the job.
fn configure_intel(own_home: &Path) {
    let device = |path: &Path| fs::metadata(path).map(|it| it.dev()).ok();
    let in_image =
        env::var_os("HOME").map(PathBuf::from).filter(|it| device(it) == device(Path::new("/")));
    for home in in_image.as_deref().into_iter().chain([own_home]) {
        let _ = fs::File::create_new(home.join(".mpiexec.conf"))
            .and_then(|mut file| writeln!(file, "-genvnone"));
    }
}

/// A wrong name is fatal to Hydra, so there is no guess to fall back on.
pub fn interface_of(address: IpAddr) -> Option<String> {
    let interfaces = if_addrs::get_if_addrs().ok()?;
    let own = interfaces.into_iter().find(|it| it.ip() == address)?;
    Some(own.name)
}

/// Open MPI makes remote commands source `./.profile` if the shell is `sh`, so bash comes first.
pub fn shell() -> &'static str {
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
