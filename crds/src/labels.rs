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

/// With the value "false", this annotation keeps Cluster Autoscaler from removing the pod's node.
pub const SAFE_TO_EVICT: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict";

/// The `schedulerName` by which other controllers' pods ask Berth to place them.
pub const SCHEDULER: &str = "berth";

/// On such a pod, as a label or an annotation: the pods of a namespace that start together.
pub const GANG_NAME: &str = "berth.dev/gang-name";

/// How many of them there must be. This and the next three may be on the pod's Job instead.
pub const GANG_SIZE: &str = "berth.dev/gang-size";
pub const QUEUE: &str = "berth.dev/queue";
pub const WALLTIME: &str = "berth.dev/walltime";
pub const ACCOUNT: &str = "berth.dev/account";

/// On a ProvisioningRequest and its pods: a digest of the demand that it stands for.
pub const ORDER: &str = "berth.dev/order";

/// On the operator's pod that answers as an extender.
pub const LEADER: &str = "berth.dev/leader";
