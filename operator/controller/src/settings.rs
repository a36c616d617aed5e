//! What an administrator can set.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Settings {
    /// The host and port of the health endpoints and the metrics.
    pub listen: String,
    /// Where the lease lives.
    pub namespace: String,
    pub lease_duration: Duration,
    pub create_default_queue: bool,
    /// The image from which pods copy `berth-agent`.
    pub agent_image: String,
    /// How long a placed gang may take to start.
    pub start_timeout: Duration,
    /// How long a node may be not ready before its running jobs are requeued.
    pub node_timeout: Duration,
    /// How many disruptions a job survives.
    pub max_disruptions: u32,
    /// The seconds in which usage fades by half.
    pub half_life: u32,
    /// Whether to answer kube-scheduler as an extender.
    pub extender: bool,
    /// This process's own pod, if it runs in one.
    pub pod: Option<String>,
}
