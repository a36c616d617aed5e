//! Validation that spans several fields of an HpcJob.
//!
//! The API server runs these rules on every write of a status too, and each field that they read
//! costs it a copy of the parent's schema. So each rule starts with what settles most jobs.

use serde_json::{Value, json};

use crate::schema::{field_rule, rule};

/// Each of these tasks is a pod, and all are created at once.
const MAX_EACH_TASKS: u32 = 10_000;

/// The status records the indices for which each such dependency is met.
const MAX_EACH_INDEX: u32 = 3;

const MPI_LAUNCHER: &str = r"(mpirun|mpiexec|orterun|prterun)(\.[a-z]+)?";

/// The fields that still mean something after a job has left the queue, and one that never changes.
const UNFROZEN: [&str; 6] =
    ["suspend", "cancel", "retries", "requeueOn", "ttlAfterFinished", "user"];

pub fn spec_rules() -> Vec<Value> {
    let is_mpi = "self.?launch.orValue('Each') == 'MPI'";
    let runs_launcher =
        format!(r"matches(r'(?m)(^|&&|;)\s*(exec +|time +)?(\S*/)?{MPI_LAUNCHER}\s')");
    vec![
        field_rule(
            "script",
            "!(has(self.script) && has(self.command))",
            "set either command or script, not both",
        ),
        field_rule(
            "command",
            &format!("has(self.command) || has(self.script) || !({is_mpi})"),
            "launch: MPI needs a command or a script, such as command: [mpirun, ./solver]",
        ),
        field_rule(
            "command",
            "has(self.command) || has(self.script) || self.?launch.orValue('Each') != 'PyTorch'",
            "launch: PyTorch needs a command or a script, such as command: [torchrun, train.py]",
        ),
        field_rule(
            "launch",
            "self.tasks == 1 || has(self.launch) || !has(self.command) || size(self.command) == 0 \
             || !self.command[0].matches(r'(^|/)torchrun$')",
            "every task would train alone: set launch: PyTorch to join them, or launch: Each if that is what you mean",
        ),
        field_rule(
            "resourcesPerNode",
            "self.?launch.orValue('Each') != 'PyTorch' || self.?tasksPerNode.orValue(self.tasks) == 1 \
             || !has(self.resourcesPerNode) || !self.resourcesPerNode.exists(name, name.endsWith('/gpu'))",
            "only a node's first pod would get these GPUs: ask for them for each task, or set tasksPerNode: 1",
        ),
        field_rule(
            "tasks",
            &format!("self.tasks <= {MAX_EACH_TASKS} || {is_mpi}"),
            &format!(
                "a job with a pod for each task has {MAX_EACH_TASKS} tasks at most: split the job"
            ),
        ),
        field_rule(
            "launch",
            &format!(
                "self.tasks == 1 || {is_mpi} || !has(self.command) || size(self.command) == 0 \
                 || !self.command[0].matches(r'(^|/){MPI_LAUNCHER}$')"
            ),
            "every task would start its own mpirun: set launch: MPI to run it once, across all tasks",
        ),
        field_rule(
            "launch",
            &format!(
                "self.tasks == 1 || has(self.launch) \
                 || !(has(self.script) ? self.script.{runs_launcher} \
                 : has(self.command) && size(self.command) > 2 && self.command[2].{runs_launcher})"
            ),
            "every task would run this script and start its own mpirun: set launch: MPI to run it \
             once, across all tasks, or launch: Each if that is what you mean",
        ),
        field_rule(
            "placement.maxNodes",
            "!has(self.tasksPerNode) || !has(self.placement) || !has(self.placement.maxNodes) \
             || self.tasks <= self.tasksPerNode * self.placement.maxNodes",
            "is too few for these tasks at this tasksPerNode: raise either, or leave tasksPerNode out",
        ),
        field_rule(
            "command",
            "has(self.command) || has(self.script) \
             || !(has(self.output) || has(self.errorOutput) || has(self.signal) || has(self.dialect))",
            "output, signal and dialect need a command or a script, which Berth's agent then runs",
        ),
        field_rule(
            "dialect",
            &format!(
                "!has(self.dialect) || {is_mpi} \
                 || (self.tasks == 1 && !self.?placement.?exclusive.orValue(false))"
            ),
            "a batch script with several tasks or a whole node needs launch: MPI",
        ),
        field_rule(
            "user",
            "has(self.user) ? has(oldSelf.user) && self.user == oldSelf.user : !has(oldSelf.user)",
            "cannot be changed: delete the job and create a new one",
        ),
        field_rule(
            "after",
            &format!(
                "!has(self.after) || size(self.after.filter(it, it.?eachIndex.orValue(false))) \
                 <= (has(self.array) ? {MAX_EACH_INDEX} : 0)"
            ),
            &format!(
                "eachIndex needs spec.array, and may be set on {MAX_EACH_INDEX} dependencies at most"
            ),
        ),
    ]
}

pub fn working_dir() -> [Value; 1] {
    [rule("self.startsWith('/')", "must be an absolute path, such as /data/run")]
}

pub fn output() -> [Value; 1] {
    const SYMBOL: &str = "%[0-9]?[atr]|%[jN%]";
    [rule(
        &format!("self.matches('^/([^%]|{SYMBOL})*([^%/]|{SYMBOL})$')"),
        "must be a file's absolute path, in which % stands only before j, a, t, r, N or %",
    )]
}

pub fn user() -> [Value; 1] {
    let message = "names that start with namespace/ stand for the jobs that have no user";
    [rule("!self.startsWith('namespace/')", message)]
}

/// Freezes the spec outside the queue. Only a rule on the whole object can see the phase.
pub fn root_rules<'a>(spec_fields: impl Iterator<Item = &'a String>) -> Vec<Value> {
    const IS_PENDING: &str = "oldSelf.?status.?phase.orValue('Pending') == 'Pending'";
    const FROZEN: &str = "can be edited only while the job is Pending: suspend a running job and \
                          wait for that, or delete the job and create a new one";
    let unchanged = |field: &str| {
        format!(
            "(has(self.spec.{field}) && has(oldSelf.spec.{field}) \
             ? self.spec.{field} == oldSelf.spec.{field} \
             : has(self.spec.{field}) == has(oldSelf.spec.{field}))"
        )
    };
    let is_frozen = |field: &&String| {
        !UNFROZEN.contains(&field.as_str()) && !["walltime", "array"].contains(&field.as_str())
    };
    let frozen: Vec<_> = spec_fields.filter(is_frozen).collect();
    let all_unchanged: Vec<_> = frozen.iter().map(|field| unchanged(field)).collect();
    let first_changed =
        frozen.iter().map(|field| format!("!{} ? 'spec.{field}' : ", unchanged(field)));
    let mut others = field_rule(
        "spec",
        &format!("{IS_PENDING} || self.spec == oldSelf.spec || ({})", all_unchanged.join(" && ")),
        &format!("this field {FROZEN}"),
    );
    others["messageExpression"] =
        json!(format!("({}'it') + ' {FROZEN}'", first_changed.collect::<String>()));
    vec![
        others,
        field_rule(
            "spec.walltime",
            &format!(
                "{IS_PENDING} || {} || (has(self.spec.walltime) && oldSelf.status.phase in ['Starting', 'Running'])",
                unchanged("walltime")
            ),
            "can be changed until the job ends, and removed only while it is Pending",
        ),
        field_rule(
            "spec.array",
            &format!(
                "({IS_PENDING} && !oldSelf.?status.?startedAt.hasValue()) || (has(self.spec.array) \
                 ? has(oldSelf.spec.array) && self.spec.array.indices == oldSelf.spec.array.indices \
                 : !has(oldSelf.spec.array))"
            ),
            "only its parallelism can be changed once the job has started",
        ),
    ]
}
