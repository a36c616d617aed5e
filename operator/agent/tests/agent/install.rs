use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::harness::{AGENT, Attempt, Process, command, exited};

#[tokio::test]
async fn the_copy_runs_for_any_uid_and_can_be_made_twice() {
    let attempt = Attempt::of(0);
    let copy = attempt.path("copy");
    for _ in 0..2 {
        let mut install = command("sh");
        install.args(["-c", r#"umask 077; "$0" install --to "$1""#, AGENT]).arg(&copy);
        assert_eq!(Process::start(&mut install).outcome().await, exited(0, ""));
    }
    assert_eq!(fs::metadata(&copy).unwrap().permissions().mode() & 0o777, 0o755);
    let run = Process::start(command(&copy).args(["run", "--", "echo", "copied"]));
    assert_eq!(run.outcome().await, exited(0, "copied\n"));
}

#[tokio::test]
async fn a_missing_volume_is_the_agents_failure() {
    let attempt = Attempt::of(0);
    let mut install = command(AGENT);
    install.args(["install", "--to"]).arg(attempt.path("missing/copy"));
    install.env("BERTH_AGENT_TERMINATION_LOG", attempt.path("termination-log"));
    let cause = attempt.failure_of(Process::start(&mut install)).await;
    assert!(cause.starts_with("cannot install to "), "{cause}");
}
