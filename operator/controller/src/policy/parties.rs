//! Accounts and users, as the planner's parties.

use berth_scheduler::{Party, PartyId, Time};
use indexmap::IndexMap;

use super::ledger::recent;
use crate::index::Index;

/// By account and, for a user's part of one, by user.
#[derive(Default)]
pub struct Parties<'a>(IndexMap<(&'a str, Option<&'a str>), Party>);

impl<'a> Parties<'a> {
    /// Adds a user, and the accounts above, unless they are there.
    pub(crate) fn enter(&mut self, index: &'a Index, account: &'a str, user: &'a str) -> PartyId {
        if let Some(known) = self.0.get_index_of(&(account, Some(user))) {
            return PartyId(known);
        }
        let lineage: Vec<_> = index.family.lineage(account).collect();
        let parent = lineage.into_iter().rev().fold(None, |parent, name| {
            let shares = index.accounts.named(name).and_then(|it| it.spec.shares).unwrap_or(1);
            Some(self.add((name, None), Party { parent, shares: Some(shares), usage: 0.0 }))
        });
        self.add((account, Some(user)), Party { parent, shares: None, usage: 0.0 })
    }

    /// Adds usage to those of a user and the accounts above that have been entered.
    pub(crate) fn charge(&mut self, index: &'a Index, account: &'a str, user: &'a str, usage: f64) {
        let accounts = index.family.lineage(account).map(|name| (name, None));
        for key in accounts.chain([(account, Some(user))]) {
            self.0.entry(key).and_modify(|party| party.usage += usage);
        }
    }

    pub(crate) fn charge_from_ledgers(&mut self, index: &'a Index, now: Time, half_life: u32) {
        for account in index.accounts.values() {
            for (user, ledger) in account.ledger().iter().flat_map(|ledger| &ledger.users) {
                self.charge(index, account.name(), user, recent(ledger, now, half_life));
            }
        }
    }

    /// With one user there is nothing to share.
    pub(crate) fn are_rivals(&self) -> bool {
        self.0.keys().filter(|(_, user)| user.is_some()).nth(1).is_some()
    }

    pub fn into_list(self) -> Vec<Party> {
        self.0.into_values().collect()
    }

    fn add(&mut self, key: (&'a str, Option<&'a str>), party: Party) -> PartyId {
        let entry = self.0.entry(key);
        let id = PartyId(entry.index());
        entry.or_insert(party);
        id
    }
}
