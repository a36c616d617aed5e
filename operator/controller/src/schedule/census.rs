//! What waits and runs in each Queue and Account, and under each License.

use std::collections::{BTreeMap, HashMap, HashSet};

use berth_crds::{AccountStatus, LicenseStatus, QueueStatus, Reason};
use berth_scheduler::Resources;
use itertools::Itertools;
use k8s_openapi::{apimachinery::pkg::apis::meta::v1::Time, jiff::Timestamp};

use super::{time, timestamp};
use crate::{
    index::Index,
    model::{account::Account, job::Job, license::License, queue::Queue, resource},
    policy::{self, Cap},
};

pub struct Census<'a> {
    index: &'a Index,
    now: Timestamp,
    counts: HashMap<Cap<'a>, Count>,
    spending: HashMap<&'a str, u64>,
}

#[derive(Default)]
struct Count {
    waiting: u64,
    waiting_since: Option<Timestamp>,
    running: u64,
    licenses: u64,
    used: Resources,
}

impl<'a> Census<'a> {
    pub fn take(index: &'a Index, now: Timestamp) -> Self {
        let mut counts = HashMap::<_, Count>::new();
        for job in index.jobs.submitted().filter_map(Job::live) {
            let waiting = job.waiting();
            if waiting == 0 {
                continue;
            }
            let is_in_line = job.status.reason.is_some_and(|it| {
                it.is_queueing()
                    || matches!(it, Reason::Quota | Reason::Budget | Reason::QueueStopped)
            });
            let since = is_in_line.then(|| job.queued_at(now));
            let licenses = job.spec.licenses.keys().map(|name| Cap::License(name));
            for cap in licenses.chain([Cap::Queue(&job.spec.queue)]) {
                let count = counts.entry(cap).or_default();
                count.waiting += u64::from(waiting);
                count.waiting_since = count.waiting_since.into_iter().chain(since).min();
            }
        }

        let mut attempts = HashSet::new();
        for pod in index.pods.values().filter(|pod| pod.holding().is_some()) {
            let Some(member) = pod.membership.as_deref() else { continue };
            let ticket = &member.ticket;
            let is_first = attempts.insert(member.run());
            for cap in ticket.stake().caps(index) {
                let count = counts.entry(cap).or_default();
                count.running += u64::from(is_first);
                count.used += &pod.requests;
                if let (Cap::License(name), true) = (cap, is_first) {
                    count.licenses += u64::from(ticket.licenses[name]);
                }
            }
        }
        Self { index, now, counts, spending: index.spending(time(now)) }
    }

    pub fn of_queue(&self, queue: &'a Queue) -> QueueStatus {
        let count = self.counts.get(&Cap::Queue(queue.name()));
        let classes =
            queue.spec.node_classes.iter().filter(|it| self.index.classes.named(it).is_none());
        let of_routes =
            self.index.routing(queue.name()).into_iter().flat_map(|it| it.problems.clone());
        let crossed = queue.spec.per_job.iter().flat_map(|limits| {
            let least = resource::amounts(Some(&limits.min));
            resource::named_amounts(Some(&limits.max))
                .filter(move |&(name, most)| most < least.get(resource::id(name)))
        });
        let problems = of_routes
            .chain(
                crossed
                    .map(|(name, _)| format!("Its perJob.min of {name} is above its perJob.max.")),
            )
            .chain(classes.map(|it| format!("There is no NodeClass named {it}.")))
            .collect_vec();
        let states = [
            ("Closed", queue.closed_at.is_some()),
            ("Stopped", queue.spec.starting == Some(false)),
            ("Faulty", !problems.is_empty()),
        ];
        let state = states.iter().filter(|(_, holds)| *holds).map(|(state, _)| state).join(",");
        QueueStatus {
            state: if state.is_empty() { "Open".into() } else { state },
            waiting_jobs: count.map_or(0, |it| it.waiting),
            running_jobs: count.map_or(0, |it| it.running),
            used: used(count),
            waiting_since: count.and_then(|it| it.waiting_since).map(Time),
            problems,
            closed_at: queue.closed_at.map(Time),
            observed_generation: queue.version.generation,
        }
    }

    pub fn of_license(&self, license: &'a License) -> LicenseStatus {
        let count = self.counts.get(&Cap::License(&license.version.name));
        LicenseStatus {
            used: count.map_or(0, |it| it.licenses),
            waiting_jobs: count.map_or(0, |it| it.waiting),
            observed_generation: license.version.generation,
        }
    }

    /// All but its ledger.
    pub fn of_account(&self, account: &'a Account) -> AccountStatus {
        let (count, now) = (self.counts.get(&Cap::Account(account.name())), time(self.now));
        let spent = self.spending.get(account.name()).copied().unwrap_or(0);
        AccountStatus {
            running_jobs: count.map_or(0, |it| it.running),
            used: used(count),
            core_hours: (spent as f64 / 3.6).round() / 1000.0,
            renews_at: timestamp(policy::period_of(account.period(), now).end).map(Time),
            problem: self.index.family.problem(account.name()).cloned(),
            ledger: None,
            observed_generation: account.version.generation,
        }
    }
}

fn used(count: Option<&Count>) -> BTreeMap<String, String> {
    let amounts = count.into_iter().flat_map(|count| count.used.iter());
    resource::by_name(amounts.filter(|&(id, _)| !resource::is_port(id)))
}
