//! Berth from its chart and image, running real programs on real kubelets. These need root.

mod checkpoints;
mod demo;
mod install;
mod mpi;
mod others;
mod outages;
mod programs;
mod release;
mod scripts;
mod sessions;
mod stacks;
mod tutorial;

use std::ops::Deref;

use anyhow::Result;
use berth_crds::{HpcJobStatus, Phase};
use berth_lab::{Cluster, Run, wait_for};
use tokio::sync::{Mutex, MutexGuard};

use crate::jobs::Jobs;

/// One cluster is all that a small machine can run well.
static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());

/// Derefs to the jobs of the `default` namespace.
struct Site {
    jobs: Jobs,
    cluster: Cluster,
    _turn: MutexGuard<'static, ()>,
}

impl Site {
    /// `None` where real nodes are skipped.
    async fn new(nodes: u8, helm_args: &[&str]) -> Result<Option<Self>> {
        if Cluster::is_skipped() {
            return Ok(None);
        }
        let turn = ONE_AT_A_TIME.lock().await;
        let cluster = Cluster::start(nodes).await?;
        cluster.install_berth(helm_args).await?;
        Ok(Some(Self { jobs: Jobs::new(&cluster, "default"), cluster, _turn: turn }))
    }

    async fn kubectl(&self, words: &str) -> Result<String> {
        self.cluster.kubectl().args(words.split(' ')).run().await
    }

    /// The lines that all of a job's pods printed, sorted.
    async fn output(&self, job: &str) -> Result<Vec<String>> {
        let text = self.kubectl(&format!("logs -l berth.dev/job={job} --tail=-1")).await?;
        let mut lines: Vec<_> = text.lines().map(String::from).collect();
        lines.sort();
        Ok(lines)
    }

    /// Waits until the job has printed a line this many times.
    async fn prints(&self, job: &str, line: &str, times: usize) -> Result<()> {
        wait_for(&format!("job {job} to print {line:?}"), || async {
            let printed = self.output(job).await.unwrap_or_default();
            Ok((printed.iter().filter(|it| *it == line).count() == times).then_some(()))
        })
        .await
    }

    /// Runs a job to the expected end, and returns its status and output.
    async fn outcome(
        &self,
        job: &str,
        spec: &str,
        phase: Phase,
    ) -> Result<(HpcJobStatus, Vec<String>)> {
        self.submit(job, spec).await?;
        let status = self.reaches(job, phase).await;
        let output = self.output(job).await?;
        Ok((status.inspect_err(|_| eprintln!("{output:#?}"))?, output))
    }
}

impl Deref for Site {
    type Target = Jobs;

    fn deref(&self) -> &Jobs {
        &self.jobs
    }
}

/// A spec's `script` field.
fn script(text: &str) -> String {
    format!("script: {}", serde_json::json!(text))
}
