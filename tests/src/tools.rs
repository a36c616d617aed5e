//! Kubernetes, etcd, Helm and promtool, at pinned versions from conda-forge.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::Run;
use crate::host::packages::{self, PIP, system};
use crate::host::scratch::Scratch;
use crate::host::{cache, progress};

const INSTALLER: &str = "py-rattler==0.30.0";

const PACKAGES: [&str; 5] = [
    "kubernetes-server==1.34.3",
    "kubernetes-node==1.34.3",
    "kubernetes-client==1.34.3",
    "etcd==3.4.16",
    "kubernetes-helm==4.2.0",
];

const PROMETHEUS: &str = "prometheus==2.34.0";

const PROGRAMS: [&str; 7] = [
    "etcd",
    "helm",
    "kube-apiserver",
    "kube-controller-manager",
    "kube-scheduler",
    "kubectl",
    "kubelet",
];

/// The folder that holds `kubectl`, `helm` and the servers. The first call on a machine fills it.
pub async fn tools() -> Result<PathBuf> {
    fetch("tools", &PACKAGES, &PROGRAMS).await.context("cannot install Kubernetes")
}

pub async fn promtool() -> Result<PathBuf> {
    Ok(fetch("promtool", &[PROMETHEUS], &["promtool"]).await?.join("promtool"))
}

async fn fetch(name: &str, packages: &[&str], programs: &[&str]) -> Result<PathBuf> {
    let entry = cache::Entry::new(name, &format!("{packages:?} {programs:?}"))?;
    entry.get_or_make(async |scratch| install(scratch, packages, programs).await).await
}

async fn install(scratch: &Scratch, packages: &[&str], programs: &[&str]) -> Result<PathBuf> {
    packages::require(&[PIP]).await?;
    progress(format_args!("Downloading {}, once", packages.join(", ")));
    let python = || {
        let mut command = system("python3");
        scratch.adopt(&mut command).env("PYTHONPATH", "installer");
        command
    };
    python()
        .args(["-m", "pip", "install", "--no-cache-dir", "--only-binary=:all:"])
        .args(["--target=installer", INSTALLER])
        .run()
        .await?;
    let prefix = scratch.path().join("prefix");
    python()
        .arg("-")
        .args([&prefix, Path::new("downloads")])
        .args(packages)
        .run_with_input(include_str!("tools/conda_install.py"))
        .await?;

    let kept = scratch.path().join("kept");
    fs::create_dir(&kept)?;
    for program in programs {
        fs::rename(prefix.join("bin").join(program), kept.join(program))?;
    }
    Ok(kept)
}
