//! `berth logs`, and the output of `--wait`.

mod lines;
mod stream;

use std::collections::HashSet;

use anyhow::{Result, bail, ensure};
use berth_crds::{Phase, Reason, labels};
use clap::Args;
use futures::{StreamExt, TryStreamExt, stream::FuturesUnordered};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod;
use kube::{
    ResourceExt,
    api::ListParams,
    runtime::{WatchStreamExt, watcher},
};
use tokio::sync::Semaphore;

pub use self::stream::is_running;
use self::stream::{Log, has_started};
use crate::{
    cluster::{Cluster, describe},
    job::{Job, number_of, ride_out},
    print,
};

/// The most pods that are followed at once. The others' output comes as those end.
const AT_ONCE: usize = 256;

#[derive(Args, Default)]
#[command(
    after_help = "Lines from several pods begin with their index and task. An MPI job's output is all in its first pod.

Examples:
  berth logs solve-48151623 --follow
  berth logs sweep-10842342 --index 7
  berth logs hello --task 2 --attempt 1"
)]
pub struct Options {
    job: String,

    /// Keep printing until the job ends
    #[arg(long, short)]
    follow: bool,

    #[command(flatten)]
    choice: Choice,

    /// This attempt, from 1 [default: the latest]
    #[arg(long, value_name = "N")]
    attempt: Option<u32>,

    /// Only the last lines of each pod
    #[arg(long, value_name = "LINES")]
    tail: Option<u32>,
}

/// Which of a job's pods are meant.
#[derive(Args, Default)]
pub struct Choice {
    /// This index of an array
    #[arg(long, value_name = "N")]
    pub index: Option<u32>,

    /// This task or, in an MPI job, this node, from 0
    #[arg(long, value_name = "N")]
    pub task: Option<u32>,
}

impl Choice {
    pub fn selector(&self, job: &Job) -> Result<String> {
        let mut terms = vec![job.pod_selector()];
        if let Some(index) = self.index {
            let has_it =
                job.spec.array.as_ref().is_some_and(|it| it.indices.indices.0.contains(index));
            ensure!(has_it, "{} has no index {index}", job.name_any());
            terms.push(format!("{}={index}", labels::ARRAY_INDEX));
        }
        if let Some(task) = self.task.or(job.spec.is_mpi().then_some(0)) {
            ensure!(
                task < job.spec.tasks,
                "the tasks of {} go from 0 to {}",
                job.name_any(),
                job.spec.tasks - 1
            );
            terms.push(format!("{}={task}", labels::INDEX));
        }
        Ok(terms.join(","))
    }

    /// Says what the choice leaves open.
    fn prefix(&self, job: &Job, pod: &Pod) -> String {
        let index = number_of(pod, labels::ARRAY_INDEX).filter(|_| self.index.is_none());
        let has_tasks = self.task.is_none() && job.spec.tasks > 1 && !job.spec.is_mpi();
        let task = number_of(pod, labels::INDEX).filter(|_| has_tasks);
        let parts = [index.map(|it| format!("index {it}")), task.map(|it| format!("task {it}"))];
        let text = parts.into_iter().flatten().join(" ");
        if text.is_empty() { text } else { format!("[{text}] ") }
    }
}

impl Options {
    pub async fn run(self, cluster: &Cluster) -> Result<()> {
        let job = Job::find(cluster, &self.job).await?;
        if self.follow && !job.status.phase.is_final() {
            return self.follow(cluster, &job, false).await.map(drop);
        }
        let all = cluster
            .here::<Pod>()
            .list(&ListParams::default().labels(&self.selector(&job)?))
            .await?;
        let pods = latest(all.items).filter(has_started).collect_vec();
        if pods.is_empty() {
            let files = job
                .spec
                .output_files()
                .map(|file| format!(" It keeps its output in {file}."))
                .join("");
            bail!(
                "no pod of {} has that output. The job is {}{files}",
                job.name_any(),
                job.state()
            );
        }
        // The next logs are opened while one is printed.
        let logs = futures::stream::iter(&pods).map(async |pod| {
            let log = self.log(cluster, &job, pod);
            (log.open(false).await, log)
        });
        let (mut logs, mut unread) = (logs.buffered(16), 0);
        while let Some((opened, mut log)) = logs.next().await {
            match opened {
                Ok(reader) => log.copy(reader).await?,
                Err(error) if pods.len() == 1 => return Err(error.into()),
                Err(error) => {
                    print::warn(describe(&error.into()));
                    unread += 1;
                }
            }
        }
        self.note_gaps(
            &job,
            pods.iter().map(|pod| number_of(pod, labels::ARRAY_INDEX)).dedup().count(),
        );
        ensure!(unread == 0, "the output of {unread} of {} pods cannot be read", pods.len());
        Ok(())
    }

    /// A large array keeps the pods of only some indices.
    fn note_gaps(&self, job: &Job, printed: usize) {
        let ended = job.status.array.as_ref().map_or(0, |it| (it.succeeded + it.failed) as usize);
        if printed < ended && self.choice.index.or(self.attempt).is_none() {
            print::warn(format!(
                "of {ended} indices that have ended, at least {} have no pod left, and so no log",
                ended - printed
            ));
        }
    }

    fn selector(&self, job: &Job) -> Result<String> {
        let attempt = self.attempt.map(|it| format!(",{}={it}", labels::ATTEMPT));
        Ok(self.choice.selector(job)? + &attempt.unwrap_or_default())
    }

    fn log(&self, cluster: &Cluster, job: &Job, pod: &Pod) -> Log {
        Log::new(cluster.here(), pod.name_any(), self.choice.prefix(job, pod), self.tail)
    }

    /// Returns the job as it ended.
    async fn follow(
        &self,
        cluster: &Cluster,
        job: &Job,
        from_the_first_attempt: bool,
    ) -> Result<Job> {
        let (api, selector) = (cluster.here::<Pod>(), self.selector(job)?);
        let list =
            async || anyhow::Ok(api.list(&ListParams::default().labels(&selector)).await?.items);
        let mut seen = HashSet::new();
        if !from_the_first_attempt {
            let pods = list().await?;
            seen.extend(pods.iter().map(Pod::name_any));
            latest(pods).for_each(|pod| _ = seen.remove(&pod.name_any()));
        }
        let turns = Semaphore::new(AT_ONCE);
        let turns = &turns;
        let read = move |pod: Pod| async move {
            let _turn = turns.acquire().await?;
            self.log(cluster, job, &pod).follow(pod).await
        };
        let mut indices = HashSet::new();
        let mut is_new = |pod: &Pod| {
            indices.insert(number_of(pod, labels::ARRAY_INDEX));
            has_started(pod) && seen.insert(pod.name_any())
        };

        let config = watcher::Config::default().labels(&selector);
        let mut pods = watcher(api.clone(), config).default_backoff().applied_objects().boxed();
        let (mut changes, mut logs, mut told) = (job.watch(cluster), FuturesUnordered::new(), None);
        let ended = loop {
            tokio::select! {
                Some(pod) = pods.next() => match pod {
                    Ok(pod) => logs.extend(is_new(&pod).then(|| read(pod))),
                    Err(error) => ride_out(error)?,
                },
                Some(outcome) = logs.next() => outcome?,
                Some(job) = changes.next() => {
                    let job = job?;
                    if job.status.phase.is_final() {
                        break job;
                    }
                    tell(&job, &mut told);
                }
            }
        };
        // The watch may be behind the job's. Whatever fails now, the job's outcome stands.
        let last = list().await.inspect_err(|error| {
            print::warn(format!("output may be missing: {}", describe(error)))
        });
        logs.extend(last.unwrap_or_default().into_iter().filter(is_new).map(read));
        logs.try_collect::<()>().await?;
        self.note_gaps(&ended, indices.len());
        Ok(ended)
    }
}

/// Prints all of a new job's output, and returns the job as it ended.
pub async fn follow(cluster: &Cluster, job: &Job) -> Result<Job> {
    Options::default().follow(cluster, job, true).await
}

/// Says what holds the job up, each time that the reason changes.
pub fn tell(job: &Job, told: &mut Option<Reason>) {
    let status = &job.status;
    let reason =
        status.reason.filter(|&it| status.phase == Phase::Pending || it == Reason::StartBlocked);
    if std::mem::replace(told, reason) != reason && reason.is_some() {
        print::note(job.state());
    }
}

/// The pods of each index's latest attempt, in order.
pub fn latest(pods: Vec<Pod>) -> impl Iterator<Item = Pod> {
    let gangs = pods.into_iter().into_group_map_by(|pod| number_of(pod, labels::ARRAY_INDEX));
    let last =
        |pods: Vec<Pod>| pods.into_iter().max_set_by_key(|pod| number_of(pod, labels::ATTEMPT));
    let place = |pod: &Pod| [labels::ARRAY_INDEX, labels::INDEX].map(|label| number_of(pod, label));
    gangs.into_values().flat_map(last).sorted_by_cached_key(place)
}
