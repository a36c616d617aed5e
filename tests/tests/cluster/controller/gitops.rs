//! Jobs as Kustomize, Helm, Flux and Argo CD apply and judge them.

use anyhow::Result;
use berth_crds::{Phase, Reason};
use berth_lab::{Run, Running, flux, lua, repository, wait_for};
use itertools::Itertools;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::{LEASE, Site, plain_nodes};
use crate::jobs::{assert_mentions, manifest};

const BASE: &str = "examples/gitops/base";

impl Site {
    async fn kubectl_in_checkout(&self, words: &str) -> Result<String> {
        self.plane.kubectl().current_dir(repository()).args(words.split(' ')).run().await
    }

    /// What the example's health check makes of a job, in the version of Lua that Argo CD has.
    async fn health(&self, job: &str) -> Result<String> {
        let patch: Value =
            serde_saphyr::from_str(include_str!("../../../../examples/gitops/argocd/health.yaml"))?;
        let check =
            patch["data"]["resource.customizations.health.berth.dev_HpcJob"].as_str().unwrap();
        // Argo CD gives a check none of Lua's libraries.
        let job = in_lua(&json!(self.jobs.jobs.get(job).await?));
        let program = format!(
            "local health = setfenv(function() {check} end, {{obj = {job}}})()\nio.write(health.status, ': ', health.message)"
        );
        self.plane.command(lua().await?).arg("-").run_with_input(program).await
    }
}

fn in_lua(value: &Value) -> String {
    match value {
        Value::Null => "nil".into(),
        Value::Array(items) => format!("{{{}}}", items.iter().map(in_lua).join(",")),
        Value::Object(fields) => format!(
            "{{{}}}",
            fields.iter().map(|(name, it)| format!("[{name:?}]={}", in_lua(it))).join(",")
        ),
        scalar => scalar.to_string(),
    }
}

#[tokio::test]
async fn applying_again_shows_no_difference_and_reruns_nothing() -> Result<()> {
    let site = Site::new(1).await?;
    site.kubectl_in_checkout(&format!("apply -f {BASE}/jobs.yaml")).await?;
    site.waits("model-1", Reason::QueueNotFound).await?;
    let apply_again = async || {
        for side in ["--server-side=false", "--server-side"] {
            site.kubectl_in_checkout(&format!("apply {side} -k {BASE}")).await?;
            assert_eq!(site.kubectl_in_checkout(&format!("diff {side} -k {BASE}")).await?, "");
        }
        anyhow::Ok(())
    };
    for job in ["model-1", "report-1"] {
        apply_again().await?;
        site.finish_all(&site.running(job, 1).await?, 0).await?;
        site.reaches(job, Phase::Succeeded).await?;
    }
    apply_again().await?;
    for job in ["model-1", "report-1"] {
        let job = site.jobs.jobs.get(job).await?;
        assert_eq!((job.metadata.generation, job.status.unwrap().attempts), (Some(1), 1));
    }
    assert_mentions(
        &site.edit("model-1", "tasks: 3").await.unwrap_err().to_string(),
        "delete the job and create a new one",
    );
    Ok(())
}

#[tokio::test]
async fn helm_waits_for_a_job_to_succeed_also_before_the_operator_has_seen_it() -> Result<()> {
    let mut site = Site::with(plain_nodes(1), &[LEASE]).await?;
    let chart = site.plane.dir().join("chart");
    std::fs::create_dir_all(chart.join("templates"))?;
    std::fs::write(chart.join("Chart.yaml"), "{apiVersion: v2, name: job, version: 1.0.0}")?;
    std::fs::write(
        chart.join("templates/job.yaml"),
        manifest("{{ .Release.Name }}", "").to_string(),
    )?;
    let install = |site: &Site, name: &str, timeout: &str| {
        let mut helm = site.plane.helm();
        helm.args(["install", name]).arg(&chart).args(["--wait", "--timeout", timeout]);
        helm
    };

    site.kill_operator().await?;
    assert_mentions(
        &install(&site, "unseen", "2s").run().await.unwrap_err().to_string(),
        "InProgress",
    );
    site.start_operator().await?;
    site.running("unseen", 1).await?;
    assert_mentions(
        &install(&site, "running", "3s").run().await.unwrap_err().to_string(),
        "InProgress",
    );

    for (name, code) in [("good", 0), ("bad", 1)] {
        let helm = Running::start(&mut install(&site, name, "15s"))?;
        wait_for("the job", || async { Ok(site.jobs.jobs.get_opt(name).await?) }).await?;
        site.finish_all(&site.running(name, 1).await?, code).await?;
        assert_eq!(helm.exit_code().await?, Some(code));
    }
    site.kubectl("wait hpcjob/bad --for=condition=Stalled --timeout=0").await.map(drop)
}

#[tokio::test]
async fn the_health_check_for_argo_cd_tells_each_state() -> Result<()> {
    let site = Site::new(1).await?;
    site.held("held", "suspend: true", Reason::Suspended).await?;
    assert_mentions(&site.health("held").await?, "Suspended: ");
    for (name, code, health) in [("good", 0, "Healthy: "), ("bad", 3, "Degraded: Pod bad-")] {
        let pods = site.run(name, "").await?;
        assert_mentions(&site.health(name).await?, "Progressing: Running 1 task");
        site.finish_all(&pods, code).await?;
        site.until(name, |it| it.phase.is_final()).await?;
        assert_mentions(&site.health(name).await?, health);
    }

    // With this label, Argo CD would take a pod for one of its own, and prune it.
    site.kubectl("label hpcjob held app.kubernetes.io/instance=nightly").await?;
    site.edit("held", "suspend: false").await?;
    assert!(
        site.running("held", 1).await?[0].labels().keys().all(|key| key.starts_with("berth.dev/"))
    );

    site.kill_operator().await?;
    site.submit("unseen", "").await?;
    assert_mentions(&site.health("unseen").await?, "Progressing: Waiting for Berth");
    Ok(())
}

#[tokio::test]
async fn the_examples_for_flux_and_argo_cd_lead_to_jobs_that_run() -> Result<()> {
    let site = Site::new(1).await?;
    let [for_flux, for_argo] = ["flux.yaml", "argocd/application.yaml"]
        .map(|file| repository().join("examples/gitops").join(file));
    let read = |file| anyhow::Ok(serde_saphyr::from_str::<Value>(&std::fs::read_to_string(file)?)?);
    assert_eq!(read(&for_argo)?["spec"]["source"]["path"], BASE);

    let mut build = site.plane.command(flux().await?);
    build.current_dir(repository()).args([
        "build",
        "kustomization",
        "nightly",
        "--dry-run",
        "--path",
    ]);
    let objects = build
        .arg(read(&for_flux)?["spec"]["path"].as_str().unwrap())
        .arg("--kustomization-file")
        .arg(&for_flux)
        .run()
        .await?;
    site.plane.apply(&objects).await?;
    site.running("model-1", 1).await.map(drop)
}
