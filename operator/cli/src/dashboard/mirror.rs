//! A live copy of what the user may see.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use berth_crds::{Account, NodeClass, Queue, Reservation};
use futures::StreamExt;
use itertools::Itertools;
use k8s_openapi::api::core::v1::Node;
use kube::{
    Api,
    api::WatchParams,
    core::DeserializeGuard,
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use tokio::sync::watch;

use crate::{
    cluster::{Cluster, Kind, Scope, describe},
    fleet::{self, Host},
    job::Job,
    usage::AccountUse,
};

const PROBE_INTERVAL: Duration = Duration::from_secs(5);

pub struct Mirror {
    jobs: Store<Job>,
    queues: Store<DeserializeGuard<Queue>>,
    classes: Store<DeserializeGuard<NodeClass>>,
    reservations: Store<DeserializeGuard<Reservation>>,
    nodes: Option<Store<Node>>,
    accounts: Option<Store<Account>>,
    only_namespace: Option<String>,
    /// Why the copy may be out of date.
    trouble: watch::Receiver<Option<String>>,
}

/// Each list is in the order of its names.
pub struct Snapshot {
    pub jobs: Vec<Arc<Job>>,
    pub queues: Vec<Queue>,
    pub classes: Vec<NodeClass>,
    pub reservations: Vec<Reservation>,
    pub hosts: Vec<Host>,
    pub accounts: Vec<AccountUse>,
    pub only_namespace: Option<String>,
    pub trouble: Option<String>,
}

impl Mirror {
    /// Returns once all has been listed.
    pub async fn start(cluster: &Cluster, scope: Scope) -> Result<Self> {
        let (reports, trouble) = watch::channel(None);
        tokio::spawn(probe(cluster.jobs(scope), reports));
        let (jobs, queues, classes, reservations, nodes, accounts) = tokio::try_join!(
            copy(cluster.jobs(scope)),
            copy(cluster.everywhere()),
            copy(cluster.everywhere()),
            copy(cluster.everywhere()),
            copy_if_permitted(cluster),
            copy_if_permitted(cluster),
        )?;
        let only_namespace = (scope == Scope::Own).then(|| cluster.namespace.clone());
        Ok(Self { jobs, queues, classes, reservations, nodes, accounts, only_namespace, trouble })
    }

    pub fn job(&self, namespace: &str, name: &str) -> Option<Arc<Job>> {
        self.jobs.get(&ObjectRef::new(name).within(namespace))
    }

    pub fn snapshot(&self) -> Snapshot {
        let (jobs, classes, nodes) =
            (sorted(&self.jobs), readable(&self.classes), self.nodes.as_ref().map(Store::state));
        Snapshot {
            hosts: fleet::hosts(
                nodes.as_ref().map(|all| all.iter().map(|it| &**it).collect()),
                classes.iter().collect(),
            ),
            accounts: match &self.accounts {
                Some(accounts) => sorted(accounts).iter().map(|it| AccountUse::of(it)).collect(),
                None => AccountUse::from_jobs(jobs.iter().map(|it| &**it)),
            },
            queues: readable(&self.queues),
            reservations: readable(&self.reservations),
            only_namespace: self.only_namespace.clone(),
            trouble: self.trouble.borrow().clone(),
            jobs,
            classes,
        }
    }
}

fn sorted<K: Kind>(store: &Store<K>) -> Vec<Arc<K>> {
    let by_name = |a: &Arc<K>, b: &Arc<K>| {
        (&a.meta().name, &a.meta().namespace).cmp(&(&b.meta().name, &b.meta().namespace))
    };
    store.state().into_iter().sorted_unstable_by(by_name).collect()
}

fn readable<K: Kind>(store: &Store<DeserializeGuard<K>>) -> Vec<K> {
    sorted(store).iter().filter_map(|it| it.0.as_ref().ok().cloned()).collect()
}

async fn copy_if_permitted<K: Kind>(cluster: &Cluster) -> Result<Option<Store<K>>> {
    match cluster.may::<K>("watch", None, Scope::All).await? {
        true => copy(cluster.everywhere()).await.map(Some),
        false => Ok(None),
    }
}

async fn copy<K: Kind>(api: Api<K>) -> Result<Store<K>> {
    let (store, writer) = reflector::store();
    // One answer, from the API server's cache.
    let config = watcher::Config { page_size: None, ..watcher::Config::default().any_semantic() };
    let events =
        watcher(api, config).default_backoff().modify(|it| it.meta_mut().managed_fields = None);
    let mut events = events.reflect(writer).boxed();
    let first_list = tokio::spawn(async move {
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::InitDone) => break,
                Err(watcher::Error::InitialListFailed(error)) => return Err(error),
                _ => {}
            }
        }
        tokio::spawn(events.count());
        Ok(())
    });
    first_list.await??;
    Ok(store)
}

/// A watch that cannot reconnect only falls silent, so this asks.
async fn probe(jobs: Api<Job>, trouble: watch::Sender<Option<String>>) {
    let none = WatchParams::default().fields("metadata.name=-").timeout(1);
    loop {
        tokio::time::sleep(PROBE_INTERVAL).await;
        let answer = async {
            anyhow::Ok(
                tokio::time::timeout(PROBE_INTERVAL, jobs.watch(&none, "0")).await?.map(drop)?,
            )
        };
        trouble.send_replace(answer.await.err().map(|error| describe(&error)));
    }
}
