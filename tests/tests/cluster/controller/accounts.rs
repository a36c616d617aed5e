//! Accounts: membership, caps, budgets and fair share.

use std::time::Duration;

use anyhow::Result;
use berth_crds::{AccountStatus, Phase, Reason};

use super::Site;
use crate::jobs::assert_mentions;

#[tokio::test]
async fn a_job_is_charged_to_an_account_of_its_namespace_and_capped_by_all_above() -> Result<()> {
    let site = Site::new(2).await?;
    site.define("Account", "faculty", "caps: {runningJobs: 2}").await?;
    site.define("Account", "orphan", "parent: typo").await?;
    site.define("Account", "a", "parent: faculty, namespaces: [default]").await?;
    site.set_up("Account", "b", "parent: faculty, namespaces: [default]").await?;
    site.set_up("Queue", "other", "").await?;
    assert_mentions(
        &site.held("unsure", "", Reason::Account).await?,
        "set spec.account to one of a, b",
    );
    for foreign in ["orphan", "default"] {
        site.held(foreign, &format!("account: {foreign}"), Reason::Account).await?;
    }
    site.run("first", "account: a").await?;
    site.run("second", "account: b, queue: other").await?;
    assert_mentions(
        &site.held("third", "account: a", Reason::Quota).await?,
        "the cap of Account faculty",
    );
    site.reports("account/faculty", |it: &AccountStatus| it.running_jobs == 2).await?;
    let orphan: AccountStatus = site.reports("account/orphan", |_| true).await?;
    assert_mentions(&orphan.problem.unwrap(), "no Account named typo");
    Ok(())
}

#[tokio::test]
async fn a_budget_must_cover_the_whole_walltime_and_gets_back_what_is_not_used() -> Result<()> {
    let site = Site::new(2).await?;
    site.set_up("Account", "a", "namespaces: [default], budget: {coreHours: 5}").await?;
    let first = site.run("first", "tasks: 2, walltime: 2h, command: [solver]").await?;
    let message = site.held("second", "tasks: 2, walltime: 1h", Reason::Budget).await?;
    assert_mentions(&message, "of 5.00 core-hours in all, to have 2.00 core-hours to spare");
    assert_mentions(&site.held("never", "walltime: 6h", Reason::Budget).await?, "It cannot run");
    site.edit("first", "walltime: 3h").await?;
    site.until("first", |it| it.message.contains("too little is left of the budget")).await?;

    site.finish_all(&first, 0).await?;
    site.running("second", 1).await?;
    site.define("Account", "a", "namespaces: [default], budget: {coreHours: 0}").await?;
    site.held("endless", "", Reason::Budget).await?;
    assert_eq!(site.status("second").await?.phase, Phase::Running);
    Ok(())
}

#[tokio::test]
async fn with_no_set_up_a_newcomer_takes_the_next_free_slot() -> Result<()> {
    let site = Site::new(1).await?;
    let first = site.run("first", "resources: {cpu: 4}, walltime: 1m").await?;
    site.held(
        "flood",
        "resources: {cpu: 4}, walltime: 1m, array: {indices: 1-50000}",
        Reason::Resources,
    )
    .await?;
    let newcomer = site.tenant("newcomer").await?;
    newcomer.held("long", "resources: {cpu: 4}, walltime: 2d", Reason::Resources).await?;
    site.finish_all(&first, 0).await?;
    newcomer.running("long", 1).await?;
    assert_eq!(site.pods_of("flood").await?, []);
    Ok(())
}

#[tokio::test]
async fn the_examples_accounts_divide_a_full_cluster_by_their_shares() -> Result<()> {
    let site = Site::new(6).await?;
    site.plane.apply(include_str!("../../../../examples/accounts.yaml")).await?;
    site.set_up("Queue", "default", "starting: false").await?;
    let mut tenants = Vec::new();
    for namespace in ["partner", "materials", "climate"] {
        let tenant = site.tenant(namespace).await?;
        tenant
            .held("sweep", "walltime: 1h, array: {indices: 1-1000}", Reason::QueueStopped)
            .await?;
        tenants.push(tenant);
    }
    // The dry runs come back one by one, so the cluster opens only after them.
    let blocker = "resources: {requests: {cpu: 4}}";
    for node in 1..=6 {
        site.foreign_pod(&format!("blocker-{node}"), &format!("n{node}"), blocker).await?;
    }
    site.define("Queue", "default", "").await?;
    for tenant in &tenants {
        tenant.waits("sweep", Reason::Resources).await?;
    }
    site.kubectl("delete pods --all").await?;
    for (tenant, cores) in tenants.iter().zip([6, 6, 12]) {
        tenant.until("sweep", |it| it.array.as_ref().is_some_and(|it| it.running == cores)).await?;
    }
    site.nodes.finish_pods_after(Duration::from_secs(1));
    let charged: AccountStatus =
        site.reports("account/science", |it: &AccountStatus| it.core_hours > 0.0).await?;
    assert_eq!(charged.ledger, None);
    Ok(())
}
