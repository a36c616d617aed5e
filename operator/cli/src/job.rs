//! A job as the commands read it, and how they find one.

use std::{collections::BTreeMap, time::Duration};

use anyhow::{Context, Result, bail};
use berth_controller::{active_indices, task_cpu, walltime_refusal};
use berth_crds::{HpcJob, HpcJobSpec, HpcJobStatus, Reason, labels, quantity};
use futures::{Stream, StreamExt, TryStreamExt, future};
use itertools::{Either, Itertools};
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::Time};
use kube::{
    Resource, ResourceExt,
    api::{ListParams, ObjectMeta},
    runtime::{WatchStreamExt, watcher},
};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::{
    cluster::{Cluster, is_refusal},
    print,
};

/// How long to wait for the operator's word on a job.
const PATIENCE: Duration = Duration::from_secs(1);

/// Unlike an `HpcJob`, it can be read even if the operator finds its spec invalid.
#[derive(Clone, Debug, Deserialize, Resource)]
#[resource(inherit = HpcJob)]
pub struct Job {
    #[serde(deserialize_with = "light")]
    pub metadata: ObjectMeta,
    #[serde(deserialize_with = "lenient")]
    pub spec: HpcJobSpec,
    #[serde(default)]
    pub status: HpcJobStatus,
}

impl Job {
    /// By its name or its number.
    pub async fn find(cluster: &Cluster, reference: &str) -> Result<Self> {
        let missing = || format!("there is no job {reference} in namespace {}", cluster.namespace);
        // As kubectl prints a name, and as PBS_JOBID has a number.
        let name = reference.trim().trim_start_matches("hpcjob.berth.dev/");
        let name = name
            .strip_suffix(".berth")
            .filter(|it| it.starts_with(|it: char| it.is_ascii_digit()))
            .unwrap_or(name);
        let name = name.trim_end_matches("[]");
        if let Some((array, _)) =
            name.split_once(['_', '[']).filter(|it| it.0.parse::<u32>().is_ok())
        {
            bail!(
                "{reference} is one index: name the whole array, {array}. `logs` and `exec` take --index"
            );
        }
        Self::look_up(cluster, name).await?.with_context(missing)
    }

    pub async fn look_up(cluster: &Cluster, reference: &str) -> Result<Option<Self>> {
        let is_name = reference.starts_with(|it: char| it.is_ascii_alphanumeric())
            && reference.chars().all(|it| it.is_ascii_alphanumeric() || "-.".contains(it));
        if !is_name {
            return Ok(None);
        }
        let api = cluster.here::<Self>();
        match api.get(reference).await {
            Err(kube::Error::Api(status))
                if status.details.as_ref().is_some_and(|it| it.name == reference)
                    && status.is_not_found() => {}
            found => return Ok(Some(found?)),
        }
        if reference.parse::<u32>().is_err() {
            return Ok(None);
        }
        let numbered = ListParams::default().labels(&format!("{}={reference}", labels::NUMBER));
        // The API server's cache is far quicker to search, but may lack a job that is very new.
        let mut found = api.list(&numbered.clone().match_any()).await?.items;
        if found.is_empty() {
            found = api.list(&numbered).await?.items;
        }
        if found.len() > 1 {
            bail!(
                "{reference} is the number of {}: give a name",
                found.iter().map(Self::name_any).join(" and ")
            );
        }
        Ok(found.pop())
    }

    /// The job now and at each change. It is an error if the job is deleted.
    pub fn watch(&self, cluster: &Cluster) -> impl Stream<Item = Result<Self>> + Unpin + use<> {
        let (name, uid) = (self.name_any(), self.uid());
        let config = watcher::Config::default().fields(&format!("metadata.name={name}"));
        let mut is_listed = false;
        let events = watcher(cluster.here::<Self>(), config).default_backoff();
        let changes = events.filter_map(move |event| {
            future::ready(match event {
                Ok(watcher::Event::Init) => {
                    is_listed = false;
                    None
                }
                Ok(watcher::Event::InitApply(job) | watcher::Event::Apply(job))
                    if job.uid() == uid =>
                {
                    is_listed = true;
                    Some(Ok(job))
                }
                Ok(watcher::Event::InitDone) if is_listed => None,
                Ok(_) => Some(Err(anyhow::anyhow!("job {name} was deleted"))),
                Err(error) => ride_out(error).err().map(Err),
            })
        });
        changes.boxed()
    }

    /// Selects the pods of all its attempts.
    pub fn pod_selector(&self) -> String {
        format!("{}={}", labels::JOB_UID, self.uid().unwrap_or_default())
    }

    /// Its own status or, for an array, that of each index that is under way.
    pub fn gangs(&self) -> impl Iterator<Item = HpcJobStatus> {
        match &self.status.array {
            Some(array) => Either::Left(active_indices(&array.active).map(|(_, status)| status)),
            None => Either::Right([self.status.clone()].into_iter()),
        }
    }

    /// What this many of its tasks hold of one node.
    pub fn cores(&self, tasks: u32) -> f64 {
        let of_node =
            self.spec.resources_per_node.get("cpu").and_then(|it| quantity::amount("cpu", it));
        (task_cpu(&self.spec) as f64 * f64::from(tasks) + of_node.unwrap_or(0) as f64) / 1000.0
    }

    /// The job once the operator has seen its latest spec, unless that takes long.
    async fn answer(&self, cluster: &Cluster) -> Option<Self> {
        let is_answer =
            |job: &Self| future::ready(job.status.observed_generation >= self.metadata.generation);
        let mut answers = self.watch(cluster).try_filter(is_answer);
        tokio::time::timeout(PATIENCE, answers.try_next()).await.ok()?.ok()?
    }

    /// Warns if the job will not start as it is, or has been refused a walltime.
    pub async fn warn_if_stuck(&self, cluster: &Cluster) {
        use Reason::*;
        let Some(job) = self.answer(cluster).await else { return };
        let passes = |it: Reason| {
            it.is_queueing()
                || matches!(
                    it,
                    Suspended
                        | Dependency
                        | Quota
                        | Completed
                        | Interrupted
                        | Preempted
                        | AdmissionPending
                )
        };
        let is_refused = walltime_refusal(&job.status).is_some();
        if is_refused || !job.status.reason.is_none_or(passes) {
            print::warn(format!("{} is {}", job.name_any(), job.state()));
        }
    }

    /// Its phase, reason and message.
    pub fn state(&self) -> String {
        let HpcJobStatus { phase, reason, message, .. } = &self.status;
        let reason = print::cell(reason.map(|it| format!(" ({it})")));
        format!("{phase}{reason}{}{message}", if message.is_empty() { "" } else { ": " })
    }
}

/// A watch outlasts an outage of the API server, but not a refusal.
pub fn ride_out(error: watcher::Error) -> Result<()> {
    let error = error.into();
    if is_refusal(&error) { Err(error) } else { Ok(()) }
}

/// One of Berth's numeric labels.
pub fn number_of(pod: &Pod, label: &str) -> Option<u32> {
    pod.labels().get(label)?.parse().ok()
}

/// Leaves out `managedFields` and annotations, which are most of an object.
fn light<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ObjectMeta, D::Error> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Light {
        name: Option<String>,
        namespace: Option<String>,
        uid: Option<String>,
        resource_version: Option<String>,
        generation: Option<i64>,
        creation_timestamp: Option<Time>,
        labels: Option<BTreeMap<String, String>>,
    }
    let Light { name, namespace, uid, resource_version, generation, creation_timestamp, labels } =
        Light::deserialize(deserializer)?;
    Ok(ObjectMeta {
        name,
        namespace,
        uid,
        resource_version,
        generation,
        creation_timestamp,
        labels,
        ..Default::default()
    })
}

fn lenient<'de, D: Deserializer<'de>>(deserializer: D) -> Result<HpcJobSpec, D::Error> {
    let spec = Value::deserialize(deserializer)?;
    let text = |field: &str| spec[field].as_str().map(String::from);
    Ok(HpcJobSpec::deserialize(&spec).unwrap_or_else(|_| HpcJobSpec {
        queue: text("queue").unwrap_or_default(),
        user: text("user"),
        ..HpcJobSpec::default()
    }))
}
