//! The API writes. The executor decides nothing: it does what a step says, and reports back.

mod devices;
pub mod events;
mod gate;
mod guests;
mod history;
mod orders;
mod probe;
mod volumes;

use std::collections::HashSet;

use berth_crds::{Account, AccountSpec, HpcJobStatus, account, labels};
use futures::{StreamExt, stream};
use k8s_openapi::api::{core::v1::Secret, events::v1::Event};
use kube::{
    Api, Client,
    api::{DeleteParams, ObjectMeta, Patch, PatchParams, PostParams, Preconditions},
    core::Request,
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

pub use self::gate::Error;
use self::{
    events::announcement,
    gate::{Gate, Lane},
};
use crate::{
    gang::{DEADLINE_ANNOTATION, GANG_ANNOTATION},
    index::Change,
    lease::Term,
    lifecycle::{Chore, Step},
    metrics::Metrics,
    model::{
        job::{Job, RawJob},
        member::HALT_DEADLINE_SECONDS,
        pod::{Pod, PodId, RawPod},
    },
};

#[derive(Clone)]
pub struct Executor {
    client: Client,
    gate: Gate,
}

/// The answer to a write to one pod: the pod as it is now, or `None` if it is gone.
pub type PodResult = (String, Result<Option<RawPod>, Error>);

pub type Created = (String, Result<Change<Pod>, Error>);

pub enum Outcome {
    /// The job as it is now, and the event to publish about it.
    Recorded(Result<Box<(RawJob, Option<Event>)>, Error>),
    Expired(Result<(), Error>),
    KeysCreated(Result<(), Error>),
    PodsCreated(Vec<Created>),
    GangPublished(Box<PodResult>),
    PodsChanged(Vec<PodResult>),
    Seated(Vec<PodResult>),
    Bound(Vec<Result<String, Error>>),
}

impl Executor {
    pub fn new(client: Client, term: Term, metrics: Metrics) -> Self {
        Self { client, gate: Gate::new(term, metrics) }
    }

    pub async fn execute(&self, namespace: &str, step: Step) -> Outcome {
        match step {
            Step::Record(job, status) => {
                let written = self.write_status(&job, &status).await;
                Outcome::Recorded(
                    written.map(|written| Box::new((written, announcement(&job, &status)))),
                )
            }
            Step::CreateKeys(metadata) => {
                Outcome::KeysCreated(self.create_keys(namespace, *metadata).await)
            }
            Step::CreatePods(pods) => Outcome::PodsCreated(self.create_pods(namespace, pods).await),
            Step::PublishGang { pod, gang } => {
                Outcome::GangPublished(self.publish_gang(namespace, pod, gang).await.into())
            }
            Step::Seat(patches) => Outcome::Seated(self.seat(namespace, patches).await),
            Step::Bind(bindings) => Outcome::Bound(self.bind(namespace, bindings).await),
            Step::Expire(job) => Outcome::Expired(self.delete_job(&job).await),
            Step::Tidy(chores) => Outcome::PodsChanged(self.tidy(namespace, chores).await),
        }
    }

    fn api<K>(&self, namespace: &str) -> Api<K>
    where
        K: kube::Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>,
    {
        Api::namespaced(self.client.clone(), namespace)
    }

    /// Fails if the job has changed since it was seen. Keys go before the status that names them.
    async fn write_status(&self, job: &Job, status: &HpcJobStatus) -> Result<RawJob, Error> {
        let namespace = &job.key.namespace;
        let kept: HashSet<_> = status.key_secrets().collect();
        let spent =
            job.status.iter().flat_map(HpcJobStatus::key_secrets).filter(|it| !kept.contains(it));
        let (secrets, now) = (&self.api::<Secret>(namespace), &DeleteParams::default());
        let delete = |secret: String| async move {
            unless_gone(self.gate.send(namespace, Lane::Work, secrets.delete(&secret, now)).await)
                .map(drop)
        };
        concurrently(spent.cloned().collect(), delete)
            .await
            .into_iter()
            .collect::<Result<(), _>>()?;
        let patch = replace_status(&job.resource_version, status);
        let (jobs, params) = (self.api::<RawJob>(namespace), PatchParams::default());
        self.gate
            .send(namespace, Lane::Reports, jobs.patch_status(&job.name, &params, &patch))
            .await
    }

    /// Fails if the job has changed since it was seen, as its owner may have asked to keep it.
    async fn delete_job(&self, job: &Job) -> Result<(), Error> {
        let namespace = &job.key.namespace;
        let params = DeleteParams::background().preconditions(Preconditions {
            resource_version: Some(job.resource_version.clone()),
            uid: Some(job.key.uid().into()),
        });
        let jobs = self.api::<RawJob>(namespace);
        unless_gone(self.gate.send(namespace, Lane::Reports, jobs.delete(&job.name, &params)).await)
            .map(drop)
    }

    /// Replaces the status of an object that has no namespace.
    pub async fn report_on<K>(
        &self,
        name: &str,
        version: &str,
        status: &impl Serialize,
    ) -> Result<K, Error>
    where
        K: kube::Resource<DynamicType = ()> + DeserializeOwned,
    {
        let patch = replace_status(version, status);
        let (api, params) = (Api::all(self.client.clone()), PatchParams::default());
        self.gate.send("", Lane::Reports, api.patch_status(name, &params, &patch)).await
    }

    pub async fn create_default_account(&self) -> Result<(), Error> {
        let (api, params) = (Api::all(self.client.clone()), PostParams::default());
        let account = Account::new(account::DEFAULT, AccountSpec::default());
        match self.gate.send("", Lane::Reports, api.create(&params, &account)).await {
            Err(Error::Refused(status)) if status.is_already_exists() => Ok(()),
            created => created.map(drop),
        }
    }

    async fn create_keys(&self, namespace: &str, metadata: ObjectMeta) -> Result<(), Error> {
        let keys = berth_agent::keys::generate().map_err(Error::transient)?;
        let secret = Secret {
            metadata,
            string_data: Some(keys),
            immutable: Some(true),
            ..Default::default()
        };
        self.gate
            .send(
                namespace,
                Lane::Work,
                self.api(namespace).create(&PostParams::default(), &secret),
            )
            .await
            .map(drop)
    }

    /// One write a pod, with its node already set. A pod that exists is read instead: an earlier
    /// try, or a predecessor, may have made it.
    async fn create_pods(&self, namespace: &str, pods: Vec<(String, Vec<u8>)>) -> Vec<Created> {
        let api = &self.api::<RawPod>(namespace);
        let create = |(name, json): (String, Vec<u8>)| async move {
            let post = async {
                let request = Request::new(api.resource_url()).create(&PostParams::default(), json);
                Box::pin(self.client.request(request.map_err(kube::Error::BuildRequest)?)).await
            };
            let created = match self.gate.send(namespace, Lane::Work, post).await {
                Err(Error::Refused(status)) if status.is_already_exists() => {
                    Box::pin(self.gate.send(namespace, Lane::Work, api.get(&name))).await
                }
                created => created,
            };
            (name, created.map(Change::put))
        };
        concurrently(pods, create).await
    }

    async fn publish_gang(&self, namespace: &str, pod: PodId, gang: String) -> PodResult {
        let patched = self.patch_pod(namespace, &pod, annotate(GANG_ANNOTATION, &gang)).await;
        (pod.name, patched)
    }

    async fn tidy(&self, namespace: &str, chores: Vec<(PodId, Chore)>) -> Vec<PodResult> {
        let tidy = |(pod, chore): (PodId, Chore)| async move {
            let result = match chore {
                Chore::Halt => self.halt(namespace, &pod).await,
                Chore::Delete => self.delete_pod(namespace, &pod, None).await,
                Chore::DeleteVersion(version) => {
                    self.delete_pod(namespace, &pod, Some(version)).await
                }
                Chore::Retime(deadline) => {
                    let patch = annotate(DEADLINE_ANNOTATION, &deadline.to_string());
                    self.patch_pod(namespace, &pod, patch).await
                }
                Chore::Release => self.patch_pod(namespace, &pod, remove_finalizer()).await,
                Chore::Unseat => self.unseat(namespace, &pod).await,
                Chore::Tell(patch, news) => self.tell(namespace, &pod.name, patch, news).await,
            };
            (pod.name, result)
        };
        concurrently(chores, tidy).await
    }

    /// A policy or a scoped quota may refuse the deadline. The pod must stop all the same.
    async fn halt(&self, namespace: &str, pod: &PodId) -> Result<Option<RawPod>, Error> {
        let patch = json!({"spec": {"activeDeadlineSeconds": HALT_DEADLINE_SECONDS}});
        match self.patch_pod(namespace, pod, patch).await {
            Err(Error::Refused(_)) => self.delete_pod(namespace, pod, None).await,
            halted => halted,
        }
    }

    async fn patch_pod(
        &self,
        namespace: &str,
        pod: &PodId,
        mut patch: Value,
    ) -> Result<Option<RawPod>, Error> {
        patch["metadata"]["uid"] = pod.uid.as_str().into();
        let (api, params, patch) =
            (self.api(namespace), PatchParams::default(), Patch::Strategic(patch));
        unless_gone(
            self.gate.send(namespace, Lane::Work, api.patch(&pod.name, &params, &patch)).await,
        )
    }

    async fn delete_pod(
        &self,
        namespace: &str,
        pod: &PodId,
        resource_version: Option<String>,
    ) -> Result<Option<RawPod>, Error> {
        let params = DeleteParams::default()
            .preconditions(Preconditions { resource_version, uid: Some(pod.uid.clone()) });
        let api = self.api::<RawPod>(namespace);
        let deleted = unless_gone(
            self.gate.send(namespace, Lane::Work, api.delete(&pod.name, &params)).await,
        )?;
        // A pod that was removed at once is returned as it last was.
        Ok(deleted
            .and_then(|answer| answer.left())
            .filter(|pod| pod.metadata.deletion_timestamp.is_some()))
    }
}

/// It fails if the object is no longer at that version.
fn replace_status(version: &str, status: &impl Serialize) -> Patch<()> {
    let operations = json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
        {"op": "add", "path": "/status", "value": status},
    ]);
    Patch::Json(serde_json::from_value(operations).expect("these are valid operations"))
}

fn annotate(name: &str, value: &str) -> Value {
    json!({"metadata": {"annotations": {name: value}}})
}

pub fn remove_finalizer() -> Value {
    json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [labels::FINALIZER]}})
}

pub fn unless_gone<T>(result: Result<T, Error>) -> Result<Option<T>, Error> {
    match result {
        Err(Error::Refused(status)) if status.is_not_found() => Ok(None),
        other => other.map(Some),
    }
}

async fn concurrently<T, F: Future>(items: Vec<T>, write: impl FnMut(T) -> F) -> Vec<F::Output> {
    stream::iter(items).map(write).buffer_unordered(Lane::Work.width()).collect().await
}
