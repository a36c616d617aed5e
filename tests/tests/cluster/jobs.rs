//! A user's view of the jobs in one namespace.

use anyhow::{Context, Result};
use berth_crds::{
    HpcJob, HpcJobStatus, Phase, Reason,
    hpc_job::{Placed, Promise},
    labels,
};
use berth_lab::{BUSYBOX_IMAGE, ControlPlane, wait_for};
use k8s_openapi::api::{
    core::v1::{Container, Pod, Secret},
    events::v1::Event,
};
use kube::{
    Api, Client, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams, PostParams},
};
use serde_json::{Value, json};

pub struct Jobs {
    pub jobs: Api<HpcJob>,
    pub pods: Api<Pod>,
    client: Client,
    namespace: String,
}

/// The fields of a YAML mapping, written on one line.
pub fn fields(text: &str) -> Value {
    serde_saphyr::from_str(&format!("{{{text}}}")).unwrap()
}

/// A job with these fields in its spec, and busybox unless they name an image.
pub fn manifest(name: &str, spec: &str) -> Value {
    let mut spec = fields(spec);
    spec.as_object_mut().unwrap().entry("image").or_insert(BUSYBOX_IMAGE.into());
    json!({"apiVersion": "berth.dev/v1alpha1", "kind": "HpcJob", "metadata": {"name": name}, "spec": spec})
}

impl Jobs {
    pub fn new(plane: &ControlPlane, namespace: &str) -> Self {
        Self {
            jobs: Api::namespaced(plane.client(), namespace),
            pods: Api::namespaced(plane.client(), namespace),
            client: plane.client(),
            namespace: namespace.into(),
        }
    }

    pub async fn submit(&self, name: &str, spec: &str) -> Result<()> {
        let job = serde_json::from_value(manifest(name, spec))?;
        Ok(self.jobs.create(&PostParams::default(), &job).await.map(drop)?)
    }

    /// Submits a job, and returns its pods once they all run.
    pub async fn run(&self, name: &str, spec: &str) -> Result<Vec<Pod>> {
        self.submit(name, spec).await?;
        self.running(name, 1).await
    }

    /// Submits a job, and returns its message once it waits for this reason, with no pods.
    pub async fn held(&self, name: &str, spec: &str, reason: Reason) -> Result<String> {
        self.submit(name, spec).await?;
        let status = self.waits(name, reason).await?;
        assert_eq!((status.attempts, self.pods_of(name).await?), (0, vec![]));
        Ok(status.message)
    }

    pub async fn edit(&self, name: &str, spec: &str) -> Result<()> {
        let patch = Patch::Merge(json!({"spec": fields(spec)}));
        Ok(self.jobs.patch(name, &PatchParams::default(), &patch).await.map(drop)?)
    }

    pub async fn delete(&self, name: &str) -> Result<()> {
        Ok(self.jobs.delete(name, &DeleteParams::default()).await.map(drop)?)
    }

    pub async fn delete_pod(&self, pod: &Pod) -> Result<()> {
        Ok(self.pods.delete(&pod.name_any(), &DeleteParams::default()).await.map(drop)?)
    }

    pub async fn status(&self, name: &str) -> Result<HpcJobStatus> {
        Ok(self.jobs.get(name).await?.status.unwrap_or_default())
    }

    /// Waits for a status that answers the latest spec. Fails at once if the job ends otherwise.
    pub async fn until(
        &self,
        name: &str,
        holds: impl Fn(&HpcJobStatus) -> bool,
    ) -> Result<HpcJobStatus> {
        let reached = wait_for("a status", || async {
            let job = self.jobs.get(name).await?;
            let status = job.status.filter(|it| it.observed_generation == job.metadata.generation);
            Ok(status.filter(|status| holds(status) || status.phase.is_final()))
        });
        let status = reached.await.ok().filter(holds);
        status.context(format!("job {name} is not as expected: {:#?}", self.status(name).await?))
    }

    pub async fn reaches(&self, name: &str, phase: Phase) -> Result<HpcJobStatus> {
        self.until(name, |status| status.phase == phase).await
    }

    pub async fn waits(&self, name: &str, reason: Reason) -> Result<HpcJobStatus> {
        self.until(name, |status| (status.phase, status.reason) == (Phase::Pending, Some(reason)))
            .await
    }

    /// A job's nodes as a host list and why it got them, once it runs.
    pub async fn placed(&self, name: &str) -> Result<(String, Placed)> {
        let status = self.reaches(name, Phase::Running).await?;
        status.nodes.zip(status.placement).context("a running job says where it is, and why")
    }

    /// Submits a job, and returns the start that it is promised.
    pub async fn promise(&self, name: &str, spec: &str) -> Result<Promise> {
        self.submit(name, spec).await?;
        Ok(self.until(name, |status| status.reservation.is_some()).await?.reservation.unwrap())
    }

    /// The pods of an attempt, once it runs.
    pub async fn running(&self, name: &str, attempt: u32) -> Result<Vec<Pod>> {
        self.until(name, |status| (status.phase, status.attempts) == (Phase::Running, attempt))
            .await?;
        self.list(&format!("{}={name},{}={attempt}", labels::JOB, labels::ATTEMPT)).await
    }

    /// The pods of all attempts, in order.
    pub async fn pods_of(&self, name: &str) -> Result<Vec<Pod>> {
        self.list(&format!("{}={name}", labels::JOB)).await
    }

    /// Waits until the job has exactly this many pods.
    pub async fn has_pods(&self, name: &str, count: usize) -> Result<Vec<Pod>> {
        wait_for(&format!("job {name} to have {count} pods"), || async {
            Ok(Some(self.pods_of(name).await?).filter(|pods| pods.len() == count))
        })
        .await
    }

    /// Waits until Berth has let go of the job's pods, and returns those that it left.
    pub async fn released(&self, name: &str) -> Result<Vec<Pod>> {
        let is_released =
            |pod: &Pod| pod.finalizers().is_empty() && pod.metadata.deletion_timestamp.is_none();
        wait_for(&format!("the pods of job {name} to be released"), || async {
            Ok(Some(self.pods_of(name).await?).filter(|pods| pods.iter().all(is_released)))
        })
        .await
    }

    pub async fn secrets(&self) -> Result<Vec<Secret>> {
        let secrets = Api::<Secret>::namespaced(self.client.clone(), &self.namespace);
        Ok(secrets.list(&ListParams::default()).await?.items)
    }

    /// The reasons of the job's events, in order, once the last is `last`.
    pub async fn events_until(&self, name: &str, last: &str) -> Result<Vec<String>> {
        let api = Api::<Event>::namespaced(self.client.clone(), &self.namespace);
        let about = ListParams::default().fields(&format!("regarding.name={name}"));
        wait_for(&format!("event {last}"), || async {
            let mut events = api.list(&about).await?.items;
            events.sort_by_key(|event| event.event_time.clone());
            let reasons: Vec<_> = events.into_iter().filter_map(|event| event.reason).collect();
            Ok(Some(reasons).filter(|reasons| reasons.last().is_some_and(|it| it == last)))
        })
        .await
    }

    async fn list(&self, selector: &str) -> Result<Vec<Pod>> {
        Ok(self.pods.list(&ListParams::default().labels(selector)).await?.items)
    }
}

pub fn node(pod: &Pod) -> &str {
    pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref()).unwrap()
}

pub fn nodes(pods: &[Pod]) -> Vec<&str> {
    pods.iter().map(node).collect()
}

pub fn main_container(pod: &Pod) -> &Container {
    &pod.spec.as_ref().unwrap().containers[0]
}

#[track_caller]
pub fn assert_mentions(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}
