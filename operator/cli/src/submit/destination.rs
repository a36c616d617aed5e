//! What the queue adds to a job, as far as `submit` must know.

use std::sync::Arc;

use anyhow::{Context, Result};
use berth_controller::{Layout, Manifests, is_on_a_volume, mounts_over, policy::Route};
use berth_crds::{HpcJobSpec, NodeClass, Queue, hpc_job::MAIN_CONTAINER};
use berth_scripts::Site;
use itertools::Itertools;
use kube::ResourceExt;

use crate::cluster::Cluster;

/// By default, that of a cluster that cannot be asked.
#[derive(Default)]
pub struct Destination {
    pub site: Site,
    routes: Vec<Arc<Route>>,
}

/// A job with its defaults, once for each queue that it may run in.
pub struct Completions(Vec<Arc<HpcJobSpec>>);

impl Destination {
    pub async fn of(cluster: &Cluster, queue: &str) -> Result<Self> {
        let (queues, classes) =
            tokio::try_join!(cluster.list::<Queue>(), cluster.list::<NodeClass>())?;
        let named =
            queues.iter().find(|it| it.name_any() == queue).with_context(|| {
                match queues.is_empty() {
                    true => "this cluster has no queues: ask an administrator to make one".into(),
                    false => format!(
                        "there is no queue {queue}: choose {} with --queue",
                        queues.iter().map(Queue::name_any).join(" or ")
                    ),
                }
            })?;
        let names = named.spec.site_names.clone().unwrap_or_default();
        let layout = Layout::new(Manifests { queues, classes, ..Manifests::default() });
        let routes = layout.routing(queue).map(|it| it.routes.clone()).unwrap_or_default();
        Ok(Self { site: Site { names, switch_level: layout.levels().last().cloned() }, routes })
    }

    pub fn complete(&self, spec: &HpcJobSpec) -> Completions {
        let spec = Arc::new(spec.clone());
        let completed = self.routes.iter().map(|route| route.complete(&spec)).collect_vec();
        Completions(if completed.is_empty() { vec![spec] } else { completed })
    }
}

impl Completions {
    pub fn has_image(&self) -> bool {
        self.0.iter().any(|job| job.image.is_some())
    }

    /// Whether the path is on a volume that holds files from before the job.
    pub fn shares(&self, path: &str) -> bool {
        self.0.iter().all(|job| {
            let pod = job.template.as_ref().and_then(|it| it.spec.as_ref());
            let mut volumes = pod.into_iter().flat_map(|pod| &pod.volumes).flatten();
            let mount = mounts_over(path, job).pop();
            mount.is_some_and(|mount| {
                !volumes.any(|it| it.name == mount.name && it.empty_dir.is_some())
            })
        })
    }

    pub fn keeps(&self, file: &str) -> bool {
        self.shares(file) && self.0.iter().all(|job| is_on_a_volume(file, job))
    }

    pub fn sets(&self, variable: &str) -> bool {
        let pods = self.0.iter().filter_map(|job| job.template.as_ref()?.spec.as_ref());
        let mains = pods.flat_map(|pod| &pod.containers).filter(|it| it.name == MAIN_CONTAINER);
        mains.flat_map(|main| &main.env).flatten().any(|it| it.name == variable)
    }
}
