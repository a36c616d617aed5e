//! The tree of Accounts, and which of them pays for a job.

use std::{collections::HashMap, iter::successors};

use berth_crds::account::DEFAULT;
use itertools::Itertools;

use crate::{index::Store, model::account::Account};

#[derive(Debug, Default)]
pub struct Family {
    /// Only the parents that exist and close no cycle.
    parents: HashMap<String, String>,
    problems: HashMap<String, String>,
    by_namespace: HashMap<String, Vec<String>>,
}

impl Family {
    pub(crate) fn new(accounts: &Store<Account>) -> Self {
        let mut family = Self::default();
        let parent = |name: &&str| accounts.named(name)?.spec.parent.as_deref();
        let count = accounts.values().count();
        for account in accounts.values() {
            let name = account.name();
            for namespace in account.spec.namespaces.iter().unique() {
                family.by_namespace.entry(namespace.clone()).or_default().push(name.into());
            }
            let Some(first) = parent(&name) else { continue };
            let problem = if accounts.named(first).is_none() {
                format!("There is no Account named {first}, so it has no parent.")
            } else if successors(Some(first), parent).take(count).contains(&name) {
                format!("Its parent {first} leads back to it, so it has none.")
            } else {
                family.parents.insert(name.into(), first.into());
                continue;
            };
            family.problems.insert(name.into(), problem);
        }
        family
    }

    /// An account and then those that it is within.
    pub fn lineage<'a>(&'a self, account: &'a str) -> impl Iterator<Item = &'a str> {
        successors(Some(account), |name| self.parents.get(*name).map(String::as_str))
    }

    pub fn problem(&self, account: &str) -> Option<&String> {
        self.problems.get(account)
    }

    /// The account that pays for a job, or a sentence on why none does.
    pub fn payer(&self, namespace: &str, wanted: Option<&str>) -> Result<&str, String> {
        let own = self.by_namespace.get(namespace).map_or(&[][..], Vec::as_slice);
        match (own, wanted) {
            ([], None | Some(DEFAULT)) => Ok(DEFAULT),
            ([], Some(wanted)) => Err(format!(
                "No Account named {wanted} lists namespace {namespace}, nor does any other: remove spec.account."
            )),
            ([only], None) => Ok(only),
            (_, None) => Err(format!(
                "Namespace {namespace} is in several Accounts: set spec.account to one of {}.",
                own.join(", ")
            )),
            (_, Some(wanted)) => own.iter().map(String::as_str).find(|&it| it == wanted).ok_or_else(|| {
                format!(
                    "No Account named {wanted} lists namespace {namespace}: set spec.account to {}.",
                    own.join(" or ")
                )
            }),
        }
    }
}
