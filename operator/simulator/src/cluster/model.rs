//! HpcJobs that say what a log cannot, about the records that they match.

use berth_crds::{HpcJob, HpcJobSpec, hpc_job::Placement};
use kube::ResourceExt;
use serde_json::{Value, json};

use super::manifests::check_placement;
use crate::{Record, yaml::read_strictly};

/// Such as `group=3,queue=2`. Without it, a model matches every record.
const RECORDS: &str = "berth.dev/records";

/// The log gives the rest, or a replay has no use for it.
const FIELDS: [&str; 8] =
    ["queue", "account", "priority", "licenses", "placement", "array", "requeueOn", "signal"];

type Field = fn(&Record) -> Option<u32>;

pub struct Model {
    pub name: String,
    pub namespace: String,
    pub spec: HpcJobSpec,
    conditions: Vec<(Field, u32)>,
}

impl Model {
    pub fn plain(queue: &str, placement: &Placement) -> Self {
        let spec = json!({"queue": queue, "placement": placement});
        let spec = serde_json::from_value(spec).expect("this is a valid spec");
        Self { name: String::new(), namespace: "default".into(), spec, conditions: Vec::new() }
    }

    pub(super) fn read(value: Value) -> Result<Self, String> {
        let mut fields = value["spec"].as_object().into_iter().flat_map(|spec| spec.keys());
        if let Some(field) = fields.find(|field| !FIELDS.contains(&field.as_str())) {
            return Err(format!("a replay cannot use spec.{field}, only {}", FIELDS.join(", ")));
        }
        let job: HpcJob = read_strictly(value, "spec.")?;
        check_placement(job.spec.placement().clone())?;
        if job.spec.requeue_on.as_ref().is_some_and(|it| it.slow_node || !it.exit_codes.is_empty())
        {
            return Err("of requeueOn, a replay can use only timeout and max".into());
        } else if job.spec.requeue_on.as_ref().is_some_and(|it| it.max() > 1000) {
            return Err("requeueOn.max may be 1000 at most".into());
        }
        if let Some(key) =
            job.annotations().keys().find(|it| it.starts_with("berth.dev/") && *it != RECORDS)
        {
            return Err(format!("{key} means nothing to a replay: use {RECORDS}"));
        }
        let conditions = job.annotations().get(RECORDS).into_iter().flat_map(|it| it.split(','));
        Ok(Self {
            name: job.name_any(),
            namespace: job.namespace().unwrap_or("default".into()),
            conditions: conditions.map(condition).collect::<Result<_, _>>()?,
            spec: job.spec,
        })
    }

    pub fn matches(&self, record: &Record) -> bool {
        self.conditions.iter().all(|&(field, value)| field(record) == Some(value))
    }

    pub fn matches_all(&self) -> bool {
        self.conditions.is_empty()
    }

    /// How often a run that passes its walltime goes on.
    pub fn requeues(&self) -> u32 {
        self.spec.requeue_on.as_ref().filter(|it| it.timeout).map_or(0, |it| it.max())
    }
}

fn condition(text: &str) -> Result<(Field, u32), String> {
    let (name, value) = text.split_once('=').unwrap_or((text, ""));
    let field: Option<Field> = match name.trim() {
        "user" => Some(|it| it.user),
        "group" => Some(|it| it.group),
        "executable" => Some(|it| it.executable),
        "queue" => Some(|it| it.queue),
        "partition" => Some(|it| it.partition),
        _ => None,
    };
    field.zip(value.trim().parse().ok()).ok_or_else(|| {
        format!("{RECORDS} has {text:?}: give a number for user, group, executable, queue or partition, as in group=3")
    })
}
