//! Keeps one ProvisioningRequest for each gang that asks for nodes, and none for any other.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use berth_crds::Phase;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;
use tracing::warn;

use super::{Alarm, Engine, Report};
use crate::{
    executor::{Error, Executor},
    index::Change,
    model::{
        Key,
        order::{Order, Request},
    },
    schedule::Verdict,
};

const RETRY: Duration = Duration::from_secs(15);

#[derive(Default)]
pub struct Orders {
    pub are_stale: bool,
    /// Each order has one write under way at most.
    under_way: HashSet<Key>,
    /// The requests whose templates are known to exist.
    furnished: HashSet<Key>,
}

enum Task {
    Place(Arc<Order>),
    Furnish(Arc<Request>, Arc<Order>),
    Withdraw(Arc<Request>),
}

pub enum Done {
    Changed(Change<Request>),
    Furnished(Key),
}

impl Engine {
    pub(super) fn keep_orders(&mut self) {
        let may_grow = || self.index.classes.values().any(|it| it.spec.autoscaling.is_some());
        // A pass must see that a request has failed, to ask another class.
        if self.needs_plan
            || !std::mem::take(&mut self.orders.are_stale)
            || (self.index.requests.values().next().is_none() && !may_grow())
        {
            return;
        }
        let orders = self.memories.values().filter_map(|memory| match &memory.verdict {
            Some(Verdict::Wait(waiting)) => waiting.order.as_ref(),
            _ => None,
        });
        let mut wanted: HashMap<_, _> = orders.map(|order| (&order.key, order)).collect();
        let (now, requests) = (Timestamp::now(), &self.index.requests);
        self.orders.furnished.retain(|key| requests.get(key).is_some());
        let renewals = requests.values().filter_map(|it| it.renew_at).filter(|&at| now < at);
        self.alarms.set(Alarm::Orders, renewals.min());

        let task = |request: &Arc<Request>| match wanted.remove(&request.order) {
            _ if request.renew_at.is_some_and(|at| at <= now) => {
                Some(Task::Withdraw(request.clone()))
            }
            Some(_) if self.orders.furnished.contains(&request.key) => None,
            Some(order) => Some(Task::Furnish(request.clone(), order.clone())),
            None if self.awaits_verdict(&request.job) => None,
            None => Some(Task::Withdraw(request.clone())),
        };
        let mut tasks = requests.values().filter_map(task).collect_vec();
        tasks.extend(wanted.into_values().cloned().map(Task::Place));
        for task in tasks {
            let order = task.order().clone();
            if self.orders.under_way.insert(order.clone()) {
                self.spawn(|executor| async move {
                    let done = task.run(&executor).await;
                    if let Err(error) = &done {
                        warn!(namespace = order.namespace, %error, "a write for a ProvisioningRequest failed and will be tried again");
                        sleep(RETRY).await;
                    }
                    Report::Order(order, done.ok())
                });
            }
        }
    }

    pub(super) fn on_order_done(&mut self, order: &Key, done: Option<Done>) {
        self.orders.under_way.remove(order);
        self.orders.are_stale = true;
        match done {
            Some(Done::Changed(change)) => drop(self.index.requests.apply(change)),
            Some(Done::Furnished(request)) => drop(self.orders.furnished.insert(request)),
            None => {}
        }
    }

    /// As after a restart, when its request must not be made anew.
    fn awaits_verdict(&self, key: &Key) -> bool {
        let job = self.index.jobs.get(key).and_then(|job| job.live());
        job.is_some_and(|it| it.status.phase == Phase::Pending && !it.spec.suspend)
            && self.memories.get(key).is_none_or(|it| it.verdict.is_none())
    }
}

impl Task {
    fn order(&self) -> &Key {
        match self {
            Self::Place(order) => &order.key,
            Self::Furnish(request, _) | Self::Withdraw(request) => &request.order,
        }
    }

    async fn run(&self, executor: &Executor) -> Result<Done, Error> {
        Ok(match self {
            Self::Place(order) => Done::Changed(Change::put(executor.place_order(order).await?)),
            Self::Furnish(request, order) => {
                executor.furnish(request, order).await?;
                Done::Furnished(request.key.clone())
            }
            Self::Withdraw(request) => {
                executor.withdraw(request).await?;
                Done::Changed(Change::Remove(request.key.clone()))
            }
        })
    }
}
