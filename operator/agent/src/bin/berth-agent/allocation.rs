//! What the programs that a job's command calls need to know of their job.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::num::NonZeroU32;
use std::path::Path;
use std::{env, fs, io};

use serde::{Deserialize, Serialize};

use crate::environment::Environment;
use crate::gang::Gang;
use crate::options::home;

const FILE: &str = "allocation";
const WHEREABOUTS: [&str; 4] =
    ["SLURMD_NODENAME", "SLURM_CPUS_ON_NODE", "BERTH_NODE", "BERTH_INDEX"];

#[derive(Deserialize, Serialize)]
pub struct Allocation {
    pub gang: Gang,
    pub own_address: IpAddr,
    pub task_cores: NonZeroU32,
    /// The variables that this pod's programs start with. Some are secrets, so these are hashes.
    inherited: BTreeMap<OsString, u64>,
    /// Those that say where this pod is. Some launchers replace them with the first pod's.
    pub whereabouts: Vec<(OsString, OsString)>,
}

impl Allocation {
    pub fn new(
        gang: Gang,
        own_address: IpAddr,
        task_cores: NonZeroU32,
        added: &Environment,
    ) -> Self {
        let mut variables: BTreeMap<_, _> = env::vars_os().collect();
        variables.extend(added.iter().map(|(name, value)| (name.into(), value.clone())));
        let inherited = variables.iter().map(|(name, value)| (name.clone(), hash(value))).collect();
        variables.retain(|name, _| WHEREABOUTS.iter().any(|it| name == it));
        Self {
            gang,
            own_address,
            task_cores,
            inherited,
            whereabouts: variables.into_iter().collect(),
        }
    }

    pub fn save(&self, home: &Path) -> io::Result<()> {
        fs::write(home.join(FILE), postcard::to_vec(self).map_err(io::Error::other)?)
    }

    /// `None` outside a gang.
    pub fn load() -> io::Result<Option<Self>> {
        match fs::read(home().join(FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            bytes => postcard::from_bytes(&bytes?).map(Some).map_err(io::Error::other),
        }
    }

    /// The variables that the script has set. Another pod needs these, and has its own of the rest.
    pub fn exported(&self) -> Vec<(OsString, OsString)> {
        env::vars_os()
            .filter(|(name, value)| self.inherited.get(name) != Some(&hash(value)))
            .collect()
    }

    pub fn unset(&self) -> Vec<OsString> {
        self.inherited.keys().filter(|name| env::var_os(name).is_none()).cloned().collect()
    }
}

fn hash(value: &OsString) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
