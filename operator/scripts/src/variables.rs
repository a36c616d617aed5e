//! The variables that follow from a request. The agent adds those that follow from its nodes.

use std::collections::BTreeMap;

use berth_crds::{Dialect, HpcJobSpec, quantity};
use k8s_openapi::api::core::v1::EnvVar;

use crate::{Per, Request, Submitter, size, verbatim};

type Variables = Vec<(&'static str, Option<String>)>;

pub fn of(request: &mut Request, spec: &HpcJobSpec, submitter: &Submitter) -> Vec<EnvVar> {
    let implied = match spec.dialect {
        None => Vec::new(),
        Some(Dialect::Slurm) => of_slurm(request, spec),
        Some(Dialect::Pbs) => vec![("PBS_JOBNAME", request.title.clone())],
        Some(Dialect::GridEngine) => {
            let [first, last, step] = extent(spec).map(|it| it.or(text("undefined")));
            let title = request.title.clone();
            vec![
                ("JOB_NAME", title),
                ("SGE_TASK_FIRST", first),
                ("SGE_TASK_LAST", last),
                ("SGE_TASK_STEPSIZE", step),
            ]
        }
    };
    let is_threaded =
        request.slots_are_threads && spec.tasks > 1 && size::node_count(spec) == Some(1);
    let task_cores = spec
        .resources
        .get("cpu")
        .and_then(|it| quantity::amount("cpu", it))
        .map_or(1, |it| (it / 1000).max(1));
    let threads = (
        "OMP_NUM_THREADS",
        text(task_cores.saturating_mul(spec.tasks.into())).filter(|_| is_threaded),
    );
    let mut all: BTreeMap<_, _> = implied
        .into_iter()
        .chain([threads])
        .filter_map(|(name, value)| Some((name.to_owned(), value?)))
        .collect();
    for (name, value) in request.variables.clone() {
        match value.or_else(|| submitter.variables.get(&name).cloned()) {
            Some(value) => drop(all.insert(name, value)),
            None => request.warn(format!("{name} is not set here, so the job does not get it")),
        }
    }
    all.into_iter()
        .map(|(name, value)| EnvVar { name, value: Some(verbatim(&value)), value_from: None })
        .collect()
}

fn of_slurm(request: &Request, spec: &HpcJobSpec) -> Variables {
    let asked =
        |name: &str, per: Per| request.needs.get(name).filter(|it| it.1 == per).map(|it| it.0);
    let mebibytes = |per| asked("memory", per).and_then(|bytes| text(bytes >> 20));
    let gpus = |per| asked(&request.gpu, per).and_then(text);
    let amount =
        |list: &quantity::ResourceList, name: &str| quantity::amount(name, list.get(name)?);
    let on_each_node = spec.tasks_per_node.or(size::node_count(spec).map(|_| spec.tasks));
    let of_tasks = amount(&spec.resources, &request.gpu)
        .zip(on_each_node)
        .map(|(each, tasks)| each.saturating_mul(tasks.into()));
    let is_counted = request.size.tasks.is_some() || request.size.tasks_per_node.is_some();
    let [first, last, step] = extent(spec);
    vec![
        ("SLURM_JOB_NAME", request.title.clone()),
        ("SLURM_JOB_ACCOUNT", spec.account.clone()),
        ("SLURM_NTASKS", text(spec.tasks).filter(|_| is_counted)),
        ("SLURM_NTASKS_PER_NODE", request.size.tasks_per_node.and_then(text)),
        (
            "SLURM_CPUS_PER_TASK",
            amount(&spec.resources, "cpu").and_then(|it| text((it / 1000).max(1))),
        ),
        ("SLURM_MEM_PER_NODE", mebibytes(Per::Node)),
        ("SLURM_MEM_PER_CPU", mebibytes(Per::Cpu)),
        ("SLURM_MEM_PER_GPU", mebibytes(Per::Gpu)),
        ("SLURM_GPUS", gpus(Per::Job)),
        ("SLURM_GPUS_PER_NODE", gpus(Per::Node)),
        ("SLURM_GPUS_PER_TASK", gpus(Per::Task)),
        (
            "SLURM_GPUS_ON_NODE",
            amount(&spec.resources_per_node, &request.gpu).or(of_tasks).and_then(text),
        ),
        ("SLURM_ARRAY_TASK_COUNT", spec.array.as_ref().and(text(spec.gangs()))),
        ("SLURM_ARRAY_TASK_MIN", first),
        ("SLURM_ARRAY_TASK_MAX", last),
        ("SLURM_ARRAY_TASK_STEP", step),
    ]
}

/// An array's first index, its last and its step.
fn extent(spec: &HpcJobSpec) -> [Option<String>; 3] {
    let Some(array) = &spec.array else { return [None, None, None] };
    let (indices, written) = (&array.indices.indices, String::from(array.indices.clone()));
    let step = written.split_once(':').and_then(|(_, step)| step.parse().ok()).unwrap_or(1);
    [indices.min(), indices.max(), Some(step)].map(|it| it.and_then(text))
}

fn text(value: impl ToString) -> Option<String> {
    Some(value.to_string())
}
