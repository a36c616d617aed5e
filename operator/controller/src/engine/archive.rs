//! Keeps the runs of deleted jobs and the evidence against slow nodes for a successor, which can
//! learn the rest from the jobs.

use std::{cmp::Reverse, time::Duration};

use k8s_openapi::jiff::Timestamp;
use tracing::warn;

use super::{Alarm, Engine, Report};
use crate::model::run::Run;

/// This many of the latest runs are kept, and as many of the longest, which tiny jobs then cannot
/// push out. All fit in a ConfigMap.
const KEPT: usize = 2500;

/// By then a run has all but faded from every guess.
const FORGOTTEN: Duration = Duration::from_hours(30 * 24);

const SAVE_INTERVAL: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Archive {
    /// `None` if what is stored could not be read, and so must not be overwritten.
    runs: Option<Vec<Run>>,
    has_news: bool,
    is_saving: bool,
    next_save: Timestamp,
}

impl Archive {
    pub fn add(&mut self, run: Run) {
        self.runs.iter_mut().for_each(|runs| runs.push(run.clone()));
        self.has_news = self.runs.is_some();
    }

    /// A suspicion must survive a crash.
    pub fn hurry(&mut self) {
        self.has_news = self.runs.is_some();
        self.next_save = Timestamp::MIN;
    }
}

impl Engine {
    pub(super) async fn load_archive(&mut self) {
        match self.executor.load_history(&self.settings.namespace).await {
            Ok((runs, dossier)) => {
                self.archive.runs = Some(runs);
                self.scheduler.experience.slow.inherit(dossier);
            }
            Err(error) => warn!(%error, "cannot load past run times"),
        }
        self.scheduler.experience.news.extend(self.archive.runs.iter().flatten().cloned());
    }

    pub(super) fn save_archive(&mut self, is_last_chance: bool) {
        let (now, Archive { runs, has_news, is_saving, next_save }) =
            (Timestamp::now(), &mut self.archive);
        let Some(runs) = runs.as_mut().filter(|_| *has_news && (is_last_chance || !*is_saving))
        else {
            return;
        };
        if now < *next_save && !is_last_chance {
            return self.alarms.set(Alarm::Archive, Some(*next_save));
        }
        (*has_news, *is_saving, *next_save) = (false, true, now + SAVE_INTERVAL);
        runs.sort_unstable_by_key(|run| Reverse(run.end));
        if let Some(older) = runs.get_mut(KEPT..) {
            older
                .sort_by_key(|run| (run.end < (now - FORGOTTEN).as_second(), Reverse(run.seconds)));
        }
        runs.truncate(2 * KEPT);

        let (runs, namespace) = (runs.clone(), self.settings.namespace.clone());
        let dossier = self.scheduler.experience.slow.dossier();
        self.spawn(|executor| async move {
            let saved = executor.save_history(&namespace, &runs, &dossier).await;
            Report::Archive(
                saved.inspect_err(|error| warn!(%error, "cannot save past run times")).is_ok(),
            )
        });
    }

    pub(super) fn on_archive_saved(&mut self, is_saved: bool) {
        self.archive.has_news |= !is_saved;
        self.archive.is_saving = false;
    }
}
