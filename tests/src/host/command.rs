//! Running a program to its end.

use std::env;
use std::ffi::{OsStr, OsString};
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

/// Runs a command for its standard output. If it fails, the error holds what it printed.
pub trait Run {
    fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> impl Future<Output = Result<String>>;

    fn run(&mut self) -> impl Future<Output = Result<String>> {
        self.run_with_input([])
    }
}

impl Run for Command {
    async fn run_with_input(&mut self, input: impl AsRef<[u8]>) -> Result<String> {
        let mut child = self
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("cannot start `{}`", describe(self)))?;
        let mut stdin = child.stdin.take().expect("stdin is piped");
        // A program may stop reading early. Its exit status says whether that was a failure.
        let feed = async move { stdin.write_all(input.as_ref()).await.ok() };
        let (_, output) = tokio::join!(feed, child.wait_with_output());
        let output = output?;
        let stdout = String::from_utf8_lossy(&output.stdout);
        ensure!(
            output.status.success(),
            "`{}` failed ({}):\n{stdout}{}",
            describe(self),
            output.status,
            String::from_utf8_lossy(&output.stderr).trim_end(),
        );
        Ok(stdout.into_owned())
    }
}

/// A command that sees none of the user's environment: no kubeconfig, Helm settings or proxy.
pub fn isolated(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", search_path());
    command
}

/// The user's `PATH`, and the system folders that it may leave out.
pub fn search_path() -> OsString {
    let mut path = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
    path.push(":/usr/sbin:/sbin");
    path
}

fn describe(command: &Command) -> String {
    let command = command.as_std();
    let mut words = vec![command.get_program()];
    words.extend(command.get_args());
    words.join(OsStr::new(" ")).display().to_string()
}
