//! Accounts.

use std::collections::HashSet;

use berth_crds::{
    AccountSpec, AccountStatus,
    account::{Ledger, Period},
};
use kube::core::DeserializeGuard;

use super::{Version, View, readable};

#[derive(Debug)]
pub struct Account {
    pub version: Version,
    pub spec: AccountSpec,
    pub status: Option<AccountStatus>,
    /// The ledger's, for looking up.
    pub settling: HashSet<String>,
}

impl View for Account {
    type Object = DeserializeGuard<berth_crds::Account>;

    fn of(account: Self::Object) -> Option<Self> {
        let berth_crds::Account { metadata, spec, status } = readable(account)?;
        let ledger = status.iter().filter_map(|status| status.ledger.as_ref());
        let settling = ledger.flat_map(|ledger| &ledger.settling).cloned().collect();
        Some(Self { version: Version::of(metadata)?, spec, status, settling })
    }
}

impl Account {
    pub fn name(&self) -> &str {
        &self.version.name
    }

    pub fn period(&self) -> Period {
        self.spec.budget.map_or(Period::Total, |budget| budget.period)
    }

    pub fn ledger(&self) -> Option<&Ledger> {
        self.status.as_ref()?.ledger.as_ref()
    }
}
