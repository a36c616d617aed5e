//! The operator's metrics, and the chart's alerts and Grafana dashboard that read them.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::{Run, promtool, repository, wait_for};
use serde_json::{Value, json};

use super::{Site, http};
use crate::jobs::assert_mentions;

const ALL_ON: &str = "--set=monitoring.serviceMonitor=true,monitoring.alerts=true,monitoring.grafanaDashboard=true,monitoring.labels.release=prom";

impl Site {
    async fn metrics(&self) -> Result<String> {
        http(self.operator.address(), "GET /metrics", "localhost").await
    }
}

#[tokio::test]
async fn metrics_name_nothing_of_a_users_and_the_chart_asks_only_for_what_they_have() -> Result<()>
{
    let site = Site::new(1).await?;
    site.set_up("NodeClass", "all", "").await?;
    site.set_up("License", "cad", "count: 2").await?;
    site.finish_all(&site.run("private-a", "").await?, 1).await?;
    site.reaches("private-a", Phase::Failed).await?;
    site.run("private-b", "tasks: 4, walltime: 1h").await?;
    site.held("private-c", "", Reason::Resources).await?;
    site.held("private-d", "queue: private-queue", Reason::QueueNotFound).await?;

    let samples = [
        "berth_leader 1",
        r#"berth_jobs_waiting{queue="default",reason="Resources"} 1"#,
        r#"berth_jobs_waiting{queue="(missing)",reason="QueueNotFound"} 1"#,
        r#"berth_attempts_ended_total{queue="default",outcome="Error"} 1"#,
        r#"berth_job_wait_seconds_count{queue="default"} 2"#,
        r#"berth_class_used{class="all",resource="cpu"} 4"#,
        r#"berth_queue_used{queue="default",resource="cpu"} 4"#,
        "berth_queue_waiting_since_seconds{",
    ];
    let page = wait_for("the metrics", || async {
        Ok(Some(site.metrics().await?).filter(|page| samples.iter().all(|it| page.contains(it))))
    });
    let page = page.await.or(site.metrics().await)?;
    samples.iter().for_each(|sample| assert_mentions(&page, sample));
    assert!(!page.contains("private"), "{page}");

    let rendered = site
        .plane
        .helm()
        .arg("template")
        .arg(repository().join("charts/berth"))
        .args([ALL_ON, "--show-only=templates/monitoring.yaml"])
        .run()
        .await?;
    let objects: Vec<Value> = serde_saphyr::from_multiple(&rendered)?;
    let kinds = ["Service", "ServiceMonitor", "PrometheusRule", "ConfigMap"];
    let [service, monitor, alerts, grafana] =
        kinds.map(|kind| objects.iter().find(|it| it["kind"] == kind).unwrap());
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().unwrap();
    assert!(selector.iter().all(|(key, value)| service["metadata"]["labels"][key] == *value));
    assert!(
        [monitor, alerts, grafana].iter().all(|it| it["metadata"]["labels"]["release"] == "prom")
    );

    let dashboard: Value = serde_json::from_str(grafana["data"]["berth.json"].as_str().unwrap())?;
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|it| it["targets"].as_array().unwrap());
    let rules = targets.map(|it| json!({"record": "panel", "expr": it["expr"].as_str().unwrap().replace("$__rate_interval", "5m")}));
    let mut all = alerts["spec"].clone();
    all["groups"]
        .as_array_mut()
        .unwrap()
        .push(json!({"name": "grafana", "rules": Vec::from_iter(rules)}));
    let text = all.to_string();
    for name in text
        .split(|it: char| !it.is_alphanumeric() && it != '_')
        .filter(|it| it.starts_with("berth_"))
    {
        assert!(
            page.lines().any(|line| line.split(['{', ' ']).next() == Some(name)),
            "nothing reports {name}"
        );
    }
    let file = site.plane.dir().join("rules.json");
    std::fs::write(&file, text)?;
    let promtool = promtool().await?;
    site.plane.command(&promtool).args(["check", "rules"]).arg(file).run().await?;
    site.plane
        .command(&promtool)
        .args(["test", "rules"])
        .arg(repository().join("tests/alerts.yaml"))
        .run()
        .await
        .map(drop)
}
