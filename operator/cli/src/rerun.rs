//! `berth rerun`.

use anyhow::{Context, Result, ensure};
use berth_crds::{HpcJob, IndexList, Indices, labels};
use clap::Args;
use kube::ResourceExt;

use crate::{
    cluster::Cluster,
    job::Job,
    submit::{self, Identity},
};

#[derive(Args)]
#[command(
    after_help = "The new job has a name of its own. Its script sees the old number, and adds to the old output files.

Examples:
  berth rerun solve-48151623
  berth rerun sweep-10842342 --failed --wait"
)]
pub struct Options {
    job: String,

    /// Of an array, only the indices that did not succeed
    #[arg(long)]
    failed: bool,

    /// Print its output, and exit with its code
    #[arg(long)]
    wait: bool,
}

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<i32> {
        let old = Job::find(cluster, &self.job).await?;
        let (name, status) = (old.name_any(), &old.status);
        ensure!(status.phase.is_final(), "{name} has not finished: cancel it first");
        let mut spec = cluster.here::<HpcJob>().get(&name).await?.spec;
        ensure!(
            spec.script != Some(submit::session::script()),
            "{name} was a shell: run `berth submit --pty` for another"
        );
        if self.failed {
            let array = spec
                .array
                .as_mut()
                .with_context(|| format!("{name} is no array: leave out --failed"))?;
            let succeeded =
                status.array.as_ref().map(|it| it.succeeded_set.0.clone()).unwrap_or_default();
            let left = Indices(&array.indices.indices.0 - succeeded);
            ensure!(!left.is_empty(), "every index of {name} succeeded");
            array.indices = IndexList::try_from(left.abridge(usize::MAX))
                .context("the indices that are left are too scattered for one job")?;
        }
        // The jobs that it waited for may have expired since.
        spec.after = spec.after.iter().filter(|it| !spec.has_met(it, status)).cloned().collect();
        (spec.suspend, spec.cancel) = (false, false);
        spec.user = Some(cluster.user().await?);
        spec.ttl_after_finished.get_or_insert(submit::TTL.parse()?);

        let identity = Identity::new(old.labels().get(labels::TITLE).unwrap_or(&name));
        let job = submit::create(cluster, &identity.job(None, spec), false).await?;
        submit::announce(cluster, &serde_json::from_value(job)?, self.wait).await
    }
}
