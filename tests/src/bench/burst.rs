//! Many jobs at once: Berth beside Kubernetes' own controllers, and beside no scheduler at all.

use std::time::Instant;

use anyhow::Result;
use berth_crds::HpcJob;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
use kube::api::{DynamicObject, PostParams};
use serde_json::{Value, json};

use super::{hpc_job, idle_cluster, install_berth, submitter, summary, time_placed};
use crate::{BUSYBOX_IMAGE, progress};

const NODES: u32 = 1000;
const RUNS: usize = 3;
const IN_FLIGHT: usize = 32;

/// Jobs, and the pods of each.
const WORKLOADS: [(u32, u32, Kind); 5] = [
    (500, 10, Kind::Gang),
    (500, 10, Kind::TimedGang),
    (10, 500, Kind::Gang),
    (1, 5000, Kind::Array),
    (3000, 1, Kind::Gang),
];

/// What Berth gets. To the Job controller they are all the same.
#[derive(Clone, Copy)]
enum Kind {
    Gang,
    /// With a walltime, its pods carry the agent.
    TimedGang,
    Array,
}

#[derive(Clone, Copy, Debug)]
enum Contestant {
    Berth,
    KubeScheduler,
    PlacedPods,
}

pub async fn race() -> Result<()> {
    let contestants = [Contestant::Berth, Contestant::KubeScheduler, Contestant::PlacedPods];
    let mut table = String::from(
        "| Pods placed per second | Berth | Job + kube-scheduler | API server's limit |\n|---|---|---|---|",
    );
    for (jobs, tasks, kind) in WORKLOADS {
        let name = match kind {
            Kind::Gang => format!("{jobs} jobs of {tasks}"),
            Kind::TimedGang => format!("{jobs} jobs of {tasks}, with a walltime"),
            Kind::Array => format!("An array of {tasks}"),
        };
        let mut rates = contestants.map(|_| Vec::new());
        for _ in 0..RUNS {
            for (&contestant, rates) in contestants.iter().zip(&mut rates) {
                let rate = pods_per_second(contestant, jobs, tasks, kind).await?;
                progress(format_args!("{name}, {contestant:?}: {rate:.0} pods a second"));
                rates.push(rate);
            }
        }
        let [berth, peer, limit] = rates.map(|rates| summary(rates, 0));
        table += &format!("\n| {name} | {berth} | {peer} | {limit} |");
    }
    println!("\n{table}");
    Ok(())
}

/// On a fresh cluster, from the first submission until every pod has a node.
async fn pods_per_second(contestant: Contestant, jobs: u32, tasks: u32, kind: Kind) -> Result<f64> {
    let plane = idle_cluster(NODES).await?;
    let (_operator, _controllers);
    let (api, manifest, objects): (_, fn(u32, u32) -> Value, _) = match contestant {
        Contestant::Berth => {
            _operator = install_berth(&plane).await?;
            (
                submitter::<HpcJob>(&plane).await?,
                |number, tasks| hpc_job(&format!("job-{number}"), tasks),
                jobs,
            )
        }
        Contestant::KubeScheduler => {
            _controllers = [
                plane.start_controllers("job", &["--concurrent-job-syncs=32"])?,
                plane.start_scheduler(&[])?,
            ];
            (submitter::<Job>(&plane).await?, batch_job, jobs)
        }
        Contestant::PlacedPods => {
            (submitter::<Pod>(&plane).await?, |number, _| placed_pod(number), jobs * tasks)
        }
    };
    let submit = async |number, tasks| {
        let mut object: DynamicObject = serde_json::from_value(manifest(number, tasks))?;
        match (contestant, kind) {
            (Contestant::Berth, Kind::TimedGang) => object.data["spec"]["walltime"] = "1h".into(),
            (Contestant::Berth, Kind::Array) => {
                object.data["spec"]["tasks"] = 1.into();
                object.data["spec"]["array"] = json!({"indices": format!("1-{tasks}")});
            }
            _ => {}
        }
        anyhow::Ok(api.create(&PostParams::default(), &object).await.map(drop)?)
    };

    // One pod first, so that the clock does not run while a contestant starts up.
    let warm = time_placed(plane.client(), 1).await?;
    submit(objects, 1).await?;
    warm.await??;

    let placed = time_placed(plane.client(), (jobs * tasks) as usize).await?;
    let start = Instant::now();
    stream::iter(0..objects)
        .map(Ok)
        .try_for_each_concurrent(IN_FLIGHT, |number| submit(number, tasks))
        .await?;
    Ok(f64::from(jobs * tasks) / (placed.await?? - start).as_secs_f64())
}

fn pod_spec() -> Value {
    let main =
        json!({"name": "main", "image": BUSYBOX_IMAGE, "resources": {"requests": {"cpu": 1}}});
    json!({"restartPolicy": "Never", "containers": [main]})
}

fn placed_pod(number: u32) -> Value {
    let mut spec = pod_spec();
    spec["nodeName"] = format!("n{}", number % NODES).into();
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": format!("pod-{number}")}, "spec": spec})
}

fn batch_job(number: u32, tasks: u32) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": format!("job-{number}")},
        "spec": {"parallelism": tasks, "completions": tasks, "template": {"spec": pod_spec()}},
    })
}
