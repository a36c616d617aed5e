//! The watches that feed the index.

use std::{
    fmt::Debug,
    time::{Duration, Instant},
};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    api::ListParams,
    runtime::{WatchStreamExt, watcher, watcher::Event},
};
use serde::de::DeserializeOwned;
use tokio::{
    sync::mpsc,
    task::JoinSet,
    time::{sleep, timeout},
};
use tracing::warn;

use super::Change;
use crate::backoff::Backoff;
use crate::model::{
    View,
    account::Account,
    batch_job::BatchJob,
    device::{Allocation, Slice},
    identity::{Namespace, Policy, PolicyBinding},
    job::Job,
    license::License,
    node::{Node, NodeClass},
    order::Request,
    pod::Pod,
    policy::{LimitRange, ResourceQuota},
    queue::Queue,
    reservation::Reservation,
};

const RELIST: Backoff =
    Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(30) };

/// How soon an optional kind is noticed once it has been installed.
const LOOK_FOR_KIND: Duration = Duration::from_secs(15);

/// How long the server keeps a watch open. A connection that is silent for longer is given up.
const WATCH_SECONDS: u32 = 60;

/// Longer than the server takes to time a request out.
const PAGE_TIMEOUT: Duration = Duration::from_secs(90);

pub enum Update {
    Job(Change<Job>),
    Pod(Change<Pod>),
    Node(Change<Node>),
    Class(Change<NodeClass>),
    Queue(Change<Queue>),
    Account(Change<Account>),
    License(Change<License>),
    Namespace(Change<Namespace>),
    Policy(Change<Policy>),
    Binding(Change<PolicyBinding>),
    Reservation(Change<Reservation>),
    Quota(Change<ResourceQuota>),
    LimitRange(Change<LimitRange>),
    Slice(Change<Slice>),
    BatchJob(Change<BatchJob>),
    Request(Change<Request>),
    Allocation(Change<Allocation>),
}

/// Each watch parses on a task of its own. All stop when this is dropped.
pub struct Watches {
    pub updates: mpsc::Receiver<Update>,
    _tasks: JoinSet<()>,
}

impl Watches {
    pub fn start(client: &Client) -> Self {
        let (sender, updates) = mpsc::channel(4096);
        let mut tasks = JoinSet::new();
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Job));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Pod));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Node));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Class));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Queue));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Account));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::License));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Namespace));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Policy));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Binding));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Slice));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::BatchJob));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Request));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Allocation));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Reservation));
        tasks.spawn(watch(client.clone(), sender.clone(), Update::Quota));
        tasks.spawn(watch(client.clone(), sender, Update::LimitRange));
        Self { updates, _tasks: tasks }
    }
}

async fn watch<V: View>(
    client: Client,
    updates: mpsc::Sender<Update>,
    wrap: fn(Change<V>) -> Update,
) {
    let api = Api::<V::Object>::all(client);
    let mut failures = 0;
    loop {
        while V::IS_OPTIONAL && !is_served(&api).await {
            updates.send(wrap(Change::Unserved)).await.ok();
            sleep(LOOK_FOR_KIND).await;
        }
        let config = watcher::Config::default().timeout(WATCH_SECONDS);
        let mut events = watcher(api.clone(), config).default_backoff().boxed();
        let (began, mut patience) = (Instant::now(), PAGE_TIMEOUT);
        while let Ok(Some(event)) = timeout(patience, events.next()).await {
            let error = match event {
                Ok(event) => {
                    let is_listing = matches!(event, Event::Init | Event::InitApply(_));
                    patience = if is_listing { PAGE_TIMEOUT } else { Duration::MAX };
                    updates.send(wrap(Change::from_watch(event))).await.ok();
                    continue;
                }
                Err(error) => error,
            };
            warn!(kind = %V::Object::kind(&()), %error, "a watch failed and will resume");
            if V::IS_OPTIONAL || matches!(error, watcher::Error::WatchStartFailed(_)) {
                break;
            }
        }
        // Nothing would tell when a refused watch has caught up, and the end of a list does.
        updates.send(wrap(Change::ListBegan)).await.ok();
        failures = if began.elapsed() < RELIST.longest { failures + 1 } else { 0 };
        sleep(RELIST.after(failures)).await;
    }
}

async fn is_served<K: Resource + Clone + DeserializeOwned + Debug>(api: &Api<K>) -> bool {
    let answer = api.list_metadata(&ListParams::default().limit(1)).await;
    !matches!(answer, Err(kube::Error::Api(status)) if status.code == 404)
}
