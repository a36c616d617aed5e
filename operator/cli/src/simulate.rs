//! `berth simulate`.

use std::{
    fs::{self, File},
    io::{self, BufWriter, Write},
    path::{Path, PathBuf},
    thread,
};

use anyhow::{Context, Result, ensure};
use berth_controller::policy::HALF_LIFE;
use berth_crds::{Delay, HostList, Walltime, hpc_job::Placement};
use berth_simulator::{
    Cluster, Log, Policy, Report, Schedule, Workload, read_exact_text, read_placement, read_text,
    replay,
};
use clap::{Args, ValueEnum, value_parser};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use itertools::Itertools;

/// `kubectl get` prints some 20 KiB for a node.
const CLUSTER_MEBIBYTES: u64 = 256;

#[derive(Args)]
#[command(after_help = "Examples:
  berth simulate KTH-SP2.swf.gz --cores 100 --report kth.html
  kubectl get nodes,nodeclasses.berth.dev,queues.berth.dev -o yaml > cluster.yaml
  berth simulate site.swf --cluster cluster.yaml --policy default -o json
  berth simulate site.swf --cluster cluster.yaml --policy default,first-fit --placement 'compact: true'")]
pub struct Options {
    /// A log in the Standard Workload Format, plain or gzipped
    #[arg(id = "workload", value_name = "LOG")]
    log: PathBuf,

    /// Replay on one flat pool of this many cores [default: the log's MaxProcs]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), conflicts_with = "cluster")]
    cores: Option<u32>,

    /// Replay on these manifests: Nodes, NodeClasses, Queues, Accounts, Licenses and model HpcJobs
    #[arg(long, value_name = "FILE")]
    cluster: Option<PathBuf>,

    /// The Queue of the jobs that no model matches [default: "default", or the only one]
    #[arg(long, value_name = "NAME", requires = "cluster", conflicts_with = "cores")]
    queue: Option<String>,

    /// The spec.placement of those jobs, such as '{maxNodes: 2, topology: {within: rack}}'
    #[arg(long, value_name = "YAML", requires = "cluster", conflicts_with = "cores", value_parser = read_placement)]
    placement: Option<Placement>,

    /// Make jobs take longer on some nodes, such as n[3-4]=10 for ten times
    #[arg(long, value_name = "NODES=FACTOR", requires = "cluster", conflicts_with = "cores", value_parser = read_slowdown)]
    slow: Vec<(HostList, f64)>,

    /// The policies to compare, of default, easy, weights, first-fit, least-allocated and
    /// first-match. JSON and --schedule are about the first
    #[arg(long, value_name = "NAME", value_delimiter = ',', default_value = "default,easy")]
    policy: Vec<Policy>,

    /// Try this in place of the queue's reserveAfter
    #[arg(long, value_name = "TIME")]
    reserve_after: Option<Delay>,

    /// How long it takes for usage to count half in fair share
    #[arg(long, value_name = "TIME", default_value = HALF_LIFE)]
    half_life: Walltime,

    /// Also forecast each start at submission, and report the error. This is slower
    #[arg(long)]
    forecasts: bool,

    #[arg(long, short, value_name = "FORMAT", default_value = "table")]
    output: Format,

    /// Write an HTML page with plots
    #[arg(long, value_name = "FILE", visible_alias = "html")]
    report: Option<PathBuf>,

    /// Write the jobs as SWF, with their simulated wait, run time and cores
    #[arg(long, value_name = "FILE")]
    schedule: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Table,
    Json,
}

impl Options {
    pub fn run(self) -> Result<()> {
        self.check_outputs()?;
        let text = read_text(&self.log).with_context(|| cannot("read", &self.log))?;
        let log = Log::parse(&text).with_context(|| cannot("read", &self.log))?;
        let placement = self.placement.clone().unwrap_or_default();
        let workload = Workload::new(&log, self.cluster(&log)?, &[placement], |_| 0);
        ensure!(workload.misses.is_empty(), "cannot replay this. {}", workload.misses.join(" "));
        ensure!(!workload.is_empty(), "no job can be replayed. {}", workload.describe_skipped());

        let schedules = self.replay(&workload)?;
        let name = self.log.file_name().unwrap_or_default().to_string_lossy();
        let report = Report::new(&name, &workload, &schedules);
        if let Some(path) = &self.report {
            fs::write(path, report.html()).with_context(|| cannot("write", path))?;
        }
        if let Some(path) = &self.schedule {
            let write = |file| schedules[0].write_swf(&workload, BufWriter::new(file));
            File::create(path).and_then(write).with_context(|| cannot("write", path))?;
        }
        let text = match self.output {
            Format::Table => report.table(),
            Format::Json => format!("{:#}", report.json()),
        };
        Ok(writeln!(io::stdout(), "{text}")?)
    }

    /// Before a long replay, and before an input is lost.
    fn check_outputs(&self) -> Result<()> {
        let inputs = [Some(&self.log), self.cluster.as_ref()].into_iter().flatten();
        let mut taken = inputs.filter_map(|path| path.canonicalize().ok()).collect_vec();
        for path in [&self.report, &self.schedule].into_iter().flatten() {
            let full = std::path::absolute(path).with_context(|| cannot("write", path))?;
            ensure!(
                full.parent().is_some_and(Path::is_dir),
                "{}: its folder does not exist",
                cannot("write", path)
            );
            let full = full.canonicalize().unwrap_or(full);
            ensure!(
                !taken.contains(&full),
                "{}: this command also uses it for something else",
                cannot("write", path)
            );
            taken.push(full);
        }
        Ok(())
    }

    fn cluster(&self, log: &Log) -> Result<Cluster> {
        let cluster = match &self.cluster {
            Some(path) => {
                let yaml = read_exact_text(path, CLUSTER_MEBIBYTES)
                    .with_context(|| cannot("read", path))?;
                let mut cluster = Cluster::from_manifests(&yaml, self.queue.as_deref())
                    .with_context(|| cannot("use", path))?;
                for (nodes, factor) in &self.slow {
                    cluster
                        .slow_down(nodes, *factor)
                        .with_context(|| cannot("use --slow with", path))?;
                }
                cluster
            }
            None => Cluster::flat(self.cores.or(log.max_procs).context(
                "the log has no MaxProcs header with a whole number: give --cores or --cluster",
            )?),
        };
        Ok(cluster.reserving_after(self.reserve_after).with_half_life(self.half_life))
    }

    /// A thread and a bar a policy. Bars show only on a terminal.
    fn replay(&self, workload: &Workload) -> Result<Vec<Schedule>> {
        let style =
            ProgressStyle::with_template("{prefix:15} {wide_bar} {pos}/{len} jobs, {eta} left")?;
        let bars = MultiProgress::new();
        Ok(thread::scope(|scope| {
            let start = |&policy: &Policy| {
                let bar = ProgressBar::new(workload.len() as u64).with_style(style.clone());
                let bar = bars
                    .add(bar.with_prefix(policy.to_string()).with_finish(ProgressFinish::AndClear));
                scope.spawn(move || replay(workload, policy, self.forecasts, || bar.inc(1)))
            };
            let threads = self.policy.iter().unique().map(start).collect_vec();
            threads.into_iter().map(|it| it.join().expect("a replay panicked")).collect()
        }))
    }
}

fn read_slowdown(text: &str) -> Result<(HostList, f64)> {
    let (nodes, factor) = text.split_once('=').unwrap_or((text, ""));
    let factor = factor.parse().ok().filter(|factor: &f64| (1.0..=1e6).contains(factor));
    Ok((
        nodes.parse()?,
        factor.context("give a factor from 1 to 1000000 after the nodes, as in n3=10")?,
    ))
}

fn cannot(verb: &str, path: &Path) -> String {
    format!("cannot {verb} {}", path.display())
}
