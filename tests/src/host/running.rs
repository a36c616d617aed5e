//! A program whose output is read while it runs.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

const PATIENCE: Duration = Duration::from_secs(60);

/// Killed when dropped.
pub struct Running {
    pub child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub fn start(command: &mut Command) -> Result<Self> {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let stdout = child.stdout.take().expect("stdout is piped");
        Ok(Self { child, lines: BufReader::new(stdout).lines() })
    }

    /// Skips to the next line that holds this text.
    pub async fn line_with(&mut self, text: &str) -> Result<String> {
        let mut skipped = Vec::new();
        while let Ok(Ok(Some(line))) = timeout(PATIENCE, self.lines.next_line()).await {
            if line.contains(text) {
                return Ok(line);
            }
            skipped.push(line);
        }
        anyhow::bail!("no line has {text:?}: {skipped:#?}")
    }

    pub async fn type_text(&mut self, text: &str) -> Result<()> {
        Ok(self.child.stdin.as_mut().context("stdin is closed")?.write_all(text.as_bytes()).await?)
    }

    /// `None` if a signal killed it.
    pub async fn exit_code(mut self) -> Result<Option<i32>> {
        // Waiting would close it.
        let _stdin = self.child.stdin.take();
        Ok(timeout(PATIENCE, self.child.wait()).await??.code())
    }
}
