//! The statuses of Reservations and NodeClasses, and the news of slow nodes.

use std::{collections::HashSet, sync::Arc, time::Duration};

use berth_crds::ReservationStatus;
use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;
use tracing::warn;

use super::{Alarm, Engine, Report};
use crate::{
    executor::{Error, events},
    index::{Change, Update},
    model::{View, node::NodeClass, reservation::Reservation},
    schedule::Turn,
};

const RETRY: Duration = Duration::from_secs(2);

/// The least time between two statuses of a class. Its use changes with every pod.
const CLASS_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Reports {
    /// The objects whose status is being written. Each has one write under way at most.
    under_way: HashSet<Subject>,
    pub are_classes_stale: bool,
    next_classes: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Subject {
    Reservation(String),
    Class(String),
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

    pub(super) fn report_on_classes(&mut self) {
        let (now, reports) = (Timestamp::now(), &mut self.reports);
        if !reports.are_classes_stale || self.index.classes.values().next().is_none() {
            return;
        } else if now < reports.next_classes {
            return self.alarms.set(Alarm::Classes, Some(reports.next_classes));
        }
        (reports.are_classes_stale, reports.next_classes) = (false, now + CLASS_INTERVAL);
        for (it, status) in self.scheduler.class_statuses(&self.index) {
            let subject = Subject::Class(it.name.clone());
            self.report_on::<NodeClass>(subject, &it.resource_version, status, Update::Class);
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
            let (Subject::Reservation(name) | Subject::Class(name)) = &subject;
            let written = executor.report_on::<V::Object>(name, &version, &status).await;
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
        // The watch may already have reported its deletion.
        let exists = match subject {
            Subject::Reservation(name) => {
                self.needs_plan = true;
                self.index.reservations.named(name).is_some()
            }
            Subject::Class(name) => {
                self.reports.are_classes_stale = true;
                self.index.classes.named(name).is_some()
            }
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
