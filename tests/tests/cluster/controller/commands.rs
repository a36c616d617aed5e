//! The command line, mostly as a user who may see one namespace.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::wait_for;
use kube::ResourceExt;
use serde_json::Value;

use super::Site;
use crate::{
    jobs::{Jobs, assert_mentions},
    terminal::Terminal,
};

/// Ann, in her own namespace, on two nodes whose queue has an image.
async fn site_with_ann() -> Result<(Site, Jobs, Terminal)> {
    let site = Site::new(2).await?;
    site.set_up("NodeClass", "all", "").await?;
    site.set_up("Queue", "default", "defaults: {image: solver}, maxPriority: 5").await?;
    let jobs = site.tenant("ocean").await?;
    let ann = Terminal::of(&site.plane, "ann", "ocean").await?;
    Ok((site, jobs, ann))
}

#[tokio::test]
async fn a_job_is_submitted_held_released_and_cancelled_by_name_or_number() -> Result<()> {
    let (_site, jobs, ann) = site_with_ann().await?;
    assert_mentions(&ann.run("berth submit --dry-run=server -- work").await?, "user: ann");
    assert_eq!(ann.run("berth jobs").await?.lines().count(), 1);

    let mut watch = ann.start("berth jobs --watch")?;
    watch.line_with("NAME").await?;
    let name = ann.run("berth submit --hold --tasks 2 -- work").await?;
    let number = name.strip_prefix("work-").unwrap();
    watch.line_with("Suspended").await?;
    assert_mentions(
        &ann.run(&format!("berth why {number}")).await?,
        &format!("berth release {name}"),
    );
    assert_eq!(
        ann.run(&format!("kubectl berth release {number}")).await?,
        format!("{name} released")
    );
    watch.line_with("Running").await?;
    assert_mentions(
        &ann.run("berth jobs --mine").await?,
        &format!("{name} default ann Running - 2"),
    );

    assert_mentions(&ann.fails(&format!("berth hold {name}")).await?, "--force");
    ann.run(&format!("berth hold --force {name}")).await?;
    jobs.waits(&name, Reason::Suspended).await?;
    assert_mentions(&ann.fails(&format!("berth alter {name} -q absent")).await?, "no queue absent");
    let partly = ann.fails(&format!("berth cancel absent {name}")).await?;
    assert_mentions(&partly, "there is no job absent");
    jobs.reaches(&name, Phase::Cancelled).await?;
    watch.line_with("Cancelled").await?;

    let list: Value =
        serde_json::from_str(&ann.run("berth jobs -o json --phase cancelled").await?)?;
    assert_eq!(list["items"][0]["spec"]["ttlAfterFinished"], "7d");
    assert_mentions(
        &ann.fails("berth submit -q gpu -- work").await?,
        "there is no queue gpu: choose default",
    );
    assert_mentions(
        &ann.attempt("berth submit -c 64 -- work").await?.stderr,
        "cannot run on this cluster",
    );
    Ok(())
}

#[tokio::test]
async fn why_names_what_is_ahead_and_its_advice_starts_the_job() -> Result<()> {
    let (site, jobs, ann) = site_with_ann().await?;
    site.run("first", "tasks: 4, walltime: 1h").await?;
    site.promise("rival", "tasks: 8, walltime: 1h, priority: 5").await?;
    let name = ann.run("berth submit -t 3h -- work").await?;
    jobs.until(&name, |it| it.reason == Some(Reason::Priority) && it.estimated_start.is_some())
        .await?;
    site.until("rival", |it| it.estimated_start.is_some()).await?;
    assert_mentions(&ann.run("berth jobs").await?, "Pending Priority 1 - ~");

    let own = ann.run(&format!("berth why {name}")).await?;
    for part in
        ["would delay a job ahead", "Expected start:", "that you cannot see", "--priority 5"]
    {
        assert_mentions(&own, part);
    }
    assert!(!own.contains("rival"), "{own}");

    let admin = Terminal::of_admin(&site.plane).await?;
    assert_mentions(
        &admin.run(&format!("berth why {name} -n ocean")).await?,
        "rival default - 8 ~",
    );
    let answer: Value =
        serde_json::from_str(&admin.run(&format!("berth why {name} -n ocean -o json")).await?)?;
    assert_eq!(answer["ahead"][0]["namespace"], "default");
    ann.run(answer["sooner"][0]["command"].as_str().unwrap()).await?;
    jobs.reaches(&name, Phase::Running).await.map(drop)
}

#[tokio::test]
async fn a_user_of_one_namespace_gets_answers_where_an_administrator_gets_more() -> Result<()> {
    let (site, jobs, ann) = site_with_ann().await?;
    let formula = Terminal::of(&site.plane, "=2+2", "default").await?;
    site.set_up("Account", "sea", "namespaces: [ocean], budget: {coreHours: 50}").await?;
    for (terminal, jobs) in [(&ann, &jobs), (&formula, &site.jobs)] {
        let name = terminal.run("berth submit -t 1h -- work").await?;
        site.finish_all(&jobs.running(&name, 1).await?, 0).await?;
        jobs.released(&name).await?;
    }
    site.run("secret", "tasks: 3").await?;
    site.class("all", |it| it.used.get("cpu").is_some_and(|it| it == "3")).await?;

    for (command, mine, all) in [
        ("jobs -A", "ocean work-", "default secret"),
        ("nodes", "all 2 2 8 3 32Gi", "n1 Busy all 4 3 1 16Gi"),
        ("queues", "default Open", "default Open"),
        ("usage", "sea 0.00 0 - -", "sea 0.00 0 0.00 50"),
        ("usage --by user -o csv", "sea,ann,0.00", "default,'=2+2,0.00"),
        ("doctor", "ok you ann may run jobs in ocean", "ok operator"),
    ] {
        let answer = ann.run(&format!("berth {command}")).await?;
        assert_mentions(&answer, mine);
        assert!(!answer.contains("secret"), "{answer}");
        assert_mentions(
            &Terminal::of_admin(&site.plane).await?.run(&format!("berth {command}")).await?,
            all,
        );
    }
    assert_mentions(&ann.fails("berth jobs -n default").await?, "Choose another namespace with -n");
    assert_mentions(&ann.fails("berth jobs --context absent").await?, "absent");
    assert_mentions(&ann.fails("berth nodes clear n1").await?, "cannot clear n1");
    Ok(())
}

#[tokio::test]
async fn a_rerun_takes_the_failed_indices_and_jobs_wait_for_numbers_and_titles() -> Result<()> {
    let (site, jobs, ann) = site_with_ann().await?;
    let sweep = ann.run("berth submit -a 1-4 -J sweep -- work").await?;
    let number = &sweep["sweep-".len()..];
    ann.write("next.sh", &format!("#SBATCH -d afterany:{number}\nwork"))?;
    ann.write("last.sh", "#$ -hold_jid sweep\nwork")?;
    ann.write("again.sh", "#SBATCH -J sweep -d singleton\nwork")?;
    let mut followers = Vec::new();
    for script in ["next.sh", "last.sh", "again.sh"] {
        followers.push(ann.run(&format!("berth submit {script}")).await?);
        assert_mentions(
            &ann.run(&format!("berth why {}", followers.last().unwrap())).await?,
            &format!("It waits for:\n{sweep}"),
        );
    }
    assert_mentions(&ann.fails("berth submit --after 12345678 -- work").await?, "no job 12345678");
    assert_mentions(&ann.fails(&format!("berth rerun {sweep}")).await?, "has not finished");

    jobs.until(&sweep, |it| it.array.as_ref().is_some_and(|it| it.running == 4)).await?;
    for (pod, code) in jobs.has_pods(&sweep, 4).await?.iter().zip([0, 1, 0, 1]) {
        site.nodes.finish(pod, code).await?;
    }
    jobs.reaches(&sweep, Phase::Failed).await?;
    for follower in &followers {
        jobs.reaches(follower, Phase::Running).await?;
    }
    let rerun = ann.run(&format!("berth rerun {number} --failed")).await?;
    let pods = jobs.has_pods(&rerun, 2).await?;
    assert_eq!(
        Vec::from_iter(pods.iter().map(|pod| &pod.labels()["berth.dev/array-index"])),
        ["2", "4"]
    );
    assert_eq!(ann.run("berth cancel --mine").await?.lines().count(), 4);
    Ok(())
}

#[tokio::test]
async fn a_job_expires_if_it_asks_to_and_no_other_waits_for_it() -> Result<()> {
    let (site, jobs, ann) = site_with_ann().await?;
    site.finish_all(&jobs.run("applied", "").await?, 0).await?;
    jobs.reaches("applied", Phase::Succeeded).await?;
    let cause = jobs.run("cause", "ttlAfterFinished: 0s").await?;
    jobs.held("doomed", "after: [{job: cause}]", Reason::Dependency).await?;
    site.finish_all(&cause, 1).await?;
    let waiting = ann.start("berth submit --name brief --expire 3s --wait -- work")?;
    wait_for("the job", || async { Ok(jobs.jobs.get_opt("brief").await?) }).await?;
    site.finish_all(&jobs.running("brief", 1).await?, 7).await?;
    assert_eq!(waiting.exit_code().await?, Some(7));
    wait_for("the job to expire", || async {
        Ok(jobs.jobs.get_opt("brief").await?.is_none().then_some(()))
    })
    .await?;
    jobs.waits("doomed", Reason::DependencyFailed).await?;
    assert!(
        jobs.jobs.get_opt("cause").await?.is_some()
            && jobs.jobs.get_opt("applied").await?.is_some()
    );
    Ok(())
}

#[tokio::test]
async fn a_job_that_the_operator_cannot_read_is_still_explained_and_cancelled() -> Result<()> {
    let site = Site::new(1).await?;
    site.define("HpcJob", "odd", "image: a, array: {indices: 0-1000000}").await?;
    site.reports("hpcjob/odd", |it: &Value| it["reason"] == "Invalid").await?;
    let admin = Terminal::of_admin(&site.plane).await?;
    let window = "start: '2040-01-01T00:00:00Z', duration: 1h, maintenance: true";
    site.set_up("Reservation", "odd", &format!("nodes: 'n[9-1]', {window}")).await?;
    assert_mentions(&admin.run("berth doctor").await?, "warning reservation/odd");
    assert_mentions(&admin.run("berth why odd").await?, "indices at most");
    assert_eq!(admin.run("berth cancel odd").await?, "odd cancelled");
    Ok(())
}
