//! Changing the walltime of a job that runs.

use anyhow::Result;
use berth_crds::{HpcJobStatus, Phase, Reason};
use berth_lab::wait_for;
use k8s_openapi::jiff::SignedDuration;
use kube::ResourceExt;

use super::Site;
use crate::jobs::assert_mentions;

fn has(walltime: &str) -> impl Fn(&HpcJobStatus) -> bool {
    move |status| status.walltime == walltime.parse().ok()
}

#[tokio::test]
async fn a_walltime_is_extended_unless_a_limit_or_a_promise_forbids_it() -> Result<()> {
    let site = Site::promising(1).await?;
    site.run("job", "tasks: 2, walltime: 1h, command: [solver]").await?;
    let before = site.status("job").await?.deadline.unwrap().0;
    site.run("other", "tasks: 2, walltime: 3h").await?;
    let promise = site.promise("next", "tasks: 4, walltime: 1h").await?;

    site.edit("job", "walltime: 2h").await?;
    let deadline = site.until("job", has("2h")).await?.deadline.unwrap().0;
    assert_eq!(deadline, before + SignedDuration::from_hours(1));
    wait_for("the pods to be told", || async {
        let told = |pod: &_| {
            ResourceExt::annotations(pod)["berth.dev/deadline"] == deadline.as_second().to_string()
        };
        Ok(site.pods_of("job").await?.iter().all(told).then_some(()))
    })
    .await?;

    for (walltime, why) in
        [("10h", "allows a walltime of 9h at most"), ("4h", "another job's promised start")]
    {
        site.edit("job", &format!("walltime: {walltime}")).await?;
        let status = site.until("job", has("2h")).await?;
        assert_mentions(&status.message, why);
        assert_eq!(status.deadline.unwrap().0, deadline);
    }
    site.events_until("job", "WalltimeRefused").await?;
    assert_eq!(site.status("next").await?.reservation, Some(promise));

    // The wish stands, and is granted once nothing is in its way.
    site.delete("next").await?;
    assert_eq!(site.until("job", has("4h")).await?.message, "Running 2 tasks on 1 node.");
    assert_mentions(
        &site.edit("job", "walltime: null").await.unwrap_err().to_string(),
        "only while it is Pending",
    );
    Ok(())
}

#[tokio::test]
async fn a_walltime_can_be_shortened_or_given_to_a_job_that_had_none() -> Result<()> {
    let site = Site::new(1).await?;
    for (name, spec) in [("limited", "walltime: 1h"), ("endless", "")] {
        site.run(name, spec).await?;
        site.edit(name, "walltime: 1s").await?;
        assert_eq!(site.reaches(name, Phase::Failed).await?.reason, Some(Reason::Walltime));
    }
    Ok(())
}

#[tokio::test]
async fn all_of_a_jobs_pods_on_a_node_count_against_a_promise_there() -> Result<()> {
    let site = Site::promising(1).await?;
    site.run("job", "tasks: 4, walltime: 1h, command: [solver]").await?;
    site.promise("next", "tasks: 2, walltime: 1h").await?;
    site.edit("job", "walltime: 2h").await?;
    assert_mentions(&site.until("job", has("1h")).await?.message, "promised start");
    Ok(())
}

#[tokio::test]
async fn a_job_with_no_agent_is_held_to_its_walltime_by_its_kubelet_and_cannot_be_extended()
-> Result<()> {
    let site = Site::new(1).await?;
    let pods = site.run("job", "walltime: 1h").await?;
    assert!(pods[0].spec.as_ref().unwrap().active_deadline_seconds <= Some(3601));
    site.edit("job", "walltime: 2h").await?;
    assert_mentions(&site.until("job", has("1h")).await?.message, "it has no command or script");
    Ok(())
}
