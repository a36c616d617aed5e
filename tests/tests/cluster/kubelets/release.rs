//! Berth as users get it, away from the checkout.

use std::fs;

use anyhow::Result;
use berth_crds::Phase;
use berth_lab::{
    BUSYBOX_IMAGE, Cluster, Image, Run,
    release::{self, VERSION},
    repository,
};
use tokio::process::Command;

use super::ONE_AT_A_TIME;
use crate::{
    jobs::{Jobs, assert_mentions},
    terminal::Terminal,
};

#[tokio::test]
async fn the_archive_installs_upgrades_under_a_running_job_and_uninstalls() -> Result<()> {
    if Cluster::is_skipped() {
        return Ok(());
    }
    let _turn = ONE_AT_A_TIME.lock().await;
    let cluster = Cluster::start(2).await?;
    let (admin, jobs) = (Terminal::of_admin(&cluster).await?, Jobs::new(&cluster, "default"));
    release::write(&admin.folder).await?;
    admin.run("tar --extract --strip-components=1 --file berth-*.tar.gz").await?;
    cluster.load_image(&Image::read(&admin.folder.join("image.tar"))?).await?;
    let helm =
        "helm upgrade --install berth chart.tgz --namespace berth-system --create-namespace --wait";
    admin.run(&format!("{helm}; kubectl wait queue/default --for=create")).await?;

    admin.write(
        "job.sh",
        "#SBATCH -N2\necho before\nuntil [ -e /tmp/go ]; do sleep 1; done\nsrun echo after\n",
    )?;
    admin
        .run(&format!("bin/kubectl-berth submit job.sh --name long --image {BUSYBOX_IMAGE}"))
        .await?;
    jobs.running("long", 1).await?;
    let operators = "kubectl get pods --namespace berth-system --output name";
    let old = admin.run(operators).await?;
    admin
        .run(&format!(
            "{helm} --set log.level=debug; kubectl wait {old} --namespace berth-system --for=delete"
        ))
        .await?;
    assert_ne!(admin.run(operators).await?, old);

    admin.run("bin/berth exec long -- touch /tmp/go").await?;
    assert_eq!(jobs.reaches("long", Phase::Succeeded).await?.attempts, 1);
    admin.run("helm uninstall berth --namespace berth-system --wait").await?;
    assert_eq!(admin.run("bin/berth logs long").await?, "before\nafter\nafter");
    Ok(())
}

/// It installs the last commit, and not what has changed since.
#[tokio::test]
#[ignore = "it compiles Berth anew"]
async fn cargo_installs_both_commands_from_a_git_url() -> Result<()> {
    let root = tempfile::tempdir()?;
    let url = format!("file://{}", fs::canonicalize(repository())?.display());
    let mut cargo = Command::new(env!("CARGO"));
    cargo
        .current_dir(&root)
        .args(["install", "--locked", "--debug", "--root=.", "--git", &url, "berth"])
        .run()
        .await?;
    let plugin = || Command::new(root.path().join("bin/kubectl-berth"));
    assert_mentions(&plugin().arg("--version").run().await?, VERSION);
    assert_mentions(
        &plugin().args(["submit", "--dry-run", "--", "true"]).run().await?,
        "kind: HpcJob",
    );
    Ok(())
}
