//! The guarantees under faults, as judged by a checker that knows only the watch history.

use std::collections::BTreeSet;

use anyhow::Result;
use berth_checker::Rule;
use berth_crds::{Phase, Reason};
use berth_lab::{
    RUN_FOR, Run,
    faults::{self, Mood, Plan, Rig},
    wait_for,
};
use k8s_openapi::api::core::v1::Pod;
use kube::{ResourceExt, api::PostParams};

use super::http;
use crate::jobs::Jobs;

#[tokio::test(flavor = "multi_thread")]
async fn the_guarantees_hold_under_every_kind_of_fault() -> Result<()> {
    let report = faults::run(Plan { jobs: 400, kills: 12, seed: 1 }).await?;
    eprintln!("{report}");
    for seen in [
        "promises",
        "starts by a route",
        "arrays ended",
        "waits for Licenses",
        "waits for Budget",
        "requeues for Preempted",
        "attempts charged",
    ] {
        assert!(report.verdict.counts.get(seen) > Some(&0), "the load had no {seen}");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_pod_that_takes_anothers_name_unseen_is_left_alone() -> Result<()> {
    let rig = Rig::start().await?;
    let (operator, jobs) = (rig.start_operator().await?, Jobs::new(&rig.plane, "default"));
    let name = jobs.run("job", "queue: plain, walltime: 1h, command: [a]").await?[0].name_any();
    let conflicts = async || {
        let metrics = http(operator.address(), "GET /metrics", "localhost").await?;
        anyhow::Ok(metrics.lines().find(|it| it.contains(r#""conflict""#)).map(String::from))
    };
    let before = conflicts().await?;

    rig.proxy.set(Mood::Lagging("pods"));
    for words in [
        format!(r#"patch pod {name} --patch={{"metadata":{{"finalizers":null}}}}"#),
        format!("delete pod {name} --force"),
        format!("run {name} --image=stranger"),
    ] {
        rig.plane.kubectl().args(words.split(' ')).run().await?;
    }
    let stranger = jobs.pods.get(&name).await?;
    jobs.edit("job", "walltime: 2h").await?;
    wait_for("the new deadline to miss its pod", || async {
        Ok((conflicts().await? != before).then_some(()))
    })
    .await?;

    rig.proxy.set(Mood::Fair);
    jobs.running("job", 2).await?;
    assert_eq!(jobs.pods.get(&name).await?, stranger);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn a_successor_starts_a_promised_job_before_it_has_weighed_a_long_queue() -> Result<()> {
    let rig = Rig::start().await?;
    let (operator, jobs) = (rig.start_operator().await?, Jobs::new(&rig.plane, "default"));
    let whole_site = "queue: plain, walltime: 1h, tasks: 24, resources: {cpu: 8}";
    jobs.run("first", whole_site).await?;
    for hours in 1..=256 {
        let spec = format!("queue: plain, walltime: {hours}h, command: [bulk]");
        jobs.submit(&format!("older-{hours}"), &spec).await?;
    }
    jobs.promise("promised", &format!("{whole_site}, priority: 5")).await?;

    operator.kill().await?;
    rig.proxy.set(Mood::Stalling("bulk"));
    jobs.delete("first").await?;
    let _successor = rig.start_operator().await?;
    jobs.running("promised", 1).await.map(drop)
}

/// With the operator out of the way, this test makes the writes that a faulty one might.
#[tokio::test(flavor = "multi_thread")]
async fn the_checker_finds_each_guarantee_that_is_broken_on_purpose() -> Result<()> {
    let rig = Rig::start().await?;
    let operator = rig.start_operator().await?;
    let (jobs, grant) = (Jobs::new(&rig.plane, "default"), Jobs::new(&rig.plane, "grant"));
    let brief =
        format!("queue: plain, template: {{metadata: {{annotations: {{{RUN_FOR}: '1'}}}}}}");
    jobs.submit("done", &brief).await?;
    grant.submit("paid", &brief).await?;
    jobs.reaches("done", Phase::Succeeded).await?;
    grant.reaches("paid", Phase::Succeeded).await?;
    let done = jobs.released("done").await?;
    grant.released("paid").await?;
    let full = jobs
        .run("full", "queue: a, tasks: 8, resources: {cpu: 8}, licenses: {solver: 8}, walltime: 1h")
        .await?;
    jobs.run("mpi", "queue: plain, launch: MPI, tasks: 2, tasksPerNode: 1, command: [a]").await?;
    let licensed = "queue: plain, licenses: {solver: 1}, walltime: 1h";
    jobs.promise("promised", &format!("{licensed}, priority: 1")).await?;
    for name in ["jumper", "silent", "dropped"] {
        jobs.held(name, licensed, Reason::Licenses).await?;
    }
    grant.held("unfunded", "queue: plain, walltime: 2h", Reason::Budget).await?;

    // Jobs that still wait are all that the checker can hold against the real operator.
    let verdict = rig.verdict_at_rest(|_| true).await?;
    assert!(
        verdict.breaches.iter().all(|it| it.rule == Rule::LostJob),
        "{}",
        rig.explain(&verdict)?
    );
    assert_eq!((verdict.breaches.len(), verdict.unsettled), (5, 5));
    operator.kill().await?;

    let set_status = |object, status| super::set_status(&rig.plane, object, status);
    let jumper = jobs.jobs.get("jumper").await?.uid().unwrap();
    jobs.pods.create(&PostParams::default(), &copy(&full[0], "jumper", &jumper, 1)).await?;
    let done_uid = done[0].labels()["berth.dev/job-uid"].clone();
    jobs.pods.create(&PostParams::default(), &copy(&done[0], "done", &done_uid, 2)).await?;
    jobs.delete_pod(&full[1]).await?;
    jobs.delete("dropped").await?;
    set_status("hpcjob/mpi", "phase: Succeeded").await?;
    set_status("hpcjob/promised", "reservation: null").await?;
    set_status("hpcjob/full", "deadline: '2020-01-01T00:00:00Z'").await?;
    set_status("hpcjob/silent", "reason: null").await?;
    set_status("account/grant", "ledger: {coreSeconds: {Total: 9999}}").await?;
    set_status("hpcjob/unfunded -n grant", "attempts: 1").await?;

    let verdict = rig.verdict_at_rest(|_| true).await?;
    let found: BTreeSet<_> = verdict.breaches.iter().map(|it| (it.rule, &*it.subject)).collect();
    for expected in [
        (Rule::PartialGang, "full"),
        (Rule::OverfilledNode, "jumper"),
        (Rule::OverLicense, "jumper"),
        (Rule::OverQuota, "jumper"),
        (Rule::OverBudget, "unfunded"),
        (Rule::BrokenPromise, "promised"),
        (Rule::Unexplained, "silent"),
        (Rule::Overdue, "full"),
        (Rule::LostJob, "dropped"),
        (Rule::WrongOutcome, "mpi"),
        (Rule::RunTwice, "done"),
        (Rule::LeakedPod, "mpi"),
        (Rule::WrongCharge, "grant"),
        (Rule::WrongCharge, "done"),
    ] {
        assert!(found.contains(&expected), "{expected:?} is not among {found:#?}");
    }

    set_status("hpcjob/mpi", "keySecret: null").await?;
    let verdict = rig.verdict_at_rest(|_| true).await?;
    assert!(
        verdict.breaches.iter().any(|it| (it.rule, &*it.subject) == (Rule::LeakedSecret, "mpi"))
    );
    Ok(())
}

/// A pod like another, on the same node, for an attempt of a job.
fn copy(model: &Pod, job: &str, uid: &str, attempt: u32) -> Pod {
    let mut pod = Pod { spec: model.spec.clone(), ..Pod::default() };
    pod.metadata.name = Some(format!("{job}-forged"));
    pod.annotations_mut().extend(model.annotations().clone());
    let labels = [("job", job.into()), ("job-uid", uid.into()), ("attempt", attempt.to_string())];
    pod.labels_mut().extend(labels.map(|(name, value)| (format!("berth.dev/{name}"), value)));
    pod
}
