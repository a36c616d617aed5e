//! What a batch script finds: its variables, `scontrol` and `srun`.

use itertools::Itertools;
use rustix::process::Signal;

use crate::harness::{Attempt, Outcome, Process, exited};

/// Runs a script on n1 with two slots and n2 with one. No mpirun is on its PATH.
pub async fn run(dialect: &str, script: &str) -> Outcome {
    let (_attempt, _worker, leader) = start(dialect, script);
    leader.outcome().await
}

fn start(dialect: &str, script: &str) -> (Attempt, Process, Process) {
    let attempt = Attempt::of(2);
    attempt.publish_text(&format!("{} 2 n1 2\n{} 1 n2 1\n", attempt.host(0), attempt.host(1)));
    std::fs::create_dir(attempt.path("tools")).unwrap();
    for tool in ["sh", "bash", "cat", "cp", "sleep"] {
        std::os::unix::fs::symlink(format!("/bin/{tool}"), attempt.path("tools").join(tool))
            .unwrap();
    }
    let agent = |pod, role| {
        let mut agent = attempt.agent(pod, role);
        agent
            .env("PATH", attempt.path("tools"))
            .env("BERTH_AGENT_HOME", attempt.path(&format!("home{pod}")))
            .env("BERTH_JOB_NUMBER", "42")
            .env("BERTH_TASKS", "3")
            .args(["--dialect", dialect]);
        agent
    };
    let worker = Process::start(&mut agent(1, "work"));
    let mut leader = agent(0, "lead");
    leader.arg("--gang").arg(attempt.path("gang")).args([
        "--timeout=600",
        "--",
        "sh",
        "-c",
        script,
    ]);
    (attempt, worker, Process::start(&mut leader))
}

async fn sorted_lines(script: &str) -> Vec<String> {
    let outcome = run("Slurm", script).await;
    assert_eq!(outcome.code, Some(0), "{outcome:?}");
    outcome.stdout.lines().map(String::from).sorted().collect()
}

#[tokio::test]
async fn each_system_describes_the_allocation_in_its_own_way() {
    let slurm = "echo $SLURM_JOB_ID $SLURM_JOB_NODELIST $SLURM_NTASKS $SLURM_TASKS_PER_NODE; scontrol show hostnames";
    assert_eq!(run("Slurm", slurm).await, exited(0, "42 n[1-2] 3 2,1\nn1\nn2\n"));
    assert_eq!(
        run("PBS", "echo $PBS_JOBID; cat $PBS_NODEFILE").await,
        exited(0, "42.berth\nn1\nn1\nn2\n")
    );
    let hosts = "42 3\nn1 2 default@n1 UNDEFINED\nn2 1 default@n2 UNDEFINED\n";
    assert_eq!(run("GridEngine", "echo $JOB_ID $NSLOTS; cat $PE_HOSTFILE").await, exited(0, hosts));
}

#[tokio::test]
async fn srun_starts_a_task_in_each_slot_with_the_scripts_variables() {
    let script = "export WORD='a b'; srun sh -c 'echo $SLURM_PROCID $SLURM_LOCALID $SLURMD_NODENAME $POD $WORD'";
    assert_eq!(sorted_lines(script).await, ["0 0 n1 0 a b", "1 1 n1 0 a b", "2 0 n2 1 a b"]);
}

#[tokio::test]
async fn srun_takes_the_nodes_that_it_is_told() {
    let place = "sh -c 'echo $SLURMD_NODENAME'";
    assert_eq!(sorted_lines(&format!("srun -l -N2 -n2 {place}")).await, ["0: n1", "1: n2"]);
    assert_eq!(sorted_lines(&format!("srun -n1 -w n2 {place}")).await, ["n2"]);
}

#[tokio::test]
async fn steps_in_the_background_share_out_the_cores() {
    let step = "srun -n1 --exclusive sh -c 'echo $SLURMD_NODENAME; echo >> started; until [ \"$(cat started; echo .)\" = \"\n\n\n.\" ]; do sleep 0.05; done'";
    assert_eq!(
        sorted_lines(&format!("for _ in 1 2 3; do {step} & done; wait")).await,
        ["n1", "n1", "n2"]
    );
}

#[tokio::test]
async fn srun_fails_as_its_worst_task_did_and_refuses_what_it_cannot_do() {
    assert_eq!(run("Slurm", "srun sh -c 'exit $SLURM_PROCID'").await.code, Some(2));
    for (options, cause) in [("-n 9", "9"), ("-w n7", "n7"), ("--multi-prog", "multi-prog")] {
        let outcome = run("Slurm", &format!("srun {options} sh -c 'echo ran'")).await;
        assert!(
            outcome.code != Some(0) && outcome.stdout.is_empty() && outcome.stderr.contains(cause),
            "{outcome:?}"
        );
    }
}

#[tokio::test]
async fn steps_that_run_together_get_different_gpus() {
    let task = "echo $SLURM_STEP_ID $CUDA_VISIBLE_DEVICES; : > $0; until [ -e a ] && [ -e b ]; do sleep 0.05; done";
    let script = format!(
        "export SLURM_GPUS_ON_NODE=4; for it in a b; do srun -n1 -w n1 --gres=tmp:1G,gpu:2 sh -c '{task}' $it & done; wait"
    );
    assert_eq!(sorted_lines(&script).await, ["0 0,1", "1 2,3"]);
}

#[tokio::test]
async fn a_remote_task_has_the_scripts_limits_functions_and_folder() {
    let script = "ulimit -S -s 3000; umask 027; unset TMPDIR; f() { echo $(ulimit -s) $(umask) ${TMPDIR-none}; }; export -f f
        cp /bin/bash here; srun -n1 -w n2 here -c f";
    assert_eq!(sorted_lines(&format!("bash -c '{script}'")).await, ["3000 0027 none"]);
}

#[tokio::test]
async fn a_step_does_not_wait_for_what_its_tasks_leave_behind() {
    assert_eq!(sorted_lines("srun sh -c 'sleep 1000 & echo left'").await, ["left"; 3]);
    let one_fails = "srun -K sh -c '[ $SLURM_PROCID = 0 ] || sleep 1000; exit 7'";
    assert_eq!(run("Slurm", one_fails).await.code, Some(7));
}

#[tokio::test]
async fn output_that_lags_behind_a_task_is_kept() {
    assert_eq!(
        sorted_lines("srun -n1 bash -c 'exec > >(sleep 0.3; cat); echo late'").await,
        ["late"]
    );
}

#[tokio::test]
async fn a_checkpoint_outlasts_the_task_that_wraps_it() {
    let solver = r#"sh -c "trap \"sleep 3; echo saved; exit\" TERM; echo up; while :; do sleep 1 & wait; done""#;
    let (_attempt, _worker, mut leader) =
        start("Slurm", &format!("srun -n1 sh -c 'trap exit TERM; {solver} & wait'"));
    assert_eq!(leader.line().await, "up");
    leader.signal(Signal::TERM);
    assert_eq!(leader.outcome().await.stdout, "saved\n");
}
