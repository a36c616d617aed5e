//! The Reservation kind.

use anyhow::Result;
use berth_crds::{
    Reason, Reservation, ReservationStatus,
    reservation::{ConflictReason, ReservationPhase},
};
use berth_lab::wait_for;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use kube::Api;

use super::Site;
use crate::jobs::{assert_mentions, nodes};

fn in_seconds(seconds: i64) -> Timestamp {
    Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap()
}

impl Site {
    async fn reserve(&self, name: &str, start: Timestamp, spec: &str) -> Result<ReservationStatus> {
        self.define("Reservation", name, &format!("start: '{start}', {spec}")).await?;
        self.reservation(name, |_| true).await
    }

    async fn reservation(
        &self,
        name: &str,
        holds: impl Fn(&ReservationStatus) -> bool,
    ) -> Result<ReservationStatus> {
        wait_for(&format!("the status of Reservation {name}"), || async {
            let Reservation { metadata, status, .. } =
                Api::all(self.plane.client()).get(name).await?;
            Ok(status.filter(|it| it.observed_generation == metadata.generation && holds(it)))
        })
        .await
    }
}

fn reasons(status: &ReservationStatus) -> Vec<ConflictReason> {
    status.conflicts.iter().map(|conflict| conflict.reason).collect()
}

#[tokio::test]
async fn maintenance_keeps_long_jobs_off_and_shows_what_is_in_its_way() -> Result<()> {
    let site = Site::promising(2).await?;
    let early = site.run("early", "walltime: 3h").await?;
    let start = in_seconds(3600);
    let status =
        site.reserve("repairs", start, "nodes: 'n[1-3]', duration: 2h, maintenance: true").await?;
    assert_eq!((status.phase, status.nodes.as_str()), (ReservationPhase::Scheduled, "n[1-2]"));
    assert_eq!(reasons(&status), [ConflictReason::NodesMissing, ConflictReason::RunningJobs]);
    assert_mentions(&status.conflicts[1].message, "1 job on n1 may run into it");

    assert_mentions(
        &site.held("long", "walltime: 1h", Reason::Reservation).await?,
        "Reservation repairs",
    );
    let promise = site.status("long").await?.reservation.unwrap();
    assert_eq!(promise.start_by.0, start + SignedDuration::from_hours(2));
    site.run("short", "walltime: 30m, command: [solver]").await?;
    site.edit("short", "walltime: 90m").await?;
    assert_mentions(&site.until("short", |_| true).await?.message, "Reservation repairs");

    site.nodes.finish(&early[0], 0).await?;
    site.reservation("repairs", |it| reasons(it) == [ConflictReason::NodesMissing]).await?;
    site.kubectl("delete reservation repairs").await?;
    site.running("long", 1).await.map(drop)
}

#[tokio::test]
async fn a_namespace_gets_idle_nodes_of_a_class_when_its_window_opens() -> Result<()> {
    let site = Site::new(3).await?;
    site.define("NodeClass", "all", "").await?;
    site.run("busy", "placement: {include: n3}").await?;
    let start = in_seconds(4);
    let spec = "nodeClass: all, count: 1, duration: 1h, namespaces: [default]";
    let status = site.reserve("course", start, spec).await?;
    assert_eq!((status.nodes.as_str(), reasons(&status)), ("n2", vec![]));

    let pods = site.run("lesson", "walltime: 10m, placement: {reservation: course}").await?;
    assert_eq!(nodes(&pods), ["n2"]);
    assert!(site.status("lesson").await?.started_at.unwrap().0 >= start);
    site.reservation("course", |it| it.phase == ReservationPhase::Active).await?;
    site.held("outsider", "walltime: 1m, placement: {include: n2}", Reason::Reservation).await?;
    let too_long = site.held(
        "too-long",
        "walltime: 2h, placement: {reservation: course}",
        Reason::Reservation,
    );
    assert_mentions(&too_long.await?, "do not fit within a window");

    site.kubectl("cordon n2").await?;
    site.reservation("course", |it| it.nodes == "n1").await?;
    let status =
        site.reserve("rival", start, "nodes: ALL, duration: 1h, namespaces: [other]").await?;
    assert_mentions(
        &status.conflicts.last().unwrap().message,
        "Reservation course also has n1 at times, and prevails",
    );
    let barred = site.held("barred", "placement: {reservation: rival}", Reason::Reservation);
    assert_mentions(&barred.await?, "not for namespace default");
    Ok(())
}

#[tokio::test]
async fn a_recurring_window_comes_round_and_an_ended_one_lets_go() -> Result<()> {
    let site = Site::new(1).await?;
    let next = in_seconds(3600);
    let daily = "nodes: n1, duration: 1h, maintenance: true, repeat: {every: 1d}";
    let status = site.reserve("daily", next - SignedDuration::from_hours(240), daily).await?;
    assert_eq!(status.start.unwrap().0, next);
    assert_mentions(&site.held("endless", "", Reason::Reservation).await?, "between the windows");

    let status =
        site.reserve("daily", next, &daily.replace("1d", "1d, timeZone: Mars/Olympus")).await?;
    assert_eq!(
        (status.phase, reasons(&status)),
        (ReservationPhase::Invalid, vec![ConflictReason::Invalid])
    );
    site.running("endless", 1).await?;

    site.reserve("brief", in_seconds(0), "nodes: n1, duration: 3s, maintenance: true").await?;
    site.run("after", "").await?;
    site.reservation("brief", |it| it.phase == ReservationPhase::Ended).await.map(drop)
}

#[tokio::test]
async fn the_example_sets_nodes_aside_every_week_and_for_a_course() -> Result<()> {
    let site = Site::new(3).await?;
    // Or its one day would pass.
    let example = include_str!("../../../../examples/reservations.yaml");
    site.plane.apply(&example.replace("2027-03-04", "2127-03-04")).await?;
    assert_eq!(site.reservation("patch-day", |_| true).await?.nodes, "n[1-3]");
    let workshop = site.reservation("workshop", |_| true).await?;
    assert_eq!(
        (workshop.phase, workshop.nodes.parse::<berth_crds::HostList>()?.names().count()),
        (ReservationPhase::Scheduled, 2)
    );
    assert_mentions(&site.held("endless", "", Reason::Reservation).await?, "patch-day");
    Ok(())
}
