//! What Berth writes on the pods and jobs that it makes, and reads from nodes.

/// The job's name, shortened with a hash if it is longer than a label may be.
pub const JOB: &str = "berth.dev/job";

/// The job's UID, which tells it from an earlier job of the same name.
pub const JOB_UID: &str = "berth.dev/job-uid";

/// The attempt that the pod belongs to, from 1.
pub const ATTEMPT: &str = "berth.dev/attempt";

/// The pod's place in its gang, from 0.
pub const INDEX: &str = "berth.dev/index";

/// The index of an array that the pod belongs to.
pub const ARRAY_INDEX: &str = "berth.dev/array-index";

/// An annotation that says what the pod's attempt costs and to whom, in case its job is deleted.
pub const TICKET: &str = "berth.dev/ticket";

/// Keeps a pod until its outcome is in the job's status, and its attempt has been charged.
pub const FINALIZER: &str = "berth.dev/outcome";

/// An annotation on a Node, with a time. Runs that began before then are no evidence that the node
/// is slow.
pub const CLEARED: &str = "berth.dev/cleared";

/// On a job from `berth submit`, the number that its script knows it by.
pub const NUMBER: &str = "berth.dev/number";

/// On such a job, its name without that number. Several jobs may share it.
pub const TITLE: &str = "berth.dev/title";
