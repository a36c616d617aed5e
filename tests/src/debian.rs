//! What real nodes need from Debian's packages: a container runtime and the base images.
//!
//! The packages are unpacked into the cache, not installed. That starts no service, leaves the
//! machine's own containerd alone, and gives the same versions on every distribution.

mod images;
mod stacks;

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use tokio::process::Command;

pub use self::stacks::Stack;
use crate::Run;
use crate::host::command::isolated;
use crate::host::packages::{self, DEBOOTSTRAP, DPKG, system};
use crate::host::scratch::Scratch;
use crate::host::{cache, progress};

const SUITE: &str = "bookworm";

const PACKAGES: &str = "containerd,runc,containernetworking-plugins,busybox-static,openmpi-bin,libopenmpi-dev,gcc,libc6-dev";

const RUNTIME: [&str; 7] = [
    "usr/bin/containerd",
    "usr/bin/containerd-shim-runc-v2",
    "usr/bin/ctr",
    "usr/sbin/runc",
    "usr/lib/cni/bridge",
    "usr/lib/cni/host-local",
    "usr/lib/cni/loopback",
];

pub struct NodeFiles(PathBuf);

impl NodeFiles {
    /// The first call on a machine downloads them, and needs root.
    pub async fn get() -> Result<Self> {
        let recipe = format!("{SUITE} {PACKAGES} {RUNTIME:?} {}", images::RECIPE);
        let made = cache::Entry::new("node", &recipe)?.get_or_make(make).await;
        made.map(Self).context("cannot prepare the container runtime and images")
    }

    /// The folder of containerd, runc and the network plugins.
    pub fn runtime(&self) -> PathBuf {
        self.0.join("runtime")
    }

    /// The image archives that every node starts with.
    pub fn images(&self) -> Result<Vec<PathBuf>> {
        files_in(&self.0.join("images"), "tar")
    }
}

async fn make(scratch: &Scratch) -> Result<PathBuf> {
    packages::require(&[DEBOOTSTRAP, DPKG]).await?;
    progress(format_args!(
        "Downloading containerd, runc, BusyBox and Open MPI from Debian {SUITE} (150 MB, once)"
    ));
    let root = Root::unpack(scratch).await?;

    let made = NodeFiles(scratch.path().join("made"));
    fs::create_dir_all(made.runtime())?;
    for program in RUNTIME.map(Path::new) {
        let name = program.file_name().unwrap_or_default();
        fs::rename(root.0.join(program), made.runtime().join(name))?;
    }
    progress("Packing the BusyBox and Open MPI images");
    for (index, image) in images::build(&root).await?.iter().enumerate() {
        scratch.write(&format!("made/images/{index}.tar"), image.archive())?;
    }
    Ok(made.0)
}

/// A Debian system whose packages were unpacked but never configured: enough to run a compiler.
struct Root(PathBuf);

impl Root {
    async fn unpack(scratch: &Scratch) -> Result<Self> {
        let downloads = scratch.path().join("downloads");
        scratch
            .adopt(&mut system("debootstrap"))
            .args(["--download-only", "--variant=minbase", &format!("--include={PACKAGES}"), SUITE])
            .arg(&downloads)
            .run()
            .await?;

        let root = &scratch.path().join("root");
        fs::create_dir(root)?;
        let extract = |package| async move {
            let mut dpkg = isolated("dpkg-deb");
            scratch.adopt(&mut dpkg).arg("--extract").arg(package).arg(root).run().await.map(drop)
        };
        let packages = files_in(&downloads.join("var/cache/apt/archives"), "deb")?;
        stream::iter(packages).map(Ok).try_for_each_concurrent(4, extract).await?;
        Ok(Self(root.clone()))
    }

    /// One of its programs, confined to it.
    fn command(&self, program: &str) -> Command {
        let mut command = isolated("chroot");
        command.arg(&self.0).args(["/usr/bin/env", "PATH=/usr/bin:/bin", program]);
        command
    }
}

fn files_in(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        files.push(entry?.path());
    }
    files.retain(|file| file.extension().is_some_and(|found| found == extension));
    Ok(files)
}
