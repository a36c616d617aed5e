//! What the benchmarks that replay workload logs have in common.

use std::{path::Path, sync::Mutex, thread};

use anyhow::{Context, Result};
use berth_crds::hpc_job::Placement;
use berth_simulator::{Cluster, Log, Record, read_text};
use serde_json::{Value, json};

pub const KTH: &str = "KTH-SP2-1996-2.1-cln.swf.gz";
pub const CTC: &str = "CTC-SP2-1996-3.1-cln.swf.gz";
pub const BLUE: &str = "SDSC-BLUE-2000-4.2-cln.swf.gz";
pub const CURIE: &str = "CEA-Curie-2011-2.1-cln.swf.gz";
pub const CERIT: &str = "CERIT-2013.swf.gz";

/// The jobs of a log that have a size, a run time and a walltime.
pub fn read(folder: &Path, name: &str) -> Result<Log<'static>> {
    let path = folder.join(name);
    let text = read_text(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let mut log = Log::parse(text.leak())?;
    log.records.retain(|it| [it.submit, it.run, it.cores, it.walltime].iter().all(Option::is_some));
    Ok(log)
}

/// Stretches or squeezes the arrivals, so that the jobs ask for a share of some cores' time.
pub fn at_load(log: &mut Log, cores: u32, load: f64) {
    let work = |it: &Record| {
        f64::from(it.run.min(it.walltime).unwrap_or(0)) * f64::from(it.cores.unwrap_or(0))
    };
    let wanted = log.records.iter().map(work).sum::<f64>() / f64::from(cores) / load;
    let submits = || log.records.iter().filter_map(|record| record.submit);
    let (first, last) = (submits().min().unwrap_or(0), submits().max().unwrap_or(0));
    for submit in log.records.iter_mut().filter_map(|record| record.submit.as_mut()) {
        *submit = (f64::from(*submit - first) * wanted / f64::from(last - first)) as u32;
    }
}

pub fn node(name: &str, cores: u32, gibibytes: u32, labels: Value) -> Value {
    json!({
        "kind": "Node",
        "metadata": {"name": name, "labels": labels},
        "status": {"allocatable": {"cpu": cores, "memory": format!("{gibibytes}Gi")}},
    })
}

pub fn class(name: &str, spec: Value) -> Value {
    object("NodeClass", name, spec)
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "berth.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub fn cluster(objects: impl IntoIterator<Item = Value>) -> Cluster {
    let list = json!({"items": objects.into_iter().collect::<Vec<_>>()});
    Cluster::from_manifests(&list.to_string(), None).expect("these manifests are valid")
}

pub fn placement(fields: Value) -> Placement {
    serde_json::from_value(fields).expect("this is a valid placement")
}

pub fn mean(values: impl Iterator<Item = u32>) -> f64 {
    let (sum, count) =
        values.fold((0.0, 0.0), |(sum, count), it| (sum + f64::from(it), count + 1.0));
    sum / count
}

/// Nothing here is timed, so it may use every core.
pub fn in_parallel<T: Send, R: Send>(
    items: impl IntoIterator<Item = T, IntoIter: Send>,
    work: impl Fn(T) -> R + Sync,
) -> Vec<R> {
    let (items, done) = (Mutex::new(items.into_iter().enumerate()), Mutex::new(Vec::new()));
    let next = || items.lock().expect("a replay panicked").next();
    thread::scope(|scope| {
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(|| {
                while let Some((at, item)) = next() {
                    let result = work(item);
                    done.lock().expect("a replay panicked").push((at, result));
                }
            });
        }
    });
    let mut done = done.into_inner().expect("a replay panicked");
    done.sort_by_key(|&(at, _)| at);
    done.into_iter().map(|(_, result)| result).collect()
}
