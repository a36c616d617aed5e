//! Validation that spans several fields of an HpcJob.

use serde_json::Value;

use crate::schema::field_rule;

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
            "!(has(self.command) && has(self.script))",
            "set either command or script, not both",
        ),
        field_rule(
            "command",
            &format!("!({is_mpi}) || has(self.command) || has(self.script)"),
            "launch: MPI needs a command or a script, such as command: [mpirun, ./solver]",
        ),
        field_rule(
            "command",
            "self.?launch.orValue('Each') != 'PyTorch' || has(self.command) || has(self.script)",
            "launch: PyTorch needs a command or a script, such as command: [torchrun, train.py]",
        ),
        field_rule(
            "launch",
            "has(self.launch) || self.tasks == 1 || !has(self.command) || size(self.command) == 0 \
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
            &format!("{is_mpi} || self.tasks <= {MAX_EACH_TASKS}"),
            &format!(
                "a job with a pod for each task has {MAX_EACH_TASKS} tasks at most: split the job"
            ),
        ),
        field_rule(
            "launch",
            &format!(
                "{is_mpi} || self.tasks == 1 || !has(self.command) || size(self.command) == 0 \
                 || !self.command[0].matches(r'(^|/){MPI_LAUNCHER}$')"
            ),
            "every task would start its own mpirun: set launch: MPI to run it once, across all tasks",
        ),
        field_rule(
            "launch",
            &format!(
                "has(self.launch) || self.tasks == 1 \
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
            "workingDir",
            "!has(self.workingDir) || self.workingDir.startsWith('/')",
            "must be an absolute path, such as /data/run",
        ),
        output_rule("output"),
        output_rule("errorOutput"),
        field_rule(
            "command",
            "!(has(self.output) || has(self.errorOutput) || has(self.signal) || has(self.dialect)) \
             || has(self.command) || has(self.script)",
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
            "has(self.user) == has(oldSelf.user) && (!has(self.user) || self.user == oldSelf.user)",
            "cannot be changed: delete the job and create a new one",
        ),
        field_rule(
            "user",
            "!has(self.user) || !self.user.startsWith('namespace/')",
            "names that start with namespace/ stand for the jobs that have no user",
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

fn output_rule(field: &str) -> Value {
    const SYMBOL: &str = "%[0-9]?[atr]|%[jN%]";
    field_rule(
        field,
        &format!(
            "!has(self.{field}) || self.{field}.matches('^/([^%]|{SYMBOL})*([^%/]|{SYMBOL})$')"
        ),
        "must be a file's absolute path, in which % stands only before j, a, t, r, N or %",
    )
}

/// Freezes the spec outside the queue. Only a rule on the whole object can see the phase.
pub fn root_rules<'a>(spec_fields: impl Iterator<Item = &'a String>) -> Vec<Value> {
    let is_pending = "oldSelf.?status.?phase.orValue('Pending') == 'Pending'";
    let rule = |field: &String| {
        let unchanged = format!(
            "(has(self.spec.{field}) && has(oldSelf.spec.{field}) \
             ? self.spec.{field} == oldSelf.spec.{field} \
             : has(self.spec.{field}) == has(oldSelf.spec.{field}))"
        );
        let (editable, message) = match field.as_str() {
            "walltime" => (
                format!(
                    "{is_pending} || (has(self.spec.walltime) && oldSelf.status.phase in ['Starting', 'Running'])"
                ),
                "can be changed until the job ends, and removed only while it is Pending",
            ),
            "array" => (
                format!(
                    "({is_pending} && !oldSelf.?status.?startedAt.hasValue()) || (has(self.spec.array) \
                     && has(oldSelf.spec.array) && self.spec.array.indices == oldSelf.spec.array.indices)"
                ),
                "only its parallelism can be changed once the job has started",
            ),
            _ => (
                is_pending.into(),
                "can be edited only while the job is Pending: suspend a running job and wait for \
                 that, or delete the job and create a new one",
            ),
        };
        field_rule(&format!("spec.{field}"), &format!("{editable} || {unchanged}"), message)
    };
    spec_fields.filter(|field| !UNFROZEN.contains(&field.as_str())).map(rule).collect()
}
