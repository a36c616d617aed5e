//! The jobs of a log that a cluster can run.

mod sizes;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use berth_controller::policy::{Parties, Stake};
use berth_crds::hpc_job::Placement;
use berth_scheduler::{Party, PartyId, Time};
use itertools::Itertools;
use serde::Serialize;

pub use self::sizes::Size;
use self::sizes::Sizer;
use crate::{Cluster, Log, Record, cluster::Model};

/// Arrays multiply a log.
const MAX_JOBS: usize = 20_000_000;

pub struct Workload<'a> {
    pub(crate) cluster: Cluster,
    /// In order of submission. Each index of an array is one.
    pub(crate) jobs: Vec<Job<'a>>,
    pub(crate) skipped: BTreeMap<Skip, usize>,
    /// What the jobs ask for by each route, each once.
    pub(crate) sizes: Vec<Size>,
    /// The cluster's, and then one for each placement.
    pub(crate) models: Vec<Model>,
    /// For each model, the account that pays.
    pub(crate) accounts: Vec<String>,
    pub(crate) parties: Vec<Party>,
    users: HashMap<Option<u32>, String>,
    /// The seconds from 1970 to the log's time 0.
    pub(crate) epoch: u32,
    /// A sentence for each name in a placement that leads nowhere, and each model that matches nothing.
    pub misses: Vec<String>,
}

#[derive(Clone)]
pub struct Job<'a> {
    pub(crate) text: &'a str,
    pub submit: Time,
    /// On nodes that are not slow. No longer than the walltimes that it can have.
    pub run: u32,
    pub walltime: u32,
    pub cores: u32,
    pub kilobytes_per_core: u32,
    pub user: Option<u32>,
    pub(crate) executable: Option<u32>,
    pub(crate) model: usize,
    pub(crate) party: PartyId,
    /// Indices into [`Workload::sizes`], one for each route that takes it.
    pub(crate) sizes: Arc<[usize]>,
    /// How many jobs its record stands for. They follow one another.
    pub(crate) indices: usize,
    /// The job that must end first, and the seconds that pass after that.
    pub(crate) after: Option<(usize, u32)>,
}

/// Why a record is not replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Skip {
    NoSubmitTime,
    NoRunTime,
    NoWalltime,
    NoCores,
    NoAccount,
    OverCap,
    Refused,
    TooLarge,
    TooMany,
}

impl Skip {
    pub fn describe(self) -> &'static str {
        match self {
            Self::NoSubmitTime => "with no submit time",
            Self::NoRunTime => "with no run time",
            Self::NoWalltime => "with no walltime",
            Self::NoCores => "with no cores",
            Self::NoAccount => "in a namespace with several Accounts",
            Self::Refused => "outside the limits of every queue",
            Self::OverCap => "over a quota, cap, budget or licence count",
            Self::TooMany => "past the limit of 20 million jobs",
            Self::TooLarge => "too large for the cluster or the placement",
        }
    }
}

impl<'a> Workload<'a> {
    /// A record that no model matches gets the one of `placements` whose index `pick` gives.
    pub fn new(
        log: &Log<'a>,
        mut cluster: Cluster,
        placements: &[Placement],
        pick: impl Fn(&Record) -> usize,
    ) -> Self {
        let mut models = std::mem::take(&mut cluster.models);
        let own = models.len();
        models.extend(placements.iter().map(|it| Model::plain(&cluster.queue, it)));
        let payer =
            |it: &Model| cluster.layout.family().payer(&it.namespace, it.spec.account.as_deref());
        let accounts =
            models.iter().map(|it| payer(it).unwrap_or_default().to_owned()).collect_vec();
        let users = log.records.iter().map(|record| record.user).unique();
        let users: HashMap<_, _> =
            users.map(|it| (it, it.map_or("unknown".into(), |it| it.to_string()))).collect();

        let (mut sizer, mut parties) =
            (Sizer::new(&cluster, &models, &accounts), Parties::default());
        let (mut jobs, mut skipped, mut numbers) = (Vec::new(), BTreeMap::new(), HashMap::new());
        let has_dependencies = log.records.iter().any(|record| record.after.is_some());
        for record in log.records.iter().sorted_by_key(|record| record.submit) {
            let model = models[..own].iter().position(|it| it.matches(record));
            let model = model.unwrap_or_else(|| own + pick(record));
            let indices = models[model].spec.gangs() as usize;
            let job = (|| {
                let submit = record.submit.ok_or(Skip::NoSubmitTime)?;
                let run = record.run.ok_or(Skip::NoRunTime)?;
                let walltime = record.walltime.ok_or(Skip::NoWalltime)?;
                let cores = record.cores.ok_or(Skip::NoCores)?;
                let kilobytes_per_core =
                    record.kilobytes_per_core.filter(|_| cluster.has_memory).unwrap_or(0);
                if accounts[model].is_empty() {
                    return Err(Skip::NoAccount);
                } else if jobs.len() + indices > MAX_JOBS {
                    return Err(Skip::TooMany);
                }
                Ok(Job {
                    text: record.text,
                    submit: Time(submit.into()),
                    run: run.min(walltime.saturating_mul(models[model].requeues() + 1)),
                    walltime,
                    cores,
                    kilobytes_per_core,
                    user: record.user,
                    executable: record.executable,
                    model,
                    sizes: sizer.sizes(
                        (model, cores, kilobytes_per_core),
                        walltime,
                        record.user.is_some(),
                    )?,
                    party: cluster.layout.party(
                        &mut parties,
                        &accounts[model],
                        &users[&record.user],
                    ),
                    indices,
                    after: record
                        .after
                        .and_then(|(number, delay)| Some((*numbers.get(&number)?, delay))),
                })
            })();
            match job {
                Ok(job) => {
                    numbers.extend(
                        record.number.filter(|_| has_dependencies).map(|it| (it, jobs.len())),
                    );
                    jobs.extend(std::iter::repeat_n(job, indices));
                }
                Err(cause) => *skipped.entry(cause).or_default() += 1,
            }
        }
        let ((sizes, mut misses), parties) = (sizer.finish(), parties.into_list());
        let idle =
            models[..own].iter().filter(|model| !log.records.iter().any(|it| model.matches(it)));
        misses.extend(idle.map(|it| format!("HpcJob {} matches no record of the log.", it.name)));
        let epoch = log.start_time.unwrap_or(0);
        Self { cluster, jobs, skipped, sizes, models, accounts, parties, users, epoch, misses }
    }

    pub(crate) fn stake(&self, job: &Job, size: usize) -> Stake<'_> {
        Stake {
            user: &self.users[&job.user],
            account: &self.accounts[job.model],
            queues: self.sizes[size].route.names().collect(),
            licenses: &self.models[job.model].spec.licenses,
        }
    }

    pub fn len(&self) -> usize {
        self.jobs.len()
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The skipped records by cause, in a sentence.
    pub fn describe_skipped(&self) -> String {
        let causes =
            self.skipped.iter().map(|(cause, count)| format!("{count} {}", cause.describe()));
        match causes.collect::<Vec<_>>().join(", ") {
            causes if causes.is_empty() => "No record was skipped.".into(),
            causes => format!("Records skipped: {causes}."),
        }
    }
}
