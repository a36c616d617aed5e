//! kube-scheduler's extender protocol. The leader's engine has the answers.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, PoisonError},
};

use axum::{
    Json, Router,
    extract::State,
    http::{StatusCode, header::CONNECTION},
    response::{IntoResponse, Response},
    routing::post,
};
use berth_crds::labels;
use berth_scheduler::Span;
use k8s_openapi::api::core::v1 as core;
use kube::{
    Api, Client,
    api::{Patch, PatchParams},
};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    sync::{mpsc, oneshot},
    time::sleep,
};
use tracing::warn;

use crate::{
    Settings,
    model::{
        Key,
        pod::{grace_seconds, is_daemon},
        resource,
        usage::Counter,
    },
    schedule::Visitor,
};

/// The priority of `system-cluster-critical`.
const CRITICAL: i32 = 2_000_000_000;

pub struct Question {
    pub visitor: Visitor,
    pub nodes: Vec<String>,
    pub reply: Reply,
}

/// One answer a node.
pub enum Reply {
    Objections(oneshot::Sender<Vec<Option<&'static str>>>),
    Scores(oneshot::Sender<Vec<usize>>),
}

/// Where questions go while this process leads.
#[derive(Clone, Default)]
pub struct Desk(Arc<Mutex<Option<mpsc::Sender<Question>>>>);

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Args {
    pod: core::Pod,
    node_names: Option<Vec<String>>,
}

enum Failure {
    BadRequest(&'static str),
    NotLeading,
}

impl Desk {
    /// It closes when the receiver is dropped.
    pub fn open(&self) -> mpsc::Receiver<Question> {
        let (sender, receiver) = mpsc::channel(64);
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(sender);
        receiver
    }

    pub fn routes(&self) -> Router {
        let routes = Router::new()
            .route("/extender/filter", post(filter))
            .route("/extender/prioritize", post(prioritize));
        routes.with_state(self.clone())
    }

    async fn ask<T>(
        &self,
        args: Args,
        reply: fn(oneshot::Sender<Vec<T>>) -> Reply,
    ) -> Result<impl Iterator<Item = (String, T)> + use<T>, Failure> {
        let nodes = args
            .node_names
            .ok_or(Failure::BadRequest("set nodeCacheCapable: true for this extender"))?;
        let visitor = visitor(args.pod).ok_or(Failure::BadRequest("the pod has no spec"))?;
        let (sender, answer) = oneshot::channel();
        let engine = self.0.lock().unwrap_or_else(PoisonError::into_inner).clone();
        let question = Question { visitor, nodes: nodes.clone(), reply: reply(sender) };
        engine.ok_or(Failure::NotLeading)?.send(question).await.or(Err(Failure::NotLeading))?;
        Ok(nodes.into_iter().zip(answer.await.or(Err(Failure::NotLeading))?))
    }
}

async fn filter(State(desk): State<Desk>, Json(args): Json<Args>) -> Result<Json<Value>, Failure> {
    let (mut passed, mut failed) = (Vec::new(), BTreeMap::new());
    for (node, objection) in desk.ask(args, Reply::Objections).await? {
        match objection {
            Some(why) => drop(failed.insert(node, why)),
            None => passed.push(node),
        }
    }
    // Preempting ordinary pods would not lift these objections.
    Ok(Json(json!({"NodeNames": passed, "FailedAndUnresolvableNodes": failed})))
}

async fn prioritize(
    State(desk): State<Desk>,
    Json(args): Json<Args>,
) -> Result<Json<Value>, Failure> {
    let scores = desk.ask(args, Reply::Scores).await?;
    Ok(Json(scores.map(|(node, score)| json!({"Host": node, "Score": score})).collect()))
}

fn visitor(core::Pod { metadata, spec, .. }: core::Pod) -> Option<Visitor> {
    let mut spec = spec?;
    forget_unknown_resources(&mut spec);
    let lifetime = spec.active_deadline_seconds.and_then(|it| u32::try_from(it).ok());
    let has = |key, all: &Option<BTreeMap<String, String>>| {
        all.as_ref().is_some_and(|it| it.contains_key(key))
    };
    let is_berths =
        has(labels::JOB_UID, &metadata.labels) && has(labels::TICKET, &metadata.annotations);
    Some(Visitor {
        key: Key::by_name(&metadata),
        requests: Counter::Node.pod(&spec, None).peak(),
        runtime: lifetime
            .map_or(Span::ENDLESS, |it| Span::of(it.saturating_add(grace_seconds(&spec)))),
        is_exempt: spec.priority >= Some(CRITICAL) || is_daemon(&metadata) || is_berths,
    })
}

/// Anyone can ask, and a name that has been counted is kept for good. No node has these anyway.
fn forget_unknown_resources(spec: &mut core::PodSpec) {
    let containers = spec.containers.iter_mut().chain(spec.init_containers.iter_mut().flatten());
    let of_containers = containers.flat_map(|container| {
        container.ports = None;
        &mut container.resources
    });
    let lists =
        of_containers.chain(&mut spec.resources).flat_map(|it| [&mut it.requests, &mut it.limits]);
    lists
        .chain([&mut spec.overhead])
        .flatten()
        .for_each(|list| list.retain(|name, _| resource::is_known(name)));
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        match self {
            Self::BadRequest(why) => (StatusCode::BAD_REQUEST, why).into_response(),
            // The next connection may reach the leader.
            Self::NotLeading => (
                StatusCode::SERVICE_UNAVAILABLE,
                [(CONNECTION, "close")],
                "this replica has no plan",
            )
                .into_response(),
        }
    }
}

/// Marks this process's pod for the extender's Service, or takes the mark off.
pub async fn advertise(client: &Client, settings: &Settings, is_leading: bool) {
    let Some(pod) = settings.pod.as_ref().filter(|_| settings.extender) else { return };
    let pods = Api::<core::Pod>::namespaced(client.clone(), &settings.namespace);
    let patch = Patch::Merge(
        json!({"metadata": {"labels": {labels::LEADER: is_leading.then_some("true")}}}),
    );
    while let Err(error) = pods.patch_metadata(pod, &PatchParams::default(), &patch).await {
        warn!(pod, %error, "cannot label this pod for the extender's Service, and will try again");
        sleep(settings.lease_duration / 3).await;
    }
}
