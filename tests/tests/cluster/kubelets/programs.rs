//! Jobs without MPI.

use anyhow::Result;
use berth_crds::{Phase, Reason};

use super::{Site, script};
use crate::jobs::{assert_mentions, nodes};

/// The shell dies of SIGTERM at once. Its child takes a while to save its work.
const CHECKPOINTS: &str = "sh -c 'trap \"sleep 2; echo saved; exit 0\" TERM; echo up; while :; do sleep 1 & wait; done'\necho unreachable";

#[tokio::test]
async fn jobs_run_and_end_as_documented_and_keep_their_output() -> Result<()> {
    let Some(site) = Site::new(2, &["--set=jobs.startTimeout=30s,jobs.maxDisruptions=0"]).await?
    else {
        return Ok(());
    };
    site.submit("no-image", "image: lab.local/absent:1, resources: {cpu: 100m}, template: {spec: {containers: [{name: main, imagePullPolicy: Never}]}}").await?;
    a_command_runs_once_a_task(&site).await?;
    a_script_reaches_the_shell_unchanged(&site).await?;
    failures_name_their_cause(&site).await?;
    the_walltime_brings_sigterm_and_then_sigkill(&site).await?;
    cancelling_lets_a_program_save_its_work(&site).await?;

    let status = site.reaches("no-image", Phase::Failed).await?;
    assert_eq!(status.reason, Some(Reason::StartFailed));
    assert_mentions(&status.message, "lab.local/absent:1");
    site.has_pods("no-image", 0).await?;
    what_the_operator_missed_is_no_success(&site).await
}

async fn a_command_runs_once_a_task(site: &Site) -> Result<()> {
    let spec = "tasks: 2, tasksPerNode: 1, workingDir: /dev/shm, resources: {memory: 256Mi}, command: [sh, -c, \
                'dd if=/dev/zero of=big bs=1M count=100 2>/dev/null && echo $BERTH_INDEX of $BERTH_TASKS in $PWD']";
    let (_, output) = site.outcome("command", spec, Phase::Succeeded).await?;
    assert_eq!(output, ["0 of 2 in /dev/shm", "1 of 2 in /dev/shm"]);

    site.cluster.apply(include_str!("../../../../examples/hello.yaml")).await?;
    site.reaches("hello", Phase::Succeeded).await?;
    assert_mentions(&site.output("hello").await?[3], "task 3 of 4 on node");
    Ok(())
}

async fn a_script_reaches_the_shell_unchanged(site: &Site) -> Result<()> {
    let saved_on_windows = "\u{feff}#!/bin/sh -e\r\necho '$(BERTH_JOB) $$' \"$GREETING\"\r\nfalse\r\necho unreachable\r\n";
    let sidecar = format!(
        "template: {{spec: {{terminationGracePeriodSeconds: 1, containers: [{{name: helper, image: {}, command: [sleep, 1d]}}]}}}}",
        berth_lab::BUSYBOX_IMAGE
    );
    let spec =
        format!("{}, env: [{{name: GREETING, value: hello}}], {sidecar}", script(saved_on_windows));
    let (status, output) = site.outcome("script", &spec, Phase::Failed).await?;
    assert_eq!((status.exit_code, output), (Some(1), vec!["$(BERTH_JOB) $$ hello".into()]));
    Ok(())
}

async fn failures_name_their_cause(site: &Site) -> Result<()> {
    let (status, _) = site.outcome("typo", "command: [slover]", Phase::Failed).await?;
    assert_eq!(status.reason, Some(Reason::Error));
    assert_mentions(&status.message, "\"slover\": executable file not found");

    // The pauses give the runtime time to notice, as it learns of the kill apart from the exit.
    let greedy = "resources: {memory: 32Mi}, command: [sh, -c, 'sleep 1; dd if=/dev/zero of=/dev/null bs=200M count=1; code=$?; sleep 1; exit $code']";
    let (status, _) = site.outcome("greedy", greedy, Phase::Failed).await?;
    assert_eq!((status.reason, status.exit_code), (Some(Reason::OutOfMemory), Some(137)));

    let flaky =
        "retries: 1, command: [sh, -c, 'echo attempt $BERTH_ATTEMPT; test $BERTH_ATTEMPT = 2']";
    assert_eq!(site.outcome("flaky", flaky, Phase::Succeeded).await?.1, ["attempt 1", "attempt 2"]);
    Ok(())
}

async fn the_walltime_brings_sigterm_and_then_sigkill(site: &Site) -> Result<()> {
    let stubborn = script("trap 'echo ignoring it' TERM; while :; do sleep 1 & wait; done");
    let spec = format!(
        "walltime: 10s, {stubborn}, template: {{spec: {{terminationGracePeriodSeconds: 3}}}}"
    );
    let (status, output) = site.outcome("stubborn", &spec, Phase::Failed).await?;
    assert_eq!((status.reason, status.exit_code), (Some(Reason::Walltime), Some(137)));
    assert!(output.contains(&"ignoring it".into()), "{output:?}");
    Ok(())
}

async fn cancelling_lets_a_program_save_its_work(site: &Site) -> Result<()> {
    site.run("cancelled", &script(CHECKPOINTS)).await?;
    site.prints("cancelled", "up", 1).await?;
    site.edit("cancelled", "cancel: true").await?;
    site.reaches("cancelled", Phase::Cancelled).await?;
    assert_eq!(site.output("cancelled").await?, ["saved", "up"]);
    Ok(())
}

async fn what_the_operator_missed_is_no_success(site: &Site) -> Result<()> {
    let pods = site.run("missed", &script("trap 'exit 0' TERM; echo up; sleep 1d & wait")).await?;
    site.prints("missed", "up", 1).await?;
    // Its agent alone must know the longer walltime, and enforce it.
    let counts =
        "walltime: 10s, command: [sh, -c, 'trap \"date +%s; exit 0\" TERM; sleep 1d & wait']";
    site.run("extended", counts).await?;
    site.edit("extended", "walltime: 25s").await?;
    let deadline =
        site.until("extended", |it| it.walltime == "25s".parse().ok()).await?.deadline.unwrap();
    let deadline = deadline.0.as_second();
    site.kubectl(&format!(r"wait pods -l berth.dev/job=extended --for=jsonpath={{.metadata.annotations.berth\.dev/deadline}}={deadline}")).await?;
    let entrypoint = "walltime: 20s, template: {spec: {terminationGracePeriodSeconds: 1, containers: [{name: main, args: [sleep, 1d]}]}}";
    site.run("entrypoint", entrypoint).await?;
    let survivor = site.run("survivor", "walltime: 1h, command: [sleep, 1d]").await?;
    site.kubectl("scale deployment/berth --namespace=berth-system --replicas=0").await?;
    site.kubectl("wait pods --all --namespace=berth-system --for=delete").await?;

    site.delete_pod(&pods[0]).await?;
    site.kubectl(
        "wait pods -l berth.dev/job=missed --for=jsonpath={.metadata.deletionGracePeriodSeconds}=0",
    )
    .await?;
    site.kubectl("wait pods -l berth.dev/job=extended --for=jsonpath={.status.phase}=Succeeded --timeout=90s").await?;
    assert!(site.output("extended").await?[0].parse::<i64>()? >= deadline);
    site.kubectl("wait pods -l berth.dev/job=entrypoint --for=jsonpath={.status.reason}=DeadlineExceeded --timeout=90s").await?;

    site.kubectl("scale deployment/berth --namespace=berth-system --replicas=1").await?;
    for job in ["extended", "entrypoint"] {
        assert_eq!(site.reaches(job, Phase::Failed).await?.reason, Some(Reason::Walltime));
    }
    assert_eq!(site.running("survivor", 1).await?[0].metadata.uid, survivor[0].metadata.uid);
    assert_eq!(site.reaches("missed", Phase::Failed).await?.reason, Some(Reason::PodLost));
    Ok(())
}

#[tokio::test]
async fn a_gang_survives_a_drain_and_a_dead_node() -> Result<()> {
    let operator_on_node1 = r#"--set-json=nodeSelector={"kubernetes.io/hostname": "node1"}"#;
    let Some(mut site) = Site::new(3, &[operator_on_node1, "--set=jobs.nodeTimeout=1s"]).await?
    else {
        return Ok(());
    };
    // It exits 0 when told to stop, which must not pass for success.
    let spec = "tasks: 2, tasksPerNode: 1, command: [sh, -c, 'trap \"exit 0\" TERM; echo up; sleep 1d & wait']";
    assert_eq!(nodes(&site.run("job", spec).await?), ["node1", "node2"]);
    site.prints("job", "up", 2).await?;

    site.kubectl("drain node2 --delete-emptydir-data --timeout=90s").await?;
    assert_eq!(nodes(&site.running("job", 2).await?), ["node1", "node3"]);

    site.kubectl("uncordon node2").await?;
    site.cluster.stop_node("node3").await?;
    assert_eq!(nodes(&site.running("job", 3).await?), ["node1", "node2"]);
    let status = site.status("job").await?;
    assert_eq!((status.disruptions, status.failures), (2, 0));
    Ok(())
}
