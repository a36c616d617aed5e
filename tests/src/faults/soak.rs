//! One operator under constant churn, to show whatever grows with time.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use kube::api::ListParams;
use kube::core::Request;
use serde_json::Value;
use tokio::time::{Instant, interval, interval_at};

use super::{Incident, Load, Rig};
use crate::progress;

/// About half of what the site's nodes can run, so that no backlog builds up.
const JOBS_A_SECOND: u32 = 4;
const SAMPLE_EVERY: Duration = Duration::from_secs(10);

/// The growth from the second third of a run to the last that still counts as flat. The first is
/// for caches to fill.
const TOLERANCE: f64 = 1.1;

/// Each is judged alone, or the many events would hide a slow leak of Secrets.
const STORED: [(&str, &str); 5] = [
    ("HpcJobs", "/apis/berth.dev/v1alpha1/hpcjobs"),
    ("Pods", "/api/v1/pods"),
    ("Secrets", "/api/v1/secrets"),
    ("Events", "/api/v1/events"),
    ("Namespaces", "/api/v1/namespaces"),
];

/// A mean count of a few objects swings by more than a tenth, with nothing leaked.
const FEW_OBJECTS: f64 = 10.0;

pub async fn run(minutes: u32) -> Result<()> {
    let rig = Rig::start().await?;
    rig.lift_budget().await?;
    let operator = rig.plane.start_operator(&[]).await?;
    let mut load = Load::new(Rng::with_seed(1));
    load.kept_of_ten = 0;

    let submit = async {
        let mut beat = interval(Duration::from_secs(1) / JOBS_A_SECOND);
        while load.submitted < minutes * 60 * JOBS_A_SECOND {
            beat.tick().await;
            load.submit_one(&rig).await?;
        }
        anyhow::Ok(())
    };
    let disturb = async {
        let (mut beat, mut random) = (interval(Duration::from_secs(3)), Rng::with_seed(2));
        for incident in Incident::ALL.into_iter().cycle() {
            beat.tick().await;
            incident.strike(&rig, &mut random).await?;
        }
        Ok(())
    };
    let sample = async {
        let (mut samples, mut beat) =
            (Vec::new(), interval_at(Instant::now() + SAMPLE_EVERY, SAMPLE_EVERY));
        for number in 1..=minutes * 6 {
            beat.tick().await;
            let mut sample = vec![operator.mebibytes()?, operator.open_files()? as f64];
            for (_, path) in STORED {
                sample.push(count(&rig, path).await?);
            }
            if number % 6 == 0 {
                progress(format_args!("Minute {}: {sample:.1?}", number / 6));
            }
            samples.push(sample);
        }
        anyhow::Ok(samples)
    };
    let samples = tokio::select! {
        done = async { tokio::try_join!(sample, submit) } => done?.0,
        failed = disturb => return failed,
    };

    println!("| Mean of | First third | Second | Last |\n|---|---|---|---|");
    let mut grown = Vec::<&str>::new();
    let of_operator = [("Memory, MiB", 0.0), ("Open files", 0.0)];
    let measures = of_operator.into_iter().chain(STORED.map(|(kind, _)| (kind, FEW_OBJECTS)));
    for (column, (measure, swing)) in measures.enumerate() {
        let mean =
            |part: &[Vec<f64>]| part.iter().map(|it| it[column]).sum::<f64>() / part.len() as f64;
        let means: Vec<_> = samples.chunks(samples.len() / 3).map(mean).collect();
        println!("| {measure} | {:.1} | {:.1} | {:.1} |", means[0], means[1], means[2]);
        grown.extend((means[2] > (means[1] * TOLERANCE).max(means[1] + swing)).then_some(measure));
    }
    println!("\n{} jobs were submitted.", load.submitted);
    ensure!(grown.is_empty(), "these grew: {grown:?}");
    Ok(())
}

async fn count(rig: &Rig, path: &str) -> Result<f64> {
    let request = Request::new(path).list(&ListParams::default().limit(1))?;
    let page: Value = rig.plane.client().request(request).await?;
    let listed = page["items"].as_array().context("it is no list")?.len() as u64;
    Ok((listed + page["metadata"]["remainingItemCount"].as_u64().unwrap_or(0)) as f64)
}
