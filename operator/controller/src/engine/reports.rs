//! The statuses of the kinds that have no namespace, and the news of slow nodes.

use std::{collections::HashSet, sync::Arc, time::Duration};

use berth_crds::ReservationStatus;
use itertools::Itertools;
use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;
use tracing::warn;

use super::{Alarm, Engine, Report};
use crate::{
    executor::{Error, events},
    index::{Change, Update},
    model::{Version, View, reservation::Reservation},
    schedule::{Census, Turn},
};

pub const RETRY: Duration = Duration::from_secs(2);

/// The least time between two statuses of an object. Its use changes with every pod.
const INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Reports {
    /// The objects whose status is being written. Each has one write under way at most.
    pub under_way: HashSet<Subject>,
    pub are_stale: bool,
    next: Timestamp,
    pub next_ledgers: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Reservation(String),
    Class(String),
    Queue(String),
    Account(String),
    License(String),
}

impl Subject {
    fn name(&self) -> &str {
        let (Self::Reservation(name)
        | Self::Class(name)
        | Self::Queue(name)
        | Self::Account(name)
        | Self::License(name)) = self;
        name
    }
}

impl Engine {
    pub(super) fn report_on_reservation(
        &mut self,
        it: Arc<Reservation>,
        status: ReservationStatus,
    ) {
        let subject = Subject::Reservation(it.name.clone());
        self.report_on::<Reservation>(subject, &it.resource_version, status, Update::Reservation);
    }

    pub(super) fn report_on_policy(&mut self) {
        let (now, reports) = (Timestamp::now(), &mut self.reports);
        if !reports.are_stale {
            return;
        } else if now < reports.next {
            return self.alarms.set(Alarm::Reports, Some(reports.next));
        }
        (reports.are_stale, reports.next) = (false, now + INTERVAL);
        self.books.forget_old(&self.index, now);
        self.metrics.take_census(&self.index);
        for (it, status) in self.scheduler.class_statuses(&self.index) {
            self.report_if_new(Subject::Class, &it.version, &it.status, status, Update::Class);
        }

        let (index, census) = (&self.index, Census::take(&self.index, now));
        let queues =
            index.queues.values().map(|it| (it.clone(), census.of_queue(it))).collect_vec();
        let licenses =
            index.licenses.values().map(|it| (it.clone(), census.of_license(it))).collect_vec();
        let accounts =
            index.accounts.values().map(|it| (it.clone(), census.of_account(it))).collect_vec();
        let renewals = accounts.iter().filter_map(|(_, status)| status.renews_at.as_ref());
        self.alarms.set(Alarm::Renewal, renewals.map(|at| at.0).min());
        for (it, status) in queues {
            self.report_if_new(Subject::Queue, &it.version, &it.status, status, Update::Queue);
        }
        for (it, status) in licenses {
            self.report_if_new(Subject::License, &it.version, &it.status, status, Update::License);
        }
        let mut debts = self.books.debts(&self.index);
        for (it, status) in accounts {
            self.report_on_account(&it, status, &debts.remove(it.name()).unwrap_or_default());
        }
    }

    pub(super) fn report_if_new<
        V: View,
        S: serde::Serialize + PartialEq + Send + Sync + 'static,
    >(
        &mut self,
        subject: fn(String) -> Subject,
        version: &Version,
        before: &Option<S>,
        status: S,
        wrap: fn(Change<V>) -> Update,
    ) {
        if before.as_ref() != Some(&status) {
            self.report_on(subject(version.name.clone()), &version.resource_version, status, wrap);
        }
    }

    fn report_on<V: View>(
        &mut self,
        subject: Subject,
        version: &str,
        status: impl serde::Serialize + Send + Sync + 'static,
        wrap: fn(Change<V>) -> Update,
    ) {
        if !self.reports.under_way.insert(subject.clone()) {
            return;
        }
        let version = version.to_owned();
        self.spawn(|executor| async move {
            let written = executor.report_on::<V::Object>(subject.name(), &version, &status).await;
            if let Some(error) = written.as_ref().err().filter(|it| !matches!(it, Error::Conflict))
            {
                warn!(?subject, %error, "a write failed and will be tried again");
                sleep(RETRY).await;
            }
            Report::Status(subject, written.ok().map(|object| wrap(Change::put(object))))
        });
    }

    /// Whatever came of a write, its object is looked at again.
    pub(super) fn on_reported(&mut self, subject: &Subject, written: Option<Update>) {
        self.reports.under_way.remove(subject);
        self.reports.are_stale = true;
        self.needs_plan |= matches!(subject, Subject::Reservation(_));
        // The watch may already have reported its deletion.
        let exists = match subject {
            Subject::Reservation(name) => self.index.reservations.named(name).is_some(),
            Subject::Class(name) => self.index.classes.named(name).is_some(),
            Subject::Queue(name) => self.index.queues.named(name).is_some(),
            Subject::Account(name) => self.index.accounts.named(name).is_some(),
            Subject::License(name) => self.index.licenses.named(name).is_some(),
        };
        written.filter(|_| exists).into_iter().for_each(|update| self.observe(update));
    }

    pub(super) fn on_turn(&mut self, turn: &Turn) {
        self.archive.hurry();
        self.touched.extend(self.index.jobs_on(&turn.node).cloned());
        if let Some(node) = self.index.nodes.named(&turn.node) {
            self.errands.announce(events::of_turn(turn, node, &self.index));
        }
    }
}
