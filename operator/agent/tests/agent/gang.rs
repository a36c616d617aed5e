use std::fs;
use std::net::TcpListener;

use rustix::process::Signal;

use crate::harness::{Attempt, Process, exited, gone, until};

#[tokio::test]
async fn the_command_waits_for_a_late_list_and_a_late_worker() {
    let attempt = Attempt::of(3);
    attempt.publish_text("");
    let (early, late) = (attempt.host(1), attempt.host(2));
    let leader = attempt.lead(&format!(
        "for host in {early} {late}; do $OMPI_MCA_plm_rsh_agent $host echo '$POD'; done; exit 9"
    ));
    attempt.listening(0).await;
    let early = attempt.work(1);
    attempt.publish(&[1, 1, 1]);
    // A launch is served only once its worker has joined.
    let probe = async || attempt.launch(attempt.pods[1], "true").outcome().await;
    until("the first worker", async || probe().await.code == Some(0)).await;

    let late = attempt.work(2);
    assert_eq!(leader.outcome().await, exited(9, "1\n2\n"));
    assert_eq!(early.outcome().await, exited(0, ""));
    assert_eq!(late.outcome().await, exited(0, ""));
}

#[tokio::test]
async fn host_files_give_each_pod_its_slots() {
    let attempt = Attempt::of(3);
    attempt.publish(&[2, 1, 3]);
    let _workers = [attempt.work(1), attempt.work(2)];
    let leader = attempt.lead(
        "cat $OMPI_MCA_orte_default_hostfile $PRTE_MCA_prte_default_hostfile \
             $HYDRA_HOST_FILE $I_MPI_HYDRA_HOST_FILE",
    );
    let [a, b, c] = [0, 1, 2].map(|pod| attempt.host(pod));
    let open_mpi = format!("{a} slots=2\n{b} slots=1\n{c} slots=3\n").repeat(2);
    let hydra = format!("{a}:2\n{b}:1\n{c}:3\n").repeat(2);
    assert_eq!(leader.outcome().await, exited(0, &(open_mpi + &hydra)));
}

#[tokio::test]
async fn a_gang_of_one_can_launch_on_itself() {
    let attempt = Attempt::of(1);
    attempt.publish(&[4]);
    let leader = attempt.lead(&format!("$HYDRA_LAUNCHER_EXEC {} echo alone", attempt.host(0)));
    assert_eq!(leader.outcome().await, exited(0, "alone\n"));
}

#[tokio::test]
async fn the_users_variables_win() {
    let attempt = Attempt::of(1);
    attempt.publish(&[1]);
    let script = "echo $I_MPI_PIN $HOME";
    let ours = format!("0 {}\n", attempt.path("home0").display());
    assert_eq!(attempt.lead(script).outcome().await, exited(0, &ours));

    let mut leader = attempt.leader(600, script);
    leader.envs([("I_MPI_PIN", "1"), ("HOME", "/data")]);
    assert_eq!(Process::start(&mut leader).outcome().await, exited(0, "1 /data\n"));
}

#[tokio::test]
async fn a_worker_and_its_ranks_end_when_the_leader_is_killed() {
    let (attempt, leader, worker) = Attempt::running().await;
    let mut launch = attempt.launch(attempt.pods[1], "echo $$; exec sleep 60");
    let rank = launch.printed_pid().await;

    leader.signal(Signal::KILL);
    assert_eq!(worker.outcome().await, exited(0, ""));
    gone(rank).await;
}

#[tokio::test]
async fn absent_workers_are_named_and_the_command_never_starts() {
    let attempt = Attempt::of(3);
    attempt.publish(&[1, 1, 1]);
    let _mute = TcpListener::bind(attempt.pods[2]).unwrap();
    let leader = Process::start(&mut attempt.leader(1, "echo started"));

    let cause = attempt.failure_of(leader).await;
    assert!(cause.starts_with("2 of 3 pods did not answer within 1 s: "), "{cause}");
    assert!(cause.contains(&format!("{}: Connection refused", attempt.host(1))), "{cause}");
    assert!(cause.contains(&format!("{}: no reply", attempt.host(2))), "{cause}");
}

#[tokio::test]
async fn a_list_that_is_missing_or_malformed_is_the_agents_failure() {
    let attempt = Attempt::of(1);
    let leader = Process::start(&mut attempt.leader(0, "echo started"));
    let cause = attempt.failure_of(leader).await;
    assert!(cause.starts_with("the gang's addresses did not reach "), "{cause}");

    attempt.publish_text("banana");
    let cause = attempt.failure_of(attempt.lead("echo started")).await;
    assert!(cause.ends_with(r#""banana" is not ADDRESS SLOTS"#), "{cause}");
}

#[tokio::test]
async fn bad_keys_are_the_agents_failure() {
    let attempt = Attempt::of(1);
    fs::copy(Attempt::of(0).path("tls.key"), attempt.path("tls.key")).unwrap();
    let cause = attempt.failure_of(attempt.work(0)).await;
    assert!(cause.starts_with("bad keys in "), "{cause}");
}

#[tokio::test]
async fn a_taken_port_is_the_agents_failure() {
    let attempt = Attempt::of(1);
    let _squatter = TcpListener::bind(attempt.pods[0]).unwrap();
    let cause = attempt.failure_of(attempt.work(0)).await;
    assert!(cause.starts_with("cannot listen on port "), "{cause}");
}

#[tokio::test]
async fn each_pod_of_a_pytorch_gang_runs_the_command_and_knows_the_first() {
    let attempt = Attempt::of(2);
    attempt.publish(&[1, 1]);
    let command = [
        "--torch=4",
        "--",
        "sh",
        "-c",
        "echo $PET_NODE_RANK $PET_NNODES $PET_NPROC_PER_NODE $PET_MASTER_ADDR; exit $RANK",
    ];
    let follower = Process::start(attempt.agent(1, "follow").args(command));
    let leader = Process::start(
        attempt
            .agent(0, "lead")
            .arg("--gang")
            .arg(attempt.path("gang"))
            .arg("--timeout=600")
            .args(command),
    );
    for (rank, pod) in (0..).zip([leader, follower]) {
        assert_eq!(pod.outcome().await, exited(rank, &format!("{rank} 2 4 {}\n", attempt.host(0))));
    }
}
