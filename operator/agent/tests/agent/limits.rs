//! Input past a limit gets a short refusal, and output of any length takes little memory.

use std::fs;
use std::process::Stdio;

use crate::batch;
use crate::harness::{AGENT, Attempt, exited};

/// For the rest of a script.
const CAP: &str = "ulimit -d 24576";

/// A line that would not fit under that cap.
const LINE: usize = 32 << 20;

#[tokio::test]
async fn a_step_cannot_ask_for_too_much() {
    let exports =
        "v=$(printf %100000s); for it in A B C D E F G H I J K; do export $it=\"$v\"; done";
    for (script, cause) in [
        ("scontrol show hostnames 'n[1-999999999]'", "more than 100000 nodes"),
        ("scontrol show hostnames \"n[$(printf %070000d 1)-99999]\"", "more than 253 characters"),
        ("srun -w 'n[1-999999999]' sh", "more than 100000 nodes"),
        ("srun -w 'n[1-20000]' sh", "no node named n[3-20000]"),
        ("srun -n 1000001 sh", "1000000 tasks at most"),
        ("srun --overcommit -n 8193 sh", "4096 tasks on a node"),
        ("SLURM_GPUS_PER_TASK=4000000000 srun -n1 sh", "do not fit"),
        (&format!("{exports}; srun -n1 -w n2 sh"), "over 1 MiB"),
    ] {
        let outcome = batch::run("Slurm", &format!("{CAP}; {script}")).await;
        assert!(matches!(outcome.code, Some(1 | 2 | 255)), "{script}: {outcome:?}");
        assert!(outcome.stderr.contains(cause) && outcome.stderr.len() < 300, "{outcome:?}");
    }
}

#[tokio::test]
async fn srun_passes_on_an_endless_line() {
    let script = format!("{CAP}; srun -n1 /usr/bin/head -c {LINE} /dev/zero | /usr/bin/wc -c");
    assert_eq!(batch::run("Slurm", &script).await, exited(0, &format!("{LINE}\n")));
}

#[test]
fn an_endless_line_is_saved() {
    let folder = tempfile::tempdir().unwrap();
    let (mut agent, file) = (berth_fuzz::capped(AGENT, 24), folder.path().join("job.out"));
    agent.args(["run", "--output"]).arg(&file);
    agent.args(["--", "head", "-c", &LINE.to_string(), "/dev/zero"]).stdout(Stdio::null());
    assert!(agent.status().unwrap().success());
    assert_eq!(fs::metadata(file).unwrap().len(), LINE as u64);
}

#[tokio::test]
async fn a_failure_is_told_in_no_more_than_a_kubelet_keeps() {
    let attempt = Attempt::of(1);
    attempt.publish_text(&"x".repeat(10_000));
    let cause = attempt.failure_of(attempt.lead("true")).await;
    assert!(cause.len() < 4000 && cause.ends_with("is not ADDRESS SLOTS"), "{cause}");
}
