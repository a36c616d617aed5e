//! A mixed load under seeded faults, judged by a checker that knows only the watch history.
//!
//! The seed fixes the jobs and the order of the faults. It cannot fix how they interleave.

mod incidents;
mod load;
mod outages;
mod proxy;
mod recorder;
mod replicas;
mod rig;
pub mod soak;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fmt::{self, Debug};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use berth_checker::Verdict;
use fastrand::Rng;
use tokio::time::sleep;

use self::{incidents::Incident, load::Load, outages::Outage, replicas::Replicas};
pub use self::{proxy::Mood, rig::Rig};
use crate::progress;

#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Plan {
    #[arg(long, default_value_t = 10_000)]
    pub jobs: u32,
    /// How often to kill the leader.
    #[arg(long, default_value_t = 200, value_parser = clap::value_parser!(u32).range(1..))]
    pub kills: u32,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

pub struct Report {
    pub verdict: Verdict,
    /// How often each kind struck.
    pub faults: BTreeMap<String, u32>,
    writes: usize,
    took: Duration,
}

/// Fails if a guarantee was broken, and then tells what became of the first jobs concerned.
pub async fn run(plan: Plan) -> Result<Report> {
    let began = Instant::now();
    let rig = Rig::start().await?;
    let mut seeds = Rng::with_seed(plan.seed);
    let mut replicas = Replicas::start(&rig).await?;
    let mut load = Load::new(seeds.fork());
    load.submit_endless(&rig).await?;
    load.submit_blocked(&rig).await?;

    let dealer = Dealer::default();
    let [mut random, for_outages, for_incidents] = [(); 3].map(|()| seeds.fork());
    let rounds = async {
        for round in 1..=plan.kills {
            let jobs = plan.jobs * round / plan.kills - plan.jobs * (round - 1) / plan.kills;
            let faults = async {
                if round % 4 == 2 {
                    dealer.note("FrozenLeader");
                    replicas.freeze_leader(&rig, &mut random).await?;
                }
                dealer.note("KilledLeader");
                replicas.kill_leader(&rig, &mut random).await
            };
            tokio::try_join!(load.submit(&rig, jobs), faults)?;
            if round % 10 == 0 {
                let (took, backlog) = (began.elapsed(), rig.recorder.history()?.unfinished_jobs());
                progress(format_args!("{round} kills after {took:.0?}, {backlog} jobs unfinished"));
            }
        }
        dealer.is_over.replace(true);
        anyhow::Ok(())
    };
    tokio::try_join!(
        rounds,
        dealer.deal(&Outage::ALL, for_outages, 3000..10_000, async |it, random| it
            .strike(&rig, random)
            .await),
        dealer.deal(&Incident::ALL, for_incidents, 0..1500, async |it, random| it
            .strike(&rig, random)
            .await),
    )?;

    rig.lift_budget().await?;
    let verdict = rig.verdict_at_rest(|it| it.unsettled == 0).await?;
    replicas.ensure_alive()?;
    ensure!(verdict.breaches.is_empty(), "seed {}: {}", plan.seed, rig.explain(&verdict)?);
    Ok(Report {
        verdict,
        faults: dealer.struck.take(),
        writes: rig.writes(),
        took: began.elapsed(),
    })
}

/// Deals faults from shuffled decks, so that even a short run meets every kind.
#[derive(Default)]
struct Dealer {
    is_over: RefCell<bool>,
    struck: RefCell<BTreeMap<String, u32>>,
}

impl Dealer {
    async fn deal<F: Copy + Debug>(
        &self,
        deck: &[F],
        mut random: Rng,
        pause_ms: std::ops::Range<u64>,
        strike: impl AsyncFn(F, &mut Rng) -> Result<()>,
    ) -> Result<()> {
        let mut deck = deck.to_vec();
        for pass in 0.. {
            random.shuffle(&mut deck);
            for &fault in &deck {
                if pass > 0 && *self.is_over.borrow() {
                    return Ok(());
                }
                sleep(Duration::from_millis(random.u64(pause_ms.clone()))).await;
                self.note(&format!("{fault:?}"));
                strike(fault, &mut random).await?;
            }
        }
        Ok(())
    }

    fn note(&self, fault: &str) {
        *self.struck.borrow_mut().entry(fault.into()).or_default() += 1;
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "No guarantee was broken in {} writes over {:.0?}.", self.writes, self.took)?;
        writeln!(f, "\n| Fault | Times |\n|---|---|")?;
        self.faults.iter().try_for_each(|(fault, times)| writeln!(f, "| {fault} | {times} |"))?;
        writeln!(f, "\n| Seen | Count |\n|---|---|")?;
        self.verdict
            .counts
            .iter()
            .try_for_each(|(what, count)| writeln!(f, "| {what} | {count} |"))?;
        writeln!(f, "\n| Passing state | Longest, s |\n|---|---|")?;
        let mut longest = self.verdict.longest.iter();
        longest.try_for_each(|(rule, lasted)| writeln!(f, "| {rule:?} | {} |", lasted.as_secs()))
    }
}
