//! The pods of a gang, as the operator lists them.

use std::collections::HashSet;
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::str::FromStr;
use std::time::Duration;
use std::{fs, io};

use anyhow::{Context, Error, Result, ensure};
use serde::{Deserialize, Serialize};

/// This delay is part of every job's start, and reading a small file in memory costs little.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// At least one pod. The first is the leader.
#[derive(Clone, Debug, Deserialize, Serialize)]
#[serde(try_from = "Vec<Member>")]
pub struct Gang(Vec<Member>);

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Member {
    pub address: IpAddr,
    pub slots: NonZeroU32,
    /// What a batch script calls it.
    pub host: String,
    /// Those that the job may use there.
    pub cores: u32,
}

impl Gang {
    /// Waits until the file at `path` lists the gang.
    pub async fn published(path: &Path) -> Result<Self> {
        loop {
            match fs::read_to_string(path) {
                Ok(text) if !text.trim().is_empty() => return text.parse(),
                // The kubelet may remove the old version between our following and opening it.
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error.into()),
                _ => tokio::time::sleep(POLL_INTERVAL).await,
            }
        }
    }

    pub fn members(&self) -> &[Member] {
        &self.0
    }

    pub fn leader(&self) -> &Member {
        &self.0[0]
    }

    /// With a slot for every so many cores.
    pub fn filled(mut self, task_cores: NonZeroU32) -> Self {
        for member in &mut self.0 {
            member.slots = NonZeroU32::new(member.cores / task_cores).unwrap_or(member.slots);
        }
        self
    }

    pub fn workers(&self) -> &[Member] {
        &self.0[1..]
    }
}

impl FromStr for Gang {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut members = Vec::new();
        let mut addresses = HashSet::new();
        for line in text.lines().map(str::trim).filter(|line| !line.is_empty()) {
            let member =
                Member::parse(line).with_context(|| format!("{line:?} is not ADDRESS SLOTS"))?;
            let address = member.address;
            ensure!(addresses.insert(address), "{address} is listed twice");
            members.push(member);
        }
        members.try_into()
    }
}

impl TryFrom<Vec<Member>> for Gang {
    type Error = Error;

    fn try_from(members: Vec<Member>) -> Result<Self> {
        ensure!(!members.is_empty(), "no pod is listed");
        Ok(Self(members))
    }
}

impl Member {
    fn parse(line: &str) -> Option<Self> {
        let (address, slots, host, cores) = match line.split_whitespace().collect::<Vec<_>>()[..] {
            [address, slots] => (address, slots, address, slots),
            [address, slots, host, cores] => (address, slots, host, cores),
            _ => return None,
        };
        Some(Self {
            address: address.parse().ok()?,
            slots: slots.parse().ok()?,
            host: host.into(),
            cores: cores.parse().ok()?,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_is_the_leader() {
        let gang: Gang = "10.0.0.9 2\n\nfd00::1  3".parse().unwrap();
        let show = |member: &Member| format!("{} x{}", member.address, member.slots);
        assert_eq!(show(gang.leader()), "10.0.0.9 x2");
        assert_eq!(Vec::from_iter(gang.workers().iter().map(show)), ["fd00::1 x3"]);
    }

    #[test]
    fn a_bad_list_is_refused_with_the_line_at_fault() {
        for (text, complaint) in [
            ("10.0.0.1", r#""10.0.0.1" is not ADDRESS SLOTS"#),
            ("10.0.0.1 0", r#""10.0.0.1 0" is not ADDRESS SLOTS"#),
            ("10.0.0.1 1 1", r#""10.0.0.1 1 1" is not ADDRESS SLOTS"#),
            ("node7 1", r#""node7 1" is not ADDRESS SLOTS"#),
            ("10.0.0.1 1\n10.0.0.1 2", "10.0.0.1 is listed twice"),
            ("\n", "no pod is listed"),
        ] {
            assert_eq!(text.parse::<Gang>().unwrap_err().to_string(), complaint);
        }
    }

    #[test]
    fn a_message_cannot_bring_a_gang_with_no_leader() {
        assert!(postcard::from_bytes::<Gang>(&[0]).is_err());
    }

    #[test]
    fn fuzz_lists() {
        let samples = &["10.0.0.9 2\nfd00::1 3\n", "10.0.0.1 2 n1 8\n10.0.0.2 1 n2 4"];
        berth_fuzz::Fuzz { cases: 3000, samples, tokens: ". : :: n" }.text(|text| {
            let Ok(gang) = text.parse::<Gang>() else { return false };
            let addresses: HashSet<_> = gang.members().iter().map(|it| it.address).collect();
            assert_eq!(addresses.len(), text.lines().filter(|it| !it.trim().is_empty()).count());
            true
        });
    }
}
