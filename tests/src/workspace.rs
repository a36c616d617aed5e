//! Berth's own programs, built from this checkout.

use std::env;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use tokio::process::Command;
use tokio::sync::OnceCell;

use crate::Run;

/// The compiler wrapper that the lab and the Dockerfile both build with.
pub const LINK_STATICALLY: &str = "tests/images/link-statically";

/// The root of the checkout.
pub fn repository() -> &'static Path {
    let lab = Path::new(env!("CARGO_MANIFEST_DIR"));
    lab.parent().expect("the lab is inside the checkout")
}

#[derive(Clone, Copy, Debug)]
pub enum Program {
    Berth,
    Agent,
    Plugin,
}

impl Program {
    pub fn name(self) -> &'static str {
        match self {
            Self::Berth => "berth",
            Self::Agent => "berth-agent",
            Self::Plugin => "kubectl-berth",
        }
    }

    /// Builds it, once a process: statically linked, and optimised if the lab itself is.
    pub async fn build(self) -> Result<&'static Path> {
        static BUILT: [OnceCell<PathBuf>; 3] = [const { OnceCell::const_new() }; 3];
        let built = BUILT[self as usize].get_or_try_init(|| build(self.name())).await;
        Ok(built.with_context(|| format!("cannot build {}", self.name()))?)
    }
}

/// Whether this process is one of cargo's test programs.
pub fn under_test() -> bool {
    env::current_exe().is_ok_and(|exe| exe.parent().is_some_and(|dir| dir.ends_with("deps")))
}

#[derive(Deserialize)]
struct Folders {
    target_directory: PathBuf,
    build_directory: PathBuf,
}

async fn build(program: &str) -> Result<PathBuf> {
    let metadata = cargo().args(["metadata", "--no-deps", "--format-version=1"]).run().await?;
    let folders: Folders = serde_json::from_str(&metadata)?;
    let (profile, folder) =
        if cfg!(debug_assertions) { ("dev", "debug") } else { ("release", "release") };
    // Compiled dependencies are shared with ordinary builds, but the programs land apart from theirs.
    let target = folders.target_directory.join("lab");
    cargo()
        .env("RUSTC_WORKSPACE_WRAPPER", repository().join(LINK_STATICALLY))
        .args(["build", "--quiet", "--workspace", "--bin", program, "--profile", profile])
        // Asking for examples resolves features as `cargo test` did, dev-dependencies included.
        .args(under_test().then_some("--examples"))
        .arg(format!("--config=build.build-dir={}", json!(folders.build_directory)))
        .arg("--target-dir")
        .arg(&target)
        .run()
        .await?;
    Ok(target.join(folder).join(program))
}

fn cargo() -> Command {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()));
    cargo.current_dir(repository());
    // These describe the lab's own package. Build scripts watch them, and would all run again.
    for (name, _) in env::vars_os() {
        let text = name.to_string_lossy();
        if text.starts_with("CARGO_PKG_") || text.starts_with("CARGO_MANIFEST_") {
            cargo.env_remove(name);
        }
    }
    cargo
}
