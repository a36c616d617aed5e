use std::time::{SystemTime, UNIX_EPOCH};

use crate::harness::{AGENT, Outcome, Process, command, exited};

/// The deadline is 100 s away, and the warning is due 200 s before it.
async fn warned(shell: &str, script: &str) -> Outcome {
    let file = tempfile::NamedTempFile::new().unwrap();
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs();
    let mut agent = command(AGENT);
    agent.args(["run", "--signal=USR1", "--before=200", "--deadline-file"]).arg(file.path());
    let mut job = Process::start(agent.args(["--", shell, "-c", script]));
    job.line().await;
    std::fs::write(&file, (now + 100).to_string()).unwrap();
    job.outcome().await
}

const SOLVER: &str = r#"sh -c 'trap "echo saved; exit 85" USR1; sleep 60 & echo ready; wait'"#;

#[tokio::test]
async fn the_warning_reaches_a_program_and_kills_no_script_around_it() {
    let script = format!("{SOLVER}; echo ended with $?");
    assert_eq!(warned("sh", &script).await, exited(0, "saved\nended with 85\n"));
    let tidy = format!("trap 'echo tidied' EXIT; {script}");
    assert_eq!(warned("bash", &tidy).await, exited(0, "saved\nended with 85\ntidied\n"));
}

#[tokio::test]
async fn a_script_can_take_the_warning_for_a_program_that_has_no_handler() {
    let script = "trap 'kill -0 $! && echo alive; exit 85' USR1; sleep 60 & echo ready; wait";
    assert_eq!(warned("sh", script).await, exited(85, "alive\n"));
    assert_eq!(warned("bash", &format!("trap : EXIT; {script}")).await, exited(85, "alive\n"));
}
