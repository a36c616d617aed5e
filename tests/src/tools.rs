//! Kubernetes, etcd and Helm, at pinned versions from conda-forge, and promtool.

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
    let entry = cache::Entry::new("tools", &format!("{PACKAGES:?} {PROGRAMS:?}"))?;
    entry.get_or_make(install).await.context("cannot install Kubernetes")
}

/// The machine's own, or else Debian's. Installing that package would start a server.
pub async fn promtool() -> Result<PathBuf> {
    if system("promtool").arg("--version").run().await.is_ok() {
        return Ok("promtool".into());
    }
    let unpack = async |scratch: &Scratch| {
        Ok(packages::unpack("prometheus", scratch).await?.join("usr/bin"))
    };
    let folder = cache::Entry::new("promtool", "")?.get_or_make(unpack).await;
    Ok(folder.context("put Prometheus's promtool on the PATH")?.join("promtool"))
}

async fn install(scratch: &Scratch) -> Result<PathBuf> {
    packages::require(&[PIP]).await?;
    progress(format_args!("Downloading {} (170 MB, once)", PACKAGES.join(", ")));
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
        .args(PACKAGES)
        .run_with_input(include_str!("tools/conda_install.py"))
        .await?;

    let kept = scratch.path().join("kept");
    fs::create_dir(&kept)?;
    for program in PROGRAMS {
        fs::rename(prefix.join("bin").join(program), kept.join(program))?;
    }
    Ok(kept)
}
