//! A user at a terminal, with `berth` and `kubectl` on the path.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use berth_lab::{ControlPlane, Program, Running, tools};
use itertools::Itertools;
use tokio::process::Command;

pub struct Terminal {
    /// The user's home, where commands start.
    pub folder: PathBuf,
    kubeconfig: PathBuf,
    path: String,
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Terminal {
    pub async fn of_admin(plane: &ControlPlane) -> Result<Self> {
        Self::new(plane.dir().join("home/admin"), plane.kubeconfig()).await
    }

    /// This user may see only one namespace.
    pub async fn of(plane: &ControlPlane, user: &str, namespace: &str) -> Result<Self> {
        Self::new(plane.dir().join("home").join(namespace), &plane.enrol(user, namespace).await?)
            .await
    }

    async fn new(folder: PathBuf, kubeconfig: &Path) -> Result<Self> {
        std::fs::create_dir_all(&folder)?;
        Program::Berth.build().await?;
        let programs = Program::Plugin.build().await?.with_file_name("");
        let path = format!("{}:{}:/usr/bin:/bin", programs.display(), tools().await?.display());
        Ok(Self { folder, kubeconfig: kubeconfig.into(), path })
    }

    pub fn shell(&self, line: &str) -> Command {
        let mut shell = Command::new("bash");
        shell
            .env_clear()
            .env("PATH", &self.path)
            .env("KUBECONFIG", &self.kubeconfig)
            .env("USER", "ann");
        shell
            .env("HOME", &self.folder)
            .env("TMPDIR", &self.folder)
            .current_dir(&self.folder)
            .kill_on_drop(true);
        shell.args(["-eo", "pipefail", "-c", line]);
        shell
    }

    pub fn start(&self, line: &str) -> Result<Running> {
        Running::start(&mut self.shell(&format!("exec {line}")))
    }

    pub async fn attempt(&self, line: &str) -> Result<Outcome> {
        let output = self.shell(line).stdin(std::process::Stdio::null()).output();
        let output = tokio::time::timeout(std::time::Duration::from_mins(4), output).await??;
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|it| String::from_utf8_lossy(&it).into_owned());
        Ok(Outcome { code: output.status.code(), stdout, stderr })
    }

    /// What it prints, with single spaces between columns.
    pub async fn run(&self, line: &str) -> Result<String> {
        let outcome = self.attempt(line).await?;
        ensure!(outcome.code == Some(0), "`{line}` failed: {outcome:#?}");
        Ok(squeeze(&outcome.stdout))
    }

    /// All that it prints as it fails.
    pub async fn fails(&self, line: &str) -> Result<String> {
        let outcome = self.attempt(line).await?;
        ensure!(outcome.code != Some(0), "`{line}` did not fail: {outcome:#?}");
        Ok(squeeze(&(outcome.stdout + &outcome.stderr)))
    }

    pub fn write(&self, file: &str, text: &str) -> Result<()> {
        Ok(std::fs::write(self.folder.join(file), text)?)
    }
}

pub fn squeeze(text: &str) -> String {
    text.lines().map(|line| line.split_whitespace().join(" ")).join("\n")
}
