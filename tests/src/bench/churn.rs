//! A full cluster with a long queue: what idling costs, and how fast jobs turn over.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, ResourceExt};
use serde_json::json;
use tokio::task::JoinSet;
use tokio::time::{interval, sleep};

use super::contestant::{Contestant, Entrant, Form, Work};
use super::meter::Reading;
use super::placings::{Placings, Seen};
use super::{CORES, IN_FLIGHT, Options, concurrently, idle_cluster, submitter, summary};
use crate::simulated::status;
use crate::{ControlPlane, progress};

const NODES: u32 = 1000;
const WAITING: u32 = 10_000;

/// Each job has a node to itself.
const JOB: Work = Work { tasks: 1, cores: CORES, form: Form::Gang };

const IDLING: Duration = Duration::from_secs(20);

/// The milliseconds between two ends. At this pace the API server has room.
const PACE: Range<u64> = 20..400;
const PACED_JOBS: usize = 200;

/// Of each run at full speed.
const WINDOW: Duration = Duration::from_secs(10);

pub async fn race(options: &Options) -> Result<()> {
    println!(
        "\n| Contestant | Idle: writes | Idle: share of a core | Refill in ms: median | 99th percentile | Jobs finished a second |\n|---|---|---|---|---|---|"
    );
    for contestant in [Contestant::Berth, Contestant::KubeScheduler] {
        if !options.wants(contestant.name()) {
            continue;
        }
        progress(format_args!("Queueing {WAITING} jobs for {}", contestant.name()));
        let plane = idle_cluster(NODES).await?;
        let entrant = contestant.enter(&plane, NODES).await?;
        let (processes, mut site) = (entrant.processes()?, Site::new(&plane).await?);
        concurrently(0..NODES + WAITING, |number| entrant.submit(number, JOB)).await?;
        while site.running.len() < NODES as usize {
            let pod = site.placings.next().await?;
            site.running.push_back(pod);
        }

        let quiet = Reading::when_quiet(&plane, &processes, Duration::from_secs(5)).await?;
        sleep(IDLING).await;
        let idle = Reading::take(&plane, &processes).await?.since(quiet);
        let refills = site.refill_times().await?;
        let rates = site.turnover(&entrant, options.runs).await?;
        println!(
            "| {} | {} | {:.2}% | {:.0} | {:.0} | {} |",
            contestant.name(),
            idle.writes,
            100.0 * idle.cpu_seconds / IDLING.as_secs_f64(),
            refills[refills.len() / 2],
            refills[refills.len() * 99 / 100 - 1],
            summary(rates, 0),
        );
    }
    Ok(())
}

/// Stands in for the kubelets, with one write a pod.
struct Site {
    pods: Api<DynamicObject>,
    placings: Placings,
    running: VecDeque<Seen>,
    writes: JoinSet<Result<()>>,
}

impl Site {
    async fn new(plane: &ControlPlane) -> Result<Self> {
        let (pods, placings) =
            (submitter::<Pod>(plane).await?, Placings::from_now(plane.client()).await?);
        Ok(Self { pods, placings, running: VecDeque::new(), writes: JoinSet::new() })
    }

    /// Ends the oldest pod, and returns its node.
    fn finish_one(&mut self) -> Option<String> {
        let (Seen { pod, node, .. }, pods) = (self.running.pop_front()?, self.pods.clone());
        self.writes.spawn(async move {
            let patch = Patch::Strategic(json!({"status": status::succeeded_at_once()}));
            Ok(pods.patch_status(&pod, &PatchParams::default(), &patch).await.map(drop)?)
        });
        Some(node)
    }

    /// In milliseconds and in order, from the start of a kubelet's write until its node has another pod.
    async fn refill_times(&mut self) -> Result<Vec<f64>> {
        let (mut freed, mut times, mut ticks) =
            (HashMap::new(), Vec::new(), Box::pin(sleep(Duration::ZERO)));
        let mut random = fastrand::Rng::with_seed(1);
        while times.len() < PACED_JOBS {
            tokio::select! {
                           () = &mut ticks, if times.len() + freed.len() < PACED_JOBS => {
            ticks.set(sleep(Duration::from_millis(random.u64(PACE))));
                               freed.insert(self.finish_one().context("no pod runs")?, Instant::now());
                           }
                           pod = self.placings.next() => {
                               let pod = pod?;
                               times.extend(freed.remove(&pod.node).map(|since| (pod.at - since).as_secs_f64() * 1e3));
                               self.running.push_back(pod);
                           }
                       }
        }
        times.sort_by(f64::total_cmp);
        Ok(times)
    }

    /// Ends each pod as soon as it has a node. The first window is not counted, as the pods that it
    /// ends were placed before it.
    async fn turnover(&mut self, entrant: &Entrant<'_>, runs: usize) -> Result<Vec<f64>> {
        let jobs = watcher(entrant.api.clone(), watcher::Config::default())
            .default_backoff()
            .applied_objects();
        let is_complete = |job: &DynamicObject| {
            let mut conditions = job.data["status"]["conditions"].as_array().into_iter().flatten();
            conditions.any(|it| it["type"] == "Complete" && it["status"] == "True")
        };
        let mut jobs = jobs.filter_map(async |job| job.ok()).boxed();
        jobs.by_ref().take((NODES + WAITING) as usize).count().await;

        let (mut complete, mut counts, mut windows) =
            (HashSet::new(), Vec::new(), interval(WINDOW));
        while counts.len() < runs + 2 {
            while self.writes.len() < IN_FLIGHT && self.finish_one().is_some() {}
            tokio::select! {
                _ = windows.tick() => counts.push(complete.len()),
                Some(job) = jobs.next() => complete.extend(is_complete(&job).then(|| job.name_any())),
                Some(written) = self.writes.join_next() => written??,
                pod = self.placings.next() => self.running.push_back(pod?),
            }
        }
        ensure!(complete.len() < WAITING as usize, "the queue ran out: ask for fewer runs");
        Ok(counts[1..].windows(2).map(|it| (it[1] - it[0]) as f64 / WINDOW.as_secs_f64()).collect())
    }
}
