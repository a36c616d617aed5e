//! What the checker found.

use std::{collections::BTreeMap, fmt};

use jiff::SignedDuration;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Rule {
    PartialGang,
    OverfilledNode,
    OverLicense,
    OverQuota,
    OverBudget,
    BrokenPromise,
    Unexplained,
    Overdue,
    LostJob,
    WrongOutcome,
    RunTwice,
    LeakedPod,
    LeakedSecret,
    WrongCharge,
}

#[derive(Debug)]
pub struct Breach {
    pub rule: Rule,
    /// The name of a job, or else of an Account.
    pub subject: String,
    pub detail: String,
}

#[derive(Debug, Default)]
pub struct Verdict {
    pub breaches: Vec<Breach>,
    /// How many of them are only how the history ends, and might yet pass.
    pub unsettled: usize,
    /// How often each thing happened, which shows what was put to the test.
    pub counts: BTreeMap<String, u64>,
    /// Of the states that may come about and must not last.
    pub longest: BTreeMap<Rule, SignedDuration>,
}

impl Verdict {
    pub(crate) fn breach(&mut self, rule: Rule, subject: &str, detail: impl Into<String>) {
        self.breaches.push(Breach { rule, subject: subject.into(), detail: detail.into() });
    }

    pub(crate) fn count(&mut self, what: &str, times: u64) {
        *self.counts.entry(what.into()).or_default() += times;
    }
}

impl fmt::Display for Breach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {} {}", self.rule, self.subject, self.detail)
    }
}
