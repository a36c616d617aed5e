//! `berth operator`.

use anyhow::Result;
use berth_controller::{Settings, policy::HALF_LIFE};
use berth_crds::Walltime;
use clap::{ArgAction, Args};
use kube::Config;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::logging;

#[derive(Args)]
#[command(
    after_help = "The leader's lease is kept in --namespace, so all replicas must name the same one."
)]
pub struct Options {
    /// Where to serve /healthz, /readyz and /metrics
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:8080")]
    listen: String,

    /// Berth's own image, from which MPI and script pods copy the agent
    #[arg(long, value_name = "IMAGE", default_value = concat!("berth:", env!("CARGO_PKG_VERSION")))]
    agent_image: String,

    /// On the first start of an install with no Queue, create one named "default"
    #[arg(long, value_name = "BOOL", default_value_t = true, action = ArgAction::Set)]
    create_default_queue: bool,

    /// How long a placed gang may take to start, image pulls included
    #[arg(long, value_name = "TIME", default_value = "15m")]
    start_timeout: Walltime,

    /// How long a node may be not ready before the jobs that run on it are requeued
    #[arg(long, value_name = "TIME", default_value = "5m")]
    node_timeout: Walltime,

    /// How many lost nodes, evictions and failed starts a job survives
    #[arg(long, value_name = "COUNT", default_value_t = 10)]
    max_disruptions: u32,

    /// How long it takes for usage to count half in fair share
    #[arg(long, value_name = "TIME", default_value = HALF_LIFE)]
    half_life: Walltime,

    /// How long a standby waits for a silent leader
    #[arg(long, value_name = "TIME", default_value = "15s")]
    lease_duration: Walltime,

    /// Advise kube-scheduler, at /extender on the --listen address
    #[arg(long)]
    extender: bool,

    /// The pod that this runs in, which is labelled for the extender's Service while it leads
    #[arg(long, value_name = "NAME", requires = "extender")]
    pod: Option<String>,

    #[command(flatten)]
    logging: logging::Options,
}

impl Options {
    pub async fn run(self, config: Config) -> Result<()> {
        self.logging.init()?;
        let settings = Settings {
            listen: self.listen,
            namespace: config.default_namespace.clone(),
            lease_duration: self.lease_duration.duration(),
            create_default_queue: self.create_default_queue,
            agent_image: self.agent_image,
            start_timeout: self.start_timeout.duration(),
            node_timeout: self.node_timeout.duration(),
            max_disruptions: self.max_disruptions,
            half_life: self.half_life.seconds(),
            extender: self.extender,
            pod: self.pod,
        };
        let shutdown = CancellationToken::new();
        for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
            let (mut signal, shutdown) = (signal(kind)?, shutdown.clone());
            tokio::spawn(async move { signal.recv().await.map(|()| shutdown.cancel()) });
        }
        berth_controller::run(config, settings, shutdown).await
    }
}
