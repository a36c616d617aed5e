//! What Queues, Accounts and Licenses mean for a job. The operator and the simulator share this.

mod accounts;
mod caps;
mod ledger;
mod parties;
mod refusal;
mod route;
mod tariff;

pub use self::{
    accounts::Family,
    caps::{Cap, Stake, cost, once},
    ledger::{charge, period_of, spent},
    parties::Parties,
    refusal::{Refusal, Request},
    route::{Route, Routing},
};

/// How long it takes by default for usage to count half.
pub const HALF_LIFE: &str = "7d";
