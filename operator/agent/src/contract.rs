//! What the operator and the agent agree on: paths in the pod, the port and how failure is told.

/// The agent's path in Berth's own image.
pub const IN_IMAGE: &str = "/berth-agent";

/// A writable volume. The init container copies the agent here, and host files go beside it.
pub const HOME_DIR: &str = "/run/berth/agent";

/// The agent's path in a job's `main` container.
pub const INSTALLED: &str = "/run/berth/agent/berth-agent";

/// Where a batch script finds `srun` and `scontrol`.
pub const PROGRAMS_DIR: &str = "/run/berth/agent/bin";

/// The init container's copy of /etc/hosts, beside the agent.
pub const HOSTS_COPY: &str = "hosts";

/// The variable that holds the number by which a batch script knows its job.
pub const NUMBER_VARIABLE: &str = "BERTH_JOB_NUMBER";

/// Where the attempt's Secret is mounted.
pub const KEYS_DIR: &str = "/run/berth/keys";

/// The first pod's list of the gang: one `ADDRESS SLOTS` line a pod, its own first. For a batch
/// script, each line goes on with `HOST CORES`.
///
/// It is a downward API file, which stays empty until every pod has an address.
pub const GANG_FILE: &str = "/run/berth/job/gang";

/// When the job's walltime ends, in seconds since 1970. It is a downward API file, which changes
/// with the walltime and is empty if there is none.
pub const DEADLINE_FILE: &str = "/run/berth/job/deadline";

/// How many seconds the agent leaves to the operator, before it enforces a deadline itself.
pub const DEADLINE_LAG: u64 = 5;

/// How often the client of an interactive job shows that it is still there.
pub const HEARTBEAT: std::time::Duration = std::time::Duration::from_secs(30);

/// Where every agent of a gang listens.
pub const PORT: u16 = 7420;

/// Starts the termination message when the agent failed, and the user's program did not.
pub const FAILURE_PREFIX: &str = "berth-agent: ";

/// The agent's exit code when it failed. A user's program may use it too: the message tells which.
pub const FAILURE_CODE: u8 = 125;

/// The exit code of a program that succeeded, but whose output could not be saved.
pub const OUTPUT_LOST: u8 = 74;

/// Where the kubelet reads a container's termination message.
pub const TERMINATION_LOG: &str = "/dev/termination-log";
