//! From the numbers and titles that a job waits for, to the names of jobs.

use anyhow::{Result, bail};
use berth_crds::{
    Dialect, HpcJobSpec,
    hpc_job::{Dependency, Outcome},
    labels,
};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use kube::{ResourceExt, api::ListParams};

use crate::{cluster::Cluster, job::Job, print};

/// With `only_one_of`, the job also waits for its user's earlier jobs of that title.
pub async fn resolve(
    cluster: &Cluster,
    spec: &HpcJobSpec,
    only_one_of: Option<&str>,
) -> Result<Vec<Dependency>> {
    let lookups = stream::iter(&spec.after).map(async |dependency| {
        let names = meant_by(cluster, spec, dependency).await?;
        anyhow::Ok(
            names.into_iter().map(|job| Dependency { job, ..dependency.clone() }).collect_vec(),
        )
    });
    let mut all: Vec<_> = lookups.buffered(16).try_concat().await?;
    if let Some(title) = only_one_of {
        let unfinished = titled(cluster, spec, title)
            .await?
            .into_iter()
            .filter(|it| !it.status.phase.is_final());
        all.extend(unfinished.map(|it| Dependency {
            job: it.name_any(),
            outcome: Outcome::Finished,
            each_index: false,
        }));
    }
    Ok(all.into_iter().unique().collect())
}

async fn meant_by(
    cluster: &Cluster,
    spec: &HpcJobSpec,
    dependency: &Dependency,
) -> Result<Vec<String>> {
    let reference = &dependency.job;
    if let Some(job) = Job::look_up(cluster, reference).await? {
        return Ok(vec![job.name_any()]);
    }
    // Grid Engine waits for all jobs of a name, and takes one that it does not know for finished.
    if spec.dialect != Some(Dialect::GridEngine) || dependency.outcome != Outcome::Finished {
        bail!("there is no job {reference} in namespace {} to wait for", cluster.namespace);
    }
    let jobs = titled(cluster, spec, &berth_scripts::slug(reference)).await?;
    if jobs.is_empty() {
        print::warn(format!("there is no job {reference}, so this one does not wait for it"));
    }
    Ok(jobs.iter().filter(|job| !job.status.phase.is_final()).map(Job::name_any).collect())
}

async fn titled(cluster: &Cluster, spec: &HpcJobSpec, title: &str) -> Result<Vec<Job>> {
    let params = ListParams::default().labels(&format!("{}={title}", labels::TITLE));
    let jobs = cluster.here::<Job>().list(&params).await?;
    Ok(jobs.into_iter().filter(|job| job.spec.user == spec.user).collect())
}
