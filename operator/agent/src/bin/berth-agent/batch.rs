//! Makes a gang look like an allocation of Slurm, PBS or Grid Engine.

pub mod scontrol;
pub mod srun;
mod variables;

use std::env;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::net::IpAddr;
use std::path::Path;

use berth_agent::contract::HOSTS_COPY;
use berth_crds::Dialect;

use self::variables::Facts;
use crate::environment::{Environment, link_self};
use crate::gang::Gang;
use crate::options::Pod;

/// Where execvp looks when there is no PATH.
const DEFAULT_PATH: &str = "/bin:/usr/bin";

/// Under Slurm, a job that asks for whole nodes and no number of tasks has a slot for every core.
pub fn as_seen(pod: &Pod, gang: &Gang) -> Gang {
    let is_uncounted = pod.dialect == Some(Dialect::Slurm)
        && env::var_os("SLURM_NTASKS").is_none()
        && gang.members().iter().all(|member| member.slots.get() == 1);
    if is_uncounted { gang.clone().filled(pod.task_cores) } else { gang.clone() }
}

pub fn prepare(
    dialect: Dialect,
    pod: &Pod,
    gang: &Gang,
    own_address: IpAddr,
) -> io::Result<Environment> {
    name_hosts(&pod.home, gang)?;
    let facts = Facts::new(pod, gang, own_address)?;
    let own = match dialect {
        Dialect::Slurm => facts.of_slurm(),
        Dialect::Pbs => facts.of_pbs()?,
        Dialect::GridEngine => facts.of_grid_engine()?,
    };
    let all = own.into_iter().chain([("TMPDIR", Some("/tmp".into()))]);
    Ok(all.filter_map(|(name, value)| Some((name, value?.into()))).collect())
}

/// Returns a PATH that leads to them.
pub fn install_programs(home: &Path) -> io::Result<OsString> {
    let folder = home.join("bin");
    fs::create_dir_all(&folder)?;
    for name in [srun::NAME, scontrol::NAME] {
        link_self(&folder, name)?;
    }
    for name in [srun::NODE_NAME, srun::TASK_NAME] {
        link_self(home, name)?;
    }
    let mut path = folder.into_os_string();
    path.extend([":".into(), env::var_os("PATH").unwrap_or(DEFAULT_PATH.into())]);
    Ok(path)
}

/// In a pod, this copy is mounted as /etc/hosts.
fn name_hosts(home: &Path, gang: &Gang) -> io::Result<()> {
    let lines = gang.members().iter().map(|it| format!("\n{} {}", it.address, it.host));
    match File::options().append(true).open(home.join(HOSTS_COPY)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        file => writeln!(file?, "{}", String::from_iter(lines)),
    }
}
