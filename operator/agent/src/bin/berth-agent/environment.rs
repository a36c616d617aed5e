//! What the agent adds to its own environment for the commands that it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::IpAddr;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

use anyhow::{Context, Result};
use rustix::fs::{Access, access};

use crate::allocation::Allocation;
use crate::gang::Gang;
use crate::options::{HOME_VARIABLE, Pod};
use crate::{batch, mpi, torch};

pub type Environment = BTreeMap<&'static str, OsString>;

/// Writes the files that the variables name.
pub fn prepare(pod: &Pod, gang: &Gang, own_address: IpAddr) -> Result<Environment> {
    let prepared = write(pod, gang, own_address);
    prepared.with_context(|| format!("cannot write host files in {}", pod.home.display()))
}

fn write(pod: &Pod, gang: &Gang, own_address: IpAddr) -> io::Result<Environment> {
    let (gang, scratch) = (batch::as_seen(pod, gang), pod.home.join("tmp"));
    fs::create_dir_all(&scratch)?;
    let mut environment = match pod.torch {
        Some(processes) => torch::variables(&gang, own_address, processes),
        None => mpi::prepare(&pod.home, &gang, own_address)?,
    };
    if let Some(dialect) = pod.dialect {
        environment.extend(batch::prepare(dialect, pod, &gang, own_address)?);
    }
    if access("/tmp", Access::WRITE_OK).is_err() {
        environment.insert("TMPDIR", scratch.into());
    }

    // A container runtime gives a user with no passwd entry the root for a home.
    environment.retain(|&name, _| {
        env::var_os(name).is_none_or(|users| users.is_empty() || (name == "HOME" && users == "/"))
    });
    environment.extend(pod.access.variables());
    environment.insert(HOME_VARIABLE, pod.home.clone().into());
    if pod.dialect.is_some() {
        environment.insert("PATH", batch::install_programs(&pod.home)?);
    }
    Allocation::new(gang, own_address, pod.task_cores, &environment).save(&pod.home)?;
    Ok(environment)
}

/// Gives the agent another name, by which it acts as another program.
pub fn link_self(folder: &Path, name: &str) -> io::Result<PathBuf> {
    let link = folder.join(name);
    if !link.is_symlink() {
        symlink(env::current_exe()?, &link)?;
    }
    Ok(link)
}
