use rustix::process::Signal;

use crate::harness::{AGENT, Process, command, exited, gone, run};

#[tokio::test]
async fn input_output_and_exit_code_pass_through() {
    let mut job = run("cat; echo warning >&2; exit 7");
    job.type_line("input").await;
    let outcome = job.outcome().await;
    assert_eq!(outcome.code, Some(7));
    assert_eq!([outcome.stdout, outcome.stderr], ["input\n", "warning\n"]);
}

#[tokio::test]
async fn death_by_a_signal_is_128_plus_its_number() {
    assert_eq!(run("kill -KILL $$").outcome().await, exited(137, ""));
}

#[tokio::test]
async fn a_command_that_cannot_run_is_the_jobs_failure() {
    for (program, code) in [("./no-such-solver", 127), ("/dev/null", 126)] {
        let job = Process::start(command(AGENT).args(["run", "--", program]));
        let outcome = job.outcome().await;
        assert_eq!(outcome.code, Some(code));
        let complaint = format!("berth: cannot run {program}: ");
        assert!(outcome.stderr.starts_with(&complaint), "{outcome:?}");
    }
}

#[tokio::test]
async fn signals_are_forwarded() {
    let mut job = run("trap 'echo warned; exit 3' USR1; sleep 60 & echo ready; wait");
    job.line().await;
    job.signal(Signal::USR1);
    assert_eq!(job.outcome().await, exited(3, "warned\n"));
}

#[tokio::test]
async fn orphans_are_adopted_and_reaped() {
    let mut job = run("orphan=$(sleep 60 >&- & echo $!); echo $orphan; cat");
    let orphan = job.printed_pid().await;
    let stat = procfs::process::Process::new(orphan.as_raw_pid()).unwrap().stat();
    assert_eq!(Some(stat.unwrap().ppid.cast_unsigned()), job.child.id());

    rustix::process::kill_process(orphan, Signal::KILL).unwrap();
    gone(orphan).await;
    assert_eq!(job.outcome().await, exited(0, ""));
}

#[tokio::test]
async fn background_processes_end_with_the_command() {
    let mut job = run("sleep 60 & echo $!");
    let leftover = job.printed_pid().await;
    assert_eq!(job.outcome().await, exited(0, ""));
    gone(leftover).await;
}

#[tokio::test]
async fn a_passed_deadline_brings_sigterm_and_then_the_end() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = "trap 'echo warned' TERM; echo ready; read line; read line";
    let mut agent = command(AGENT);
    agent.args(["run", "--grace=1", "--deadline-file"]).arg(file.path());
    let mut job = Process::start(agent.args(["--", "sh", "-c", script]));
    job.line().await;
    std::fs::write(&file, "1000").unwrap();
    assert_eq!(job.line().await, "warned");
    let _input = job.child.stdin.take();
    assert_eq!(job.child.wait().await.unwrap().code(), Some(137));
}
