//! Pod affinity and spread constraints, with the real scheduler.

use anyhow::Result;
use berth_crds::Reason;

use super::{Site, zoned_nodes};
use crate::jobs::{assert_mentions, nodes};

const HOST: &str = "kubernetes.io/hostname";

/// A template for pods labelled `app: own`, with a required term about those labelled `app: other`.
fn affinity(own: &str, kind: &str, other: &str, key: &str) -> String {
    let term = format!("{{topologyKey: {key}, labelSelector: {{matchLabels: {{app: {other}}}}}}}");
    format!(
        "template: {{metadata: {{labels: {{app: {own}}}}}, spec: {{affinity: {{{kind}: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}}}}}"
    )
}

fn spread(job: &str, key: &str, more: &str) -> String {
    format!(
        "template: {{spec: {{topologySpreadConstraints: [{{maxSkew: 1, topologyKey: {key}, whenUnsatisfiable: DoNotSchedule,
         labelSelector: {{matchLabels: {{berth.dev/job: {job}}}}}, {more}}}]}}}}"
    )
}

#[tokio::test]
async fn gangs_keep_to_and_from_other_pods_and_their_own() -> Result<()> {
    let site = Site::with(zoned_nodes(4), &[]).await?;
    let _scheduler = site.plane.start_scheduler(&[])?;
    let small = |rest: String| format!("resources: {{cpu: 100m}}, {rest}");

    let client = small(affinity("client", "podAffinity", "db", "zone"));
    assert_mentions(&site.held("client", &client, Reason::Resources).await?, "pod affinity");
    site.foreign_pod("db", "n4", "").await?;
    site.kubectl("label pod db app=db").await?;
    assert_eq!(nodes(&site.running("client", 1).await?), ["n3"]);

    let apart = small(affinity("apart", "podAntiAffinity", "apart", HOST));
    site.submit("apart", &format!("tasks: 3, {apart}")).await?;
    site.submit("last", &apart).await?;
    let all = [site.running("apart", 1).await?, site.running("last", 1).await?].concat();
    let mut taken = nodes(&all);
    taken.sort_unstable();
    assert_eq!(taken, ["n1", "n2", "n3", "n4"]);
    site.held("extra", &apart, Reason::Resources).await?;
    site.finish_all(&all[3..], 0).await?;
    assert_eq!(nodes(&site.running("extra", 1).await?), nodes(&all[3..]));

    site.foreign_pod("hog", "n2", "resources: {requests: {cpu: 3}}").await?;
    let together = format!("tasks: 5, {}", affinity("together", "podAffinity", "together", "zone"));
    assert!(nodes(&site.run("together", &together).await?).iter().all(|&node| node >= "n3"));
    Ok(())
}

#[tokio::test]
async fn a_gang_is_spread_over_zones_and_nodes() -> Result<()> {
    let site = Site::with(zoned_nodes(6), &[]).await?;
    let _scheduler = site.plane.start_scheduler(&[])?;
    let zonal = format!("tasks: 7, {}", spread("zonal", "zone", "minDomains: 3"));
    let pods = site.run("zonal", &zonal).await?;
    assert_eq!(nodes(&pods), ["n1", "n1", "n1", "n3", "n3", "n5", "n5"]);

    let even = format!("tasks: 12, {}", spread("even", HOST, ""));
    site.held("even", &even, Reason::Resources).await?;
    site.finish_all(&pods, 0).await?;
    let pods = site.running("even", 1).await?;
    let mut taken = nodes(&pods);
    taken.sort_unstable();
    assert_eq!(taken, ["n1", "n2", "n3", "n4", "n5", "n6"].map(|node| [node; 2]).concat());

    let few = format!("tasks: 4, {}", spread("few", "zone", "minDomains: 4"));
    assert_mentions(&site.held("few", &few, Reason::Resources).await?, "spread constraints");
    Ok(())
}

#[tokio::test]
async fn a_job_can_keep_other_jobs_out_of_its_zone() -> Result<()> {
    let site = Site::with(zoned_nodes(4), &[]).await?;
    let _scheduler = site.plane.start_scheduler(&[])?;
    let alone = "tasks: 3, template: {spec: {affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution:
                 [{topologyKey: zone, labelSelector: {}, mismatchLabelKeys: [berth.dev/job]}]}}}}";
    assert_eq!(nodes(&site.run("first", alone).await?), ["n1"; 3]);
    assert_eq!(nodes(&site.run("second", alone).await?), ["n3"; 3]);
    Ok(())
}
