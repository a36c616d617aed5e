//! Many jobs at once: Berth beside its peers, and beside no scheduler at all.

use std::time::{Duration, Instant};

use anyhow::Result;
use itertools::Itertools;

use super::contestant::{Contestant, Form, Work};
use super::meter::Reading;
use super::{Options, concurrently, idle_cluster, median, summary, time_placed};
use crate::progress;

const NODES: u32 = 1000;

const WORKLOADS: [(&str, u32, u32, Form); 5] = [
    ("500 gangs of 10", 500, 10, Form::Gang),
    ("10 gangs of 500", 10, 500, Form::Gang),
    ("An array of 5,000", 1, 5000, Form::Array),
    ("3,000 jobs of 1", 3000, 1, Form::Gang),
    ("500 gangs of 10, with a walltime", 500, 10, Form::TimedGang),
];

struct Lap {
    pods_a_second: f64,
    cost: Reading,
}

pub async fn race(options: &Options) -> Result<()> {
    println!(
        "\n| Work | Contestant | Pods a second | CPU seconds | Peak MiB | Writes a pod |\n|---|---|---|---|---|---|"
    );
    for (nth, (name, jobs, tasks, form)) in WORKLOADS.into_iter().enumerate() {
        let mut contestants = vec![Contestant::Berth];
        // The others would only repeat their first row.
        if !matches!(form, Form::TimedGang) {
            contestants.extend((nth == 0).then_some(Contestant::JobsOnBerth));
            contestants.push(Contestant::KubeScheduler);
            contestants.extend(options.kueue.as_ref().map(Contestant::Kueue));
            contestants.push(Contestant::PlacedPods);
        }
        contestants.retain(|it| options.wants(&format!("{name}: {}", it.name())));
        let mut laps = contestants.iter().map(|_| Vec::new()).collect_vec();
        for _ in 0..options.runs {
            for (&contestant, laps) in contestants.iter().zip(&mut laps) {
                let lap = run(contestant, jobs, Work { tasks, cores: 1, form }).await?;
                progress(format_args!(
                    "{name}, {}: {:.0} pods a second",
                    contestant.name(),
                    lap.pods_a_second
                ));
                laps.push(lap);
            }
        }
        for (contestant, laps) in contestants.iter().zip(laps) {
            let all = |figure: fn(&Lap) -> f64| laps.iter().map(figure).collect_vec();
            println!(
                "| {name} | {} | {} | {:.1} | {:.0} | {:.2} |",
                contestant.name(),
                summary(all(|it| it.pods_a_second), 0),
                median(all(|it| it.cost.cpu_seconds)),
                median(all(|it| it.cost.mebibytes)),
                median(all(|it| it.cost.writes)) / f64::from(jobs * tasks),
            );
        }
    }
    Ok(())
}

/// On a fresh cluster, from the first submission until every pod has a node.
async fn run(contestant: Contestant<'_>, jobs: u32, work: Work) -> Result<Lap> {
    let plane = idle_cluster(NODES).await?;
    let entrant = contestant.enter(&plane, NODES).await?;
    let (submissions, processes) = (entrant.submissions(jobs, work), entrant.processes()?);

    // One pod first, so that the clock does not run while a contestant starts up.
    let warm = time_placed(plane.client(), 1).await?;
    entrant.submit(submissions, Work { tasks: 1, ..work }).await?;
    warm.await??;

    let placed = time_placed(plane.client(), (jobs * work.tasks) as usize).await?;
    let before = Reading::take(&plane, &processes).await?;
    let start = Instant::now();
    concurrently(0..submissions, |number| entrant.submit(number, work)).await?;
    let pods_a_second = f64::from(jobs * work.tasks) / (placed.await?? - start).as_secs_f64();
    let after = Reading::when_quiet(&plane, &processes, Duration::from_secs(1)).await?;
    Ok(Lap { pods_a_second, cost: after.since(before) })
}
