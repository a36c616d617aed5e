//! Routing queues, and complaint 4: the route that does not balance.

use anyhow::Result;
use berth_crds::{LicenseStatus, Phase, QueueStatus, Reason};
use berth_lab::SimulatedNode;

use super::{LEASE, Site};
use crate::jobs::assert_mentions;

/// Two pools of some nodes of 40 cores each, with the example's queues.
async fn two_pools(nodes: u32) -> Result<Site> {
    let pool = |pool| {
        (1..=nodes).map(move |it| {
            SimulatedNode::new(format!("{pool}{it}")).label("pool", pool).allocatable("cpu", 40)
        })
    };
    let site = Site::with(pool("a").chain(pool("b")), &[LEASE]).await?;
    site.plane.apply(include_str!("../../../../examples/routing.yaml")).await?;
    site.finish_all(&site.running("wing", 1).await?, 0).await?;
    site.reaches("wing", Phase::Succeeded).await?;
    Ok(site)
}

fn job(cores: u32) -> String {
    format!("queue: batch, launch: MPI, command: [solve], tasks: {cores}")
}

#[tokio::test]
async fn the_pools_fill_evenly_and_no_job_waits_while_a_destination_has_room() -> Result<()> {
    let site = two_pools(20).await?;
    let sizes = [8, 100, 24, 1, 80, 81, 40, 16].repeat(4);
    let mut load = [0, 0];
    // One by one: a pass that takes several starts the largest last, which can tip the balance.
    for (number, cores) in sizes.into_iter().enumerate() {
        site.submit(&format!("job-{number}"), &job(cores)).await?;
        let status = site.reaches(&format!("job-{number}"), Phase::Running).await?;
        let queue = status.queue.unwrap();
        assert_eq!(
            (queue.starts_with("large"), &status.routed_by[..]),
            (cores > 80, &["batch".into()][..])
        );
        assert!(status.allocation.iter().all(|it| queue.ends_with(&it.node[..1])));
        load[usize::from(queue.ends_with('b'))] += cores;
    }
    assert!(load[0].abs_diff(load[1]) * 10 <= load[0].max(load[1]), "{load:?}");
    let status: QueueStatus =
        site.reports("queue/batch", |it: &QueueStatus| it.running_jobs == 32).await?;
    assert_eq!((status.waiting_jobs, &*status.used["cpu"]), (0, "1400"));
    Ok(())
}

#[tokio::test]
async fn a_waiting_job_is_bound_only_when_it_starts_even_if_promised_elsewhere() -> Result<()> {
    let mut site = two_pools(1).await?;
    site.run("short", "queue: small-a, walltime: 1h, resources: {cpu: 40}").await?;
    let long = site.run("long", "queue: small-b, walltime: 2h, resources: {cpu: 40}").await?;
    site.set_up("Queue", "entry", "routeTo: [batch], reserveAfter: 0s").await?;
    let promise = site.promise("routed", "queue: entry").await?;
    assert_eq!(
        (&*promise.nodes, &promise.route[..]),
        ("a1", &["batch".into(), "small-a".into()][..])
    );
    assert_mentions(
        &site.status("routed").await?.message,
        "In Queue small-a or small-b: Waiting for cpu",
    );

    site.kill_operator().await?;
    site.start_operator().await?;
    site.finish_all(&long, 0).await?;
    let status = site.reaches("routed", Phase::Running).await?;
    assert_eq!((status.queue.unwrap(), status.reservation_moved), ("small-b".into(), None));
    Ok(())
}

#[tokio::test]
async fn caps_and_licences_send_a_job_on_or_hold_it_alone() -> Result<()> {
    let site = two_pools(3).await?;
    site.set_up("Queue", "small-a", "nodeClasses: [pool-a], perUser: {runningJobs: 1}").await?;
    site.run("filler", "queue: small-b, resources: {cpu: 40}").await?;
    for (name, queue) in [("first", "small-a"), ("second", "small-b")] {
        site.run(name, "queue: batch, licenses: {solver: 5}").await?;
        assert_eq!(site.status(name).await?.queue.unwrap(), queue);
    }
    let message = site.held("third", "queue: batch, licenses: {solver: 5}", Reason::Licenses).await;
    assert_mentions(&message?, "License solver, of 12 in all, to have 5 to spare");
    site.run("unlicensed", "queue: batch").await?;
    site.reports("license/solver", |it: &LicenseStatus| (it.used, it.waiting_jobs) == (10, 1))
        .await?;

    // A deleted job's pods use its licences until they have stopped.
    let node = site.status("second").await?.nodes.unwrap();
    site.nodes.freeze(&node);
    site.delete("second").await?;
    let greedy =
        site.held("greedy", "queue: batch, licenses: {solver: 13}", Reason::Licenses).await?;
    assert_mentions(&greedy, "It cannot run: it needs 13, and License solver allows 12 in all.");
    assert_eq!(site.status("third").await?.phase, Phase::Pending);
    site.nodes.thaw(&node);
    site.running("third", 1).await.map(drop)
}

#[tokio::test]
async fn faults_show_in_the_queue_and_refusals_in_the_job() -> Result<()> {
    let site = two_pools(1).await?;
    site.define("Queue", "loop", "routeTo: [entry]").await?;
    site.define("Queue", "entry", "routeTo: [loop, typo, small-a, large-a]").await?;
    let status: QueueStatus =
        site.reports("queue/entry", |it: &QueueStatus| it.problems.len() == 2).await?;
    assert_eq!(status.state, "Faulty");
    assert_mentions(&status.problems.join(" "), "cycle: entry to loop to entry");
    assert_mentions(&status.problems.join(" "), "routes to typo, which does not exist");
    site.run("sound", "queue: entry").await?;

    let message =
        site.held("tiny", "queue: entry, resources: {cpu: 500m}", Reason::QueueLimit).await?;
    assert_mentions(
        &message,
        "Queue small-a takes jobs of 1 cpu at least, and this one asks for 500m cpu.",
    );
    assert_mentions(&message, "Queue large-a takes jobs of 81 cpu at least");
    Ok(())
}

#[tokio::test]
async fn a_route_passes_sixteen_queues_at_most() -> Result<()> {
    let site = Site::new(1).await?;
    let link = |number: u32| {
        let next = if number < 16 { format!("q{}", number + 1) } else { "default".into() };
        format!(
            "{{apiVersion: berth.dev/v1alpha1, kind: Queue, metadata: {{name: q{number}}}, spec: {{routeTo: [{next}]}}}}\n---\n"
        )
    };
    site.plane.apply(&format!("---\n{}", (1..=16).map(link).collect::<String>())).await?;
    site.run("deepest", "queue: q2").await?;
    assert_mentions(
        &site.held("too-deep", "queue: q1", Reason::QueueNotFound).await?,
        "more than 16 queues",
    );
    Ok(())
}
