use std::time::Duration;

use rustix::process::Signal;
use tokio::io::AsyncWriteExt;
use tokio::time::timeout;

use crate::harness::{Attempt, Process, exited, gone};

#[tokio::test]
async fn input_output_and_exit_code_pass_through() {
    let (attempt, _leader, _worker) = Attempt::running().await;
    let mut launch = attempt.launch(attempt.pods[1], "cat; echo warning >&2; exit 7");
    launch.type_line("input").await;
    assert_eq!(launch.line().await, "input");
    let outcome = launch.outcome().await;
    assert_eq!((outcome.code, outcome.stderr.as_str()), (Some(7), "warning\n"));

    let launch = attempt.launch(attempt.pods[1], "kill -KILL $$");
    assert_eq!(launch.outcome().await, exited(137, ""));
}

#[tokio::test]
async fn megabytes_come_back_whole_and_in_order() {
    let (attempt, _leader, _worker) = Attempt::running().await;
    let text: String = (0..600_000).map(|number| format!("{number}\n")).collect();
    let mut launch = attempt.launch(attempt.pods[1], "cat");
    let mut stdin = launch.child.stdin.take().unwrap();
    let input = text.as_bytes();
    let write = async move { stdin.write_all(input).await.unwrap() };
    let (outcome, ()) = tokio::join!(launch.outcome(), write);
    assert!(outcome == exited(0, &text), "{} bytes came back", outcome.stdout.len());
}

#[tokio::test]
async fn a_worker_can_launch_on_another() {
    let attempt = Attempt::of(3);
    attempt.publish(&[1, 1, 1]);
    let _workers = [attempt.work(1), attempt.work(2)];
    let (first, second) = (attempt.host(1), attempt.host(2));
    attempt
        .script("hop", &format!("echo $POD; $PRTE_MCA_plm_ssh_agent {second} 'echo $POD'"))
        .await;
    let leader = attempt.lead(&format!("$PRTE_MCA_plm_ssh_agent {first} ./hop"));
    assert_eq!(leader.outcome().await, exited(0, "1\n2\n"));
}

#[tokio::test]
async fn a_command_that_reads_nothing_still_gets_signals() {
    let (attempt, _leader, _worker) = Attempt::running().await;
    let script = "sleep 60 & trap 'echo warned; exit 3' USR1; echo ready; wait";
    let mut launch = attempt.launch(attempt.pods[1], script);
    launch.line().await;
    stuff_input(&mut launch).await;

    launch.signal(Signal::USR1);
    assert_eq!(launch.outcome().await, exited(3, "warned\n"));
}

#[tokio::test]
async fn the_callers_death_ends_even_a_stubborn_command_and_no_other() {
    let (attempt, _leader, _worker) = Attempt::running().await;
    let mut other = attempt.launch(attempt.pods[1], "echo ready; cat");
    other.line().await;
    let script = r#"setsid sh -c 'trap "" TERM; echo $$; exec sleep 60' & wait"#;
    let mut launch = attempt.launch(attempt.pods[1], script);
    let rank = launch.printed_pid().await;
    stuff_input(&mut launch).await;

    launch.signal(Signal::KILL);
    gone(rank).await;
    assert_eq!(other.outcome().await, exited(0, ""));
}

#[tokio::test]
async fn a_lost_worker_is_reported_as_ssh_would() {
    let (attempt, _leader, worker) = Attempt::running().await;
    let mut launch = attempt.launch(attempt.pods[1], "echo ready; cat");
    launch.line().await;
    worker.signal(Signal::KILL);
    worker.outcome().await;

    let refused = attempt.launch(attempt.pods[1], "true");
    for (launch, complaint) in [(launch, "lost the command on"), (refused, "cannot reach")] {
        let outcome = launch.outcome().await;
        let line = format!("berth-rsh: {complaint} {}: ", attempt.host(1));
        assert_eq!(outcome.code, Some(255));
        assert!(outcome.stderr.starts_with(&line), "{outcome:?}");
    }
}

/// Writes until the stand-in pushes back, which it must do long before memory runs short.
async fn stuff_input(launch: &mut Process) {
    let stdin = launch.child.stdin.as_mut().unwrap();
    for _ in 0..256 {
        match timeout(Duration::from_millis(100), stdin.write_all(&[0; 64 * 1024])).await {
            Ok(written) => written.unwrap(),
            Err(_) => return,
        }
    }
    panic!("16 MiB were taken for a command that reads nothing");
}
