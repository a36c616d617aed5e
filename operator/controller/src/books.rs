//! Charges each attempt exactly once.
//!
//! An attempt's pods keep their finalizer until one conditional write has both charged its Account
//! and listed it there as settling. It stays listed until the last finalizer is off. So a successor
//! finds each attempt either unlisted and uncharged, or listed, or without finalizers.

use std::{collections::HashMap, time::Duration};

use berth_crds::{
    account::{DEFAULT, Ledger},
    hostlist::abridge,
};
use indexmap::IndexMap;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use tracing::info;

use crate::{
    index::Index,
    model::{Key, account::Account, ticket::Ticket},
    policy,
};

/// The most attempts that one write charges.
const BATCH: usize = 1000;

/// A watch that lags can show a finalizer again after it has been taken off.
const REMEMBERED: Duration = Duration::from_mins(5);

/// A job, and which of its attempts.
pub type AttemptKey = (Key, u32);

/// An attempt that is over.
pub struct Bill {
    pub ticket: Ticket,
    pub end: Timestamp,
    pub outcome: String,
    pub exit_code: Option<i32>,
    pub nodes: Vec<String>,
}

#[derive(Default)]
pub struct Books {
    due: IndexMap<AttemptKey, Bill>,
    settled: HashMap<AttemptKey, Timestamp>,
}

impl Books {
    pub fn is_settled(&self, attempt: &AttemptKey) -> bool {
        self.settled.contains_key(attempt)
    }

    pub fn knows(&self, attempt: &AttemptKey) -> bool {
        self.is_settled(attempt) || self.due.contains_key(attempt)
    }

    pub fn enter(&mut self, attempt: AttemptKey, bill: Bill, index: &Index) {
        let payers = [&bill.ticket.account, DEFAULT].map(|it| index.accounts.named(it));
        match payers.into_iter().flatten().find(|account| account.settling.contains(&id(&attempt)))
        {
            Some(account) => self.settle(attempt, &bill, account, true),
            None => drop(self.due.insert(attempt, bill)),
        }
    }

    /// Takes in an Account as it is now, and returns the jobs whose pods may go.
    pub fn observe(&mut self, account: &Account) -> Vec<Key> {
        let listed = account.ledger().into_iter().flat_map(|ledger| &ledger.settling);
        let mut jobs = Vec::new();
        for attempt in listed.filter_map(|id| parse(id)) {
            if let Some(bill) = self.due.swap_remove(&attempt) {
                jobs.push(attempt.0.clone());
                self.settle(attempt, &bill, account, false);
            }
        }
        jobs
    }

    pub fn has_debts(&self) -> bool {
        !self.due.is_empty()
    }

    /// By the name of each Account that has something due, the attempts that its next write charges.
    pub fn debts(&self, index: &Index) -> HashMap<String, Vec<AttemptKey>> {
        let by_name =
            self.due.iter().map(|(attempt, it)| (&it.ticket.account, attempt)).into_group_map();
        let mut debts = HashMap::<_, Vec<_>>::new();
        for (name, attempts) in by_name {
            let batch = debts.entry(payer(name, index).into()).or_default();
            batch.extend(attempts.into_iter().take(BATCH - batch.len()).cloned());
        }
        debts
    }

    /// An Account's ledger with its debts added, and without what has settled.
    pub fn ledger(
        &self,
        account: &Account,
        debts: &[AttemptKey],
        index: &Index,
        half_life: u32,
    ) -> Option<Ledger> {
        let mut ledger = account.ledger().cloned();
        let has_finalizer = |(job, attempt): AttemptKey| {
            index.pods_of(&job).any(|(_, it)| it.attempt == attempt && it.has_finalizer)
        };
        ledger
            .iter_mut()
            .for_each(|it| it.settling.retain(|id| parse(id).is_some_and(has_finalizer)));

        if !debts.is_empty() {
            let bills = debts.iter().map(|attempt| &self.due[attempt]);
            let charges = bills.map(|it| (&*it.ticket.user, it.ticket.core_seconds(it.end)));
            policy::charge(&mut ledger, charges, Timestamp::now(), half_life);
            ledger.as_mut()?.settling.extend(debts.iter().map(id));
        }
        ledger
    }

    pub fn forget_old(&mut self, index: &Index, now: Timestamp) {
        let has_finalizer = |job| index.pods_of(job).any(|(_, it)| it.has_finalizer);
        let old = self
            .settled
            .iter()
            .filter(|((job, _), at)| **at + REMEMBERED < now && !has_finalizer(job));
        old.map(|(attempt, _)| attempt.clone())
            .collect_vec()
            .iter()
            .for_each(|it| _ = self.settled.remove(it));
    }

    /// `may_repeat` is for an attempt that a predecessor charged, and may have died before logging.
    fn settle(&mut self, attempt: AttemptKey, bill: &Bill, account: &Account, may_repeat: bool) {
        let (Bill { ticket, end, .. }, (job, number)) = (bill, &attempt);
        info!(
            target: "berth::accounting",
            id = id(&attempt),
            namespace = job.namespace,
            job = ticket.job,
            index = job.in_array().map(|(_, index)| index),
            attempt = number,
            user = ticket.user,
            account = account.name(),
            queue = ticket.queues.last(),
            nodes = abridge(bill.nodes.iter().map(String::as_str)),
            start = ticket.start.as_second(),
            end = end.as_second(),
            cores = ticket.cores,
            core_seconds = ticket.core_seconds(*end),
            outcome = bill.outcome,
            exit_code = bill.exit_code,
            may_repeat,
            "charged an attempt"
        );
        self.settled.insert(attempt, Timestamp::now());
    }
}

/// The default Account pays for one that has been deleted.
fn payer<'a>(named: &'a str, index: &Index) -> &'a str {
    if index.accounts.named(named).is_some() { named } else { DEFAULT }
}

fn id((job, attempt): &AttemptKey) -> String {
    format!("{job}/{attempt}")
}

fn parse(id: &str) -> Option<AttemptKey> {
    let (job, attempt) = id.rsplit_once('/')?;
    let (namespace, job) = job.split_once('/')?;
    Some((Key::new(namespace, job), attempt.parse().ok()?))
}
