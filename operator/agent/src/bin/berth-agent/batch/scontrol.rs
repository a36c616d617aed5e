//! The part of `scontrol` that job scripts use to list their nodes.

use std::env;
use std::io::{self, Write};

use anyhow::{Context, Result, bail};
use berth_crds::{HostList, hostlist};
use itertools::Itertools;

pub const NAME: &str = "scontrol";

pub fn run(words: &[String]) -> Result<u8> {
    let abbreviates =
        |word: &str, whole: &str| word.len() >= 5 && whole.starts_with(&word.to_lowercase());
    let (topic, lists) = match words {
        [show, topic, lists @ ..] if show == "show" => (topic.as_str(), lists),
        _ => ("", &[][..]),
    };
    let names = || -> Result<Vec<String>> {
        let list = match lists {
            [] => env::var("SLURM_JOB_NODELIST").context("give a host list")?,
            lists => lists.join(","),
        };
        Ok(list.parse::<HostList>()?.names().collect())
    };
    let text = match topic {
        _ if abbreviates(topic, "hostnames") => names()?.iter().join("\n"),
        _ if abbreviates(topic, "hostlistsorted") => {
            hostlist::compress(names()?.iter().map(String::as_str))
        }
        _ => bail!(
            "Berth has only `show hostnames` and `show hostlist`. To be requeued, see spec.requeueOn"
        ),
    };
    // `head` may have read all that it wants.
    let _ = writeln!(io::stdout(), "{text}");
    Ok(0)
}
