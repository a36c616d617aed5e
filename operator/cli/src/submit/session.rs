//! `submit --pty`: the job waits for one visitor, and ends when that one leaves.

use anyhow::{Context, Result, bail};
use berth_agent::contract::{HEARTBEAT, INSTALLED};
use berth_crds::{Phase, hpc_job::MAIN_CONTAINER};
use futures::TryStreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::{AttachParams, AttachedProcess},
};
use serde_json::json;
use tokio::io::AsyncWriteExt;

use crate::{
    cluster::Cluster,
    control,
    exec::{self, Input},
    job::Job,
    logs::{self, Choice},
    print,
};

/// As a script, it runs once and after the queue's prologue, whose functions it passes on.
pub fn script() -> String {
    format!(
        "for name in `compgen -A function 2>/dev/null`; do export -f $name; done\nexec {INSTALLED} host\n"
    )
}

/// Returns the shell's exit code.
pub async fn attend(cluster: &Cluster, job: &Job, command: Vec<String>) -> Result<i32> {
    let outcome = tokio::select! {
        biased;
        code = exec::ending_signal() => code,
        outcome = visit(cluster, job, command) => match outcome {
            Ok(code) if code < 128 => return Ok(code),
            outcome => outcome,
        },
    };
    // The shell did not end by itself, and a job that is requeued would wait for nobody.
    if let Ok(job) = Job::find(cluster, &job.name_any()).await {
        job.status.reason.into_iter().for_each(|_| print::note(job.state()));
    }
    control::patch(cluster, &job.name_any(), json!({"uid": job.uid()}), &json!({"cancel": true}))
        .await
        .context("cannot cancel the job")?;
    outcome
}

async fn visit(cluster: &Cluster, job: &Job, command: Vec<String>) -> Result<i32> {
    print::note(format!("waiting for {} to start", job.name_any()));
    let (mut changes, mut told) = (job.watch(cluster), None);
    while let Some(job) = changes.try_next().await? {
        match job.status.phase {
            Phase::Running => break,
            Phase::Pending | Phase::Starting => logs::tell(&job, &mut told),
            _ => bail!("the job ended before its shell began"),
        }
    }
    let pod = exec::running_pod(cluster, job, &Choice::default()).await?;
    let pod = pod.with_context(|| {
        format!("the job ended before its shell began: see `berth logs {}`", job.name_any())
    })?;
    let params = AttachParams::default().container(MAIN_CONTAINER).stdin(true);
    let tether = cluster.here::<Pod>().exec(&pod.name_any(), [INSTALLED, "tether"], &params).await;
    tokio::spawn(beat(tether.context("cannot enter the job")?));
    let words = [INSTALLED, "enter", "--"].map(String::from).into_iter().chain(command);
    exec::run(cluster, &pod, words.collect(), Input::Terminal).await
}

/// The agent ends the job when these beats stop, as they do if this process is killed or cut off.
async fn beat(mut process: AttachedProcess) -> Result<()> {
    let mut beats = process.stdin().context("the tether has no input")?;
    loop {
        beats.write_u8(0).await?;
        tokio::time::sleep(HEARTBEAT).await;
    }
}
