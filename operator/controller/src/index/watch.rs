//! The watches that feed the index.

use std::time::{Duration, Instant};

use futures::StreamExt;
use kube::{
    Api, Client, Resource,
    runtime::{WatchStreamExt, watcher},
};
use tokio::{sync::mpsc, task::JoinSet, time::sleep};
use tracing::warn;

use super::Change;
use crate::backoff::Backoff;
use crate::model::{
    View,
    account::Account,
    identity::{Namespace, Policy, PolicyBinding},
    job::Job,
    license::License,
    node::{Node, NodeClass},
    pod::Pod,
    policy::{LimitRange, ResourceQuota},
    queue::Queue,
    reservation::Reservation,
};

const RELIST: Backoff =
    Backoff { first: Duration::from_millis(200), longest: Duration::from_secs(30) };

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
        let mut events = watcher(api.clone(), watcher::Config::default()).default_backoff().boxed();
        let began = Instant::now();
        while let Some(event) = events.next().await {
            let error = match event {
                Ok(event) => {
                    updates.send(wrap(Change::from_watch(event))).await.ok();
                    continue;
                }
                Err(error) => error,
            };
            warn!(kind = %V::Object::kind(&()), %error, "a watch failed and will resume");
            if let watcher::Error::WatchStartFailed(_) = error {
                break;
            }
        }
        // Nothing would tell when a refused watch has caught up, and the end of a list does.
        updates.send(wrap(Change::ListBegan)).await.ok();
        failures = if began.elapsed() < RELIST.longest { failures + 1 } else { 0 };
        sleep(RELIST.after(failures)).await;
    }
}
