//! Reading a job's output, and working inside one.

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::{BUSYBOX_IMAGE, Signal};
use itertools::Itertools;
use rustix::process::{Pid, kill_process};

use super::Site;
use crate::{jobs::assert_mentions, terminal::Terminal};

#[tokio::test]
async fn logs_exec_and_interactive_jobs_work_for_a_user_of_one_namespace() -> Result<()> {
    let Some(site) = Site::new(1, &[]).await? else { return Ok(()) };
    let ann = Terminal::of(&site.cluster, "ann", "default").await?;
    let submit = format!("berth submit --image {BUSYBOX_IMAGE} -c 0.5");
    site.kubectl("wait queue/default --for=create").await?;
    output_is_followed_and_a_pod_is_entered(&site, &ann, &submit).await?;
    waiting_prints_every_attempt_whole(&ann, &submit).await?;
    a_job_ends_with_its_shell(&site, &ann, &submit).await
}

async fn output_is_followed_and_a_pod_is_entered(
    site: &Site,
    ann: &Terminal,
    submit: &str,
) -> Result<()> {
    let program = "echo up; until [ -s /tmp/word ]; do sleep 0.1; done; cat /tmp/word";
    ann.run(&format!("{submit} --name pair --tasks 2 -- sh -c '{program}'")).await?;
    let mut follower = ann.start("berth logs pair --follow --task 1")?;
    follower.line_with("up").await?;
    site.reaches("pair", Phase::Running).await?;

    let outcome = ann
        .attempt("berth exec pair --task 1 -- sh -c 'echo $BERTH_INDEX; echo oh >&2; exit 4'")
        .await?;
    assert_eq!((outcome.code, &*outcome.stdout, &*outcome.stderr), (Some(4), "1\n", "oh\n"));
    assert_eq!(ann.run("echo 'echo $BERTH_JOB' | berth exec pair").await?, "pair");
    for task in 0..2 {
        // The pod may end before the command that ends it.
        ann.attempt(&format!(
            "printf bye{task} | berth exec pair --task {task} -i -- tee /tmp/word"
        ))
        .await?;
    }
    assert_eq!(follower.line_with("").await?, "bye1");
    assert_eq!(follower.exit_code().await?, Some(0));
    assert_eq!(
        ann.run("berth logs pair").await?,
        "[task 0] up\n[task 0] bye0\n[task 1] up\n[task 1] bye1"
    );
    assert_mentions(&ann.fails("berth exec pair -- true").await?, "Succeeded");
    Ok(())
}

async fn waiting_prints_every_attempt_whole(ann: &Terminal, submit: &str) -> Result<()> {
    // The lab's containerd drops what it has not logged by the time that a container exits.
    let program = "seq 30000; echo attempt $BERTH_ATTEMPT; sleep 2; exit 9";
    let outcome = ann
        .attempt(&format!("{submit} --name twice --retries 1 --wait -- sh -c '{program}'"))
        .await?;
    let attempt = |number| format!("{}\nattempt {number}\n", (1..=30_000).join("\n"));
    assert_eq!(outcome.code, Some(9));
    let expected = attempt(1) + &attempt(2);
    let difference = outcome
        .stdout
        .lines()
        .zip_longest(expected.lines())
        .find(|it| (*it).both().is_none_or(|(a, b)| a != b));
    assert_eq!(difference, None, "{}", outcome.stderr);
    assert_eq!(
        ann.run("berth logs twice --tail 1; berth logs twice --tail 1 --attempt 1").await?,
        "attempt 2\nattempt 1"
    );
    Ok(())
}

async fn a_job_ends_with_its_shell(site: &Site, ann: &Terminal, submit: &str) -> Result<()> {
    let on_a_terminal = |name| {
        format!(
            "script --quiet --return --command 'stty rows 33 cols 99; {submit} --pty --name {name}' /dev/null"
        )
    };
    let mut shell = ann.start(&on_a_terminal("shell"))?;
    shell.line_with("waiting for shell").await?;
    shell.type_text("sleep 1; echo size $(stty size) job $SLURM_JOB_NAME\n").await?;
    shell.line_with("size 33 99 job shell").await?;
    shell.type_text("exit 5\n").await?;
    assert_eq!(shell.exit_code().await?, Some(5));
    assert_eq!(site.reaches("shell", Phase::Failed).await?.exit_code, Some(5));

    let mut dropped =
        ann.start(&format!("{submit} --pty --name dropped -- sh -c 'echo inside; sleep 1000'"))?;
    dropped.line_with("inside").await?;
    kill_process(Pid::from_raw(dropped.child.id().unwrap().cast_signed()).unwrap(), Signal::HUP)?;
    assert_eq!(dropped.exit_code().await?, Some(129));
    site.reaches("dropped", Phase::Cancelled).await?;

    // This client has no chance to cancel its job.
    let mut killed =
        ann.start(&on_a_terminal("killed").replace("; berth", "; echo pid $$; exec berth"))?;
    let pid = killed.line_with("pid").await?.trim()["pid ".len()..].parse()?;
    killed.type_text("echo in$((1+1))side\n").await?;
    killed.line_with("in2side").await?;
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL)?;
    site.until("killed", |it| it.phase.is_final()).await.map(drop)
}
