//! Writes what is due into the Accounts.

use std::time::Duration;

use berth_crds::AccountStatus;
use k8s_openapi::jiff::Timestamp;
use tokio::time::sleep;
use tracing::warn;

use super::{
    Alarm, Engine, Report,
    reports::{RETRY, Subject},
};
use crate::{books::AttemptKey, index::Update, model::account::Account};

/// The least time between two rounds of charges. Pods cannot go until theirs is made.
const INTERVAL: Duration = Duration::from_millis(200);

impl Engine {
    pub(super) fn write_ledgers(&mut self) {
        let (now, next) = (Timestamp::now(), self.reports.next_ledgers);
        if !self.books.has_debts() {
            return;
        } else if now < next {
            return self.alarms.set(Alarm::Ledgers, Some(next));
        }
        self.reports.next_ledgers = now + INTERVAL;
        for (name, debts) in self.books.debts(&self.index) {
            match self.index.accounts.named(&name).cloned() {
                Some(account) => self.report_on_account(
                    &account,
                    account.status.clone().unwrap_or_default(),
                    &debts,
                ),
                None => self.create_default_account(name),
            }
        }
    }

    /// Whatever else is written, the ledger is brought up to date.
    pub(super) fn report_on_account(
        &mut self,
        account: &Account,
        status: AccountStatus,
        debts: &[AttemptKey],
    ) {
        let ledger = self.books.ledger(account, debts, &self.index, self.settings.half_life);
        let status = AccountStatus { ledger, ..status };
        self.report_if_new(
            Subject::Account,
            &account.version,
            &account.status,
            status,
            Update::Account,
        );
    }

    fn create_default_account(&mut self, name: String) {
        let subject = Subject::Account(name);
        if self.reports.under_way.insert(subject.clone()) {
            self.spawn(|executor| async move {
                if let Err(error) = executor.create_default_account().await {
                    warn!(%error, "cannot create the default Account, so pods keep their finalizers");
                    sleep(RETRY).await;
                }
                Report::Status(subject, None)
            });
        }
    }
}
