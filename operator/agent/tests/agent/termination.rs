use rustix::process::Signal;

use crate::harness::{Attempt, exited, gone, run};

/// Checkpoints on SIGTERM, for as long as it takes the test to type a line.
const SOLVER: &str = r#"
    sleep 60 &
    trap 'echo saving; read name; echo "saved $name"; exit 0' TERM
    echo solving
    wait"#;

/// Like Open MPI's daemons, it kills its rank if it is signalled itself.
const LAUNCHER: &str = r#"
    trap 'kill -KILL $rank; exit 1' TERM
    exec 3<&0
    "$@" <&3 & rank=$!
    wait $rank"#;

#[tokio::test]
async fn a_program_finishes_its_checkpoint_after_its_script_has_died() {
    let attempt = Attempt::of(0);
    attempt.script("solver", SOLVER).await;
    let solver = attempt.path("solver");
    let mut job = run(&format!("echo $$; {} | tee /dev/null; echo next", solver.display()));
    let script = job.printed_pid().await;
    assert_eq!(job.line().await, "solving");

    job.signal(Signal::TERM);
    assert_eq!(job.line().await, "saving");
    gone(script).await;
    job.type_line("state").await;
    assert_eq!(job.outcome().await, exited(143, "saved state\n"));
}

#[tokio::test]
async fn a_rank_on_a_worker_is_signalled_and_its_launchers_are_not() {
    assert_rank_checkpoints_on(1).await;
}

/// Intel MPI starts even the first pod's ranks through the stand-in.
#[tokio::test]
async fn a_rank_on_the_leader_is_signalled_and_its_launchers_are_not() {
    assert_rank_checkpoints_on(0).await;
}

async fn assert_rank_checkpoints_on(pod: usize) {
    let attempt = Attempt::of(2);
    attempt.script("solver", SOLVER).await;
    attempt.script("mpirun", LAUNCHER).await;
    attempt.script("orted", LAUNCHER).await;
    attempt.publish(&[1, 1]);
    let worker = attempt.work(1);
    let host = attempt.host(pod);
    let remote = "./orted ./solver; echo daemon ended: $?";
    let mut leader = attempt
        .lead(&format!("echo $$; ./mpirun $HYDRA_LAUNCHER_EXEC {host} '{remote}'; echo next"));
    let script = leader.printed_pid().await;
    assert_eq!(leader.line().await, "solving");

    leader.signal(Signal::TERM);
    gone(script).await;
    worker.signal(Signal::TERM);
    assert_eq!(leader.line().await, "saving");
    leader.type_line("state").await;
    assert_eq!(leader.outcome().await, exited(143, "saved state\ndaemon ended: 0\n"));
    assert_eq!(worker.outcome().await, exited(0, ""));
}

#[tokio::test]
async fn processes_outside_the_job_are_left_alone() {
    let mut neighbour = run("echo ready; cat");
    let mut job = run("echo ready; exec sleep 60");
    neighbour.line().await;
    job.line().await;

    job.signal(Signal::TERM);
    assert_eq!(job.outcome().await, exited(143, ""));
    assert_eq!(neighbour.outcome().await, exited(0, ""));
}

#[tokio::test]
async fn pods_that_wait_for_their_gang_end_at_once() {
    let attempt = Attempt::of(2);
    for (pod, agent) in [attempt.lead("echo started"), attempt.work(1)].into_iter().enumerate() {
        attempt.listening(pod).await;
        agent.signal(Signal::TERM);
        assert_eq!(agent.outcome().await, exited(143, ""));
    }
}
