//! An interactive job's host, and its visitor.

use tempfile::TempDir;

use crate::harness::{AGENT, Process, command, exited};

fn agent(home: &TempDir, args: &[&str]) -> tokio::process::Command {
    let mut agent = command(AGENT);
    agent.env("BERTH_AGENT_HOME", home.path()).args(args);
    agent
}

#[tokio::test]
async fn the_visitor_gets_the_hosts_variables_and_the_host_its_exit_code() {
    let home = TempDir::new().unwrap();
    let visitor =
        Process::start(&mut agent(&home, &["enter", "--", "sh", "-c", "echo $LOADED; exit 3"]));
    let host = Process::start(agent(&home, &["host"]).env("LOADED", "by the prologue"));
    assert_eq!(visitor.outcome().await, exited(3, "by the prologue\n"));
    assert_eq!(host.outcome().await, exited(3, ""));
}

#[tokio::test]
async fn a_host_that_nobody_visits_gives_up() {
    let outcome = Process::start(&mut agent(&TempDir::new().unwrap(), &["host", "--timeout=0"]))
        .outcome()
        .await;
    assert_eq!(outcome.code, Some(1));
    assert!(outcome.stderr.contains("nobody came"), "{outcome:?}");
}

#[tokio::test]
async fn the_visit_ends_when_its_tether_is_cut() {
    let home = TempDir::new().unwrap();
    let host = Process::start(&mut agent(&home, &["host"]));
    let mut visitor =
        Process::start(&mut agent(&home, &["enter", "--", "sh", "-c", "echo in; cat"]));
    assert_eq!(visitor.line().await, "in");
    assert_eq!(Process::start(&mut agent(&home, &["tether"])).outcome().await, exited(0, ""));
    assert_eq!(host.outcome().await, exited(129, ""));
}
