//! `berth doctor`.

mod install;
mod policy;

use std::fmt;

use anyhow::{Result, ensure};
use berth_controller::count;
use clap::Args;
use serde::Serialize;

use crate::{cluster::Cluster, print::Output};

#[derive(Args)]
#[command(
    after_help = "It exits with 1 if it finds a problem. A check that you have no right to make is skipped.

Examples:
  berth doctor
  berth doctor -n climate -o json"
)]
pub struct Options {
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Verdict {
    Ok,
    Skipped,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Finding {
    result: Verdict,
    check: String,
    detail: String,
}

#[derive(Default)]
struct Findings(Vec<Finding>);

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let mut findings = Findings::default();
        if install::check_api(cluster, &mut findings).await? {
            install::check_operator(cluster, &mut findings).await?;
            install::check_own_rights(cluster, &mut findings).await?;
            policy::check(cluster, &mut findings).await?;
        }
        let row = |it: &Finding| vec![it.result.to_string(), it.check.clone(), it.detail.clone()];
        self.output.format.print(&findings.0, ["RESULT CHECK DETAIL", ""], row)?;
        let problems = findings.0.iter().filter(|it| it.result == Verdict::Problem).count();
        ensure!(problems == 0, "found {}", count(problems, "problem"));
        Ok(())
    }
}

impl Findings {
    fn add(&mut self, result: Verdict, check: impl Into<String>, detail: impl Into<String>) {
        self.0.push(Finding { result, check: check.into(), detail: detail.into() });
    }

    /// Adds each fault or, if there is none, what is well.
    fn judge(
        &mut self,
        check: &str,
        faults: impl IntoIterator<Item = (Verdict, String)>,
        well: impl Into<String>,
    ) {
        let before = self.0.len();
        faults.into_iter().for_each(|(result, detail)| self.add(result, check, detail));
        if self.0.len() == before {
            self.add(Verdict::Ok, check, well);
        }
    }
}

impl Verdict {
    fn when(self, holds: bool, detail: impl Into<String>) -> Option<(Self, String)> {
        holds.then(|| (self, detail.into()))
    }
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}
