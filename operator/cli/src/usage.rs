//! `berth usage`.

use std::collections::BTreeMap;

use anyhow::Result;
use berth_crds::{Account, account::Period};
use clap::{Args, ValueEnum};
use jiff::Timestamp;
use kube::{ResourceExt, api::ListParams};
use serde::Serialize;

use crate::{
    cluster::{self, Scope, permitted},
    job::Job,
    print::{self, Output, cell},
};

#[derive(Args)]
#[command(
    after_help = "An attempt is charged when it ends. With -n, or for a user who may not read Accounts, it adds up the jobs that are still in the namespace.

Examples:
  berth usage
  berth usage --by user --account climate -o csv > climate.csv"
)]
pub struct Options {
    /// A line for each account, or for each user in each account
    #[arg(long, default_value = "account")]
    by: By,

    /// Only this account
    #[arg(long, value_name = "NAME")]
    account: Option<String>,

    /// Report the Accounts, even with -n
    #[arg(long, short = 'A')]
    all_namespaces: bool,

    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum By {
    Account,
    User,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct AccountUse {
    pub account: String,
    /// Its own jobs', ever.
    pub core_hours: f64,
    /// In its budget's period, with the accounts within it.
    pub spent: Option<f64>,
    pub budget: Option<u64>,
    renews_at: Option<Timestamp>,
    pub running_jobs: u64,
    parent: Option<String>,
    shares: Option<u32>,
    #[serde(skip)]
    core_seconds_by_user: BTreeMap<String, u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct UserUse<'a> {
    account: &'a str,
    user: &'a str,
    core_hours: f64,
}

impl Options {
    pub async fn run(self, connection: &cluster::Options) -> Result<()> {
        let cluster = &connection.connect().await?;
        let is_confined = connection.namespace.is_some() && !self.all_namespaces;
        let mut accounts = match permitted(cluster.list::<Account>().await)?
            .filter(|_| !is_confined)
        {
            Some(accounts) => accounts.iter().map(AccountUse::of).collect(),
            None => {
                print::note(format!(
                    "this adds up only the jobs that are still in namespace {}",
                    cluster.namespace
                ));
                AccountUse::from_jobs(
                    cluster.jobs(Scope::Own).list(&ListParams::default().match_any()).await?.iter(),
                )
            }
        };
        accounts.retain(|it| self.account.as_ref().is_none_or(|name| *name == it.account));
        if accounts.is_empty() {
            print::note("no such charges are on record");
        }
        let (format, hours) = (self.output.format, |hours: f64| format!("{hours:.2}"));
        if self.by == By::User {
            let users = Vec::from_iter(accounts.iter().flat_map(AccountUse::users));
            return format.print(&users, ["ACCOUNT USER CORE-HOURS", ""], |it| {
                vec![it.account.into(), it.user.into(), hours(it.core_hours)]
            });
        }
        format.print(
            &accounts,
            ["ACCOUNT CORE-HOURS RUNNING SPENT BUDGET RENEWS", "PARENT SHARES"],
            |it| {
                vec![
                    it.account.clone(),
                    hours(it.core_hours),
                    it.running_jobs.to_string(),
                    cell(it.spent.map(hours)),
                    cell(it.budget),
                    cell(it.renews_at.map(|at| at.strftime("%F"))),
                    cell(it.parent.as_ref()),
                    cell(it.shares),
                ]
            },
        )
    }
}

impl AccountUse {
    pub fn of(account: &Account) -> Self {
        let (spec, status) = (&account.spec, account.status.clone().unwrap_or_default());
        let ever =
            status.ledger.as_ref().and_then(|it| it.core_seconds.get(&Period::Total).copied());
        let users = status.ledger.into_iter().flat_map(|it| it.users);
        Self {
            account: account.name_any(),
            core_hours: hours(ever.unwrap_or(0)),
            spent: spec.budget.map(|_| status.core_hours),
            budget: spec.budget.map(|it| it.core_hours),
            renews_at: status.renews_at.map(|it| it.0),
            running_jobs: status.running_jobs,
            parent: spec.parent.clone(),
            shares: spec.shares.or(Some(1)),
            core_seconds_by_user: users.map(|(user, it)| (user, it.core_seconds)).collect(),
        }
    }

    pub fn from_jobs<'a>(jobs: impl Iterator<Item = &'a Job>) -> Vec<Self> {
        let mut accounts = BTreeMap::<&str, Self>::new();
        for job in jobs {
            let Some(charge) = &job.status.charge else { continue };
            let account = accounts.entry(&charge.account).or_default();
            let user = job.status.user.clone().or(job.spec.user.clone());
            let user = user.unwrap_or_else(|| format!("namespace/{}", cell(job.namespace())));
            *account.core_seconds_by_user.entry(user).or_default() += charge.core_seconds;
            account.running_jobs += job
                .status
                .array
                .as_ref()
                .map_or(job.status.phase.is_active().into(), |it| u64::from(it.running));
        }
        let total = |(name, it): (&str, Self)| Self {
            account: name.into(),
            core_hours: hours(it.core_seconds_by_user.values().sum()),
            ..it
        };
        accounts.into_iter().map(total).collect()
    }

    fn users(&self) -> impl Iterator<Item = UserUse<'_>> {
        let users = self.core_seconds_by_user.iter();
        users.map(|(user, &seconds)| UserUse {
            account: &self.account,
            user,
            core_hours: hours(seconds),
        })
    }
}

fn hours(core_seconds: u64) -> f64 {
    core_seconds as f64 / 3600.0
}
