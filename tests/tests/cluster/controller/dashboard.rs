//! `berth dashboard`, in headless Chromium.

use std::time::Duration;

use anyhow::{Context, Result};
use berth_crds::{Phase, Reason};
use berth_lab::{Browser, SimulatedNode};
use fantoccini::Locator;
use k8s_openapi::jiff::Timestamp;

use super::{Site, http};
use crate::{jobs::assert_mentions, terminal::Terminal};

const MARKUP: &str = "<img src=x onerror=\"document.title='run'\">";

/// Two racks of one class, with a job that runs, one that is promised, and maintenance.
async fn busy_site() -> Result<Site> {
    let node = |at: u32| {
        SimulatedNode::new(format!("n{at}")).label("rack", &format!("r{}", at.div_ceil(2)))
    };
    let site = Site::with((1..=4).map(node), &[]).await?;
    site.set_up("NodeClass", "thin", "topology: [{name: rack, label: rack}]").await?;
    site.set_up("Queue", "default", "reserveAfter: 0s").await?;
    let start = Timestamp::now() + Duration::from_mins(150);
    site.set_up(
        "Reservation",
        "patching",
        &format!("nodes: 'n[3-4]', start: '{start:.0}', duration: 1h, maintenance: true"),
    )
    .await?;
    site.run("running", "tasks: 8, walltime: 1h").await?;
    site.promise("promised", "tasks: 16, walltime: 1h").await?;
    Ok(site)
}

fn bar(kind: &str, job: &str) -> String {
    format!("rect[data-kind={kind}][data-job='default/{job}']")
}

#[tokio::test]
async fn it_draws_the_schedule_follows_it_and_shows_users_text_as_text() -> Result<()> {
    let site = busy_site().await?;
    let stranger = Terminal::of(&site.plane, "<img>eve", "default").await?;
    stranger.write("job.sh", MARKUP)?;
    stranger.run("berth submit job.sh --name marked --hold --image '</dd><img>'").await?;
    site.waits("marked", Reason::Suspended).await?;

    let admin = Terminal::of_admin(&site.plane).await?;
    let mut dashboard = admin.start("berth dashboard")?;
    let address = dashboard.line_with("http://127.0.0.1:").await?;
    let browser = Browser::start().await?;
    browser.goto(&address).await?;
    browser.shows("#timeline", "thin · r2").await?;
    for selector in [
        bar("running", "running"),
        bar("promised", "promised"),
        "rect[data-kind=maintenance]".into(),
    ] {
        browser.shows(&selector, ": ").await?;
    }
    let edge = |selector: String| {
        format!("document.querySelector(\"{selector}\").getBoundingClientRect()")
    };
    browser
        .until(&format!(
            "{}.right <= {}.left",
            edge(bar("running", "running")),
            edge(bar("promised", "promised"))
        ))
        .await?;
    browser.shows("#waiting", "Waiting for cpu").await?;
    browser.shows("#queues", "8 of 16").await?;

    click(&browser, "button[data-job='default/marked']").await?;
    browser.shows("dialog[open] pre", MARKUP).await?;
    browser.shows("dialog[open]", "</dd><img>").await?;
    browser.until("!document.querySelector('img') && document.title == 'Berth'").await?;
    click(&browser, "dialog button").await?;
    click(&browser, &bar("running", "running")).await?;
    browser.shows("dialog[open]", "Running").await?;

    site.finish_all(&site.pods_of("running").await?, 0).await?;
    site.reaches("promised", Phase::Running).await?;
    browser.shows("dialog[open]", "Succeeded").await?;
    browser.shows(&bar("running", "promised"), "promised").await?;
    browser.until("performance.getEntriesByType('resource').every(it => it.name.startsWith(location.href))").await?;

    drop(dashboard);
    browser.shows("#trouble", "out of date").await
}

/// The element may be drawn anew between the two steps.
async fn click(browser: &Browser, selector: &str) -> Result<()> {
    berth_lab::wait_for(selector, || async {
        Ok(browser.find(Locator::Css(selector)).await?.click().await.ok())
    })
    .await
}

#[tokio::test]
async fn it_answers_only_reads_for_loopback_with_the_secret_and_shows_a_user_no_more_than_kubectl()
-> Result<()> {
    let site = busy_site().await?;
    site.tenant("ocean").await?.run("own", "walltime: 10m").await?;
    let mut dashboard =
        Terminal::of(&site.plane, "ann", "ocean").await?.start("berth dashboard")?;
    let address = dashboard.line_with("http://").await?;
    let (server, secret) = address["http://".len()..].split_once('/').context("a path")?;
    let view = format!("GET /{secret}view?hours=6");
    let page = http(server, &view, "localhost:9").await?;
    for part in
        ["200 OK", "default-src 'none'", "ocean/own", "maintenance: patching", "Only the jobs of"]
    {
        assert_mentions(&page, part);
    }
    assert!(!page.contains("default/"), "{page}");
    for (request, host, code) in [
        (&*view, "evil.example", "403"),
        (&view, "127.0.0.1.evil.example", "403"),
        ("GET /view", server, "404"),
        (&format!("POST /{secret}view"), server, "405"),
    ] {
        assert_eq!(
            http(server, request, host).await?.split(' ').nth(1),
            Some(code),
            "{request} for {host}"
        );
    }
    Ok(())
}
