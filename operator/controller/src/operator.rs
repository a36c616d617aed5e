//! The operator's life: check the install, stand for election, lead, and stop cleanly.

use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use kube::Config;
use tokio_util::sync::CancellationToken;
use tracing::info;

use crate::{
    Settings, connect,
    engine::Engine,
    executor::Executor,
    extender::{Desk, advertise},
    health,
    lease::Election,
    metrics::Metrics,
    setup,
};

/// Runs until `shutdown` is cancelled.
pub async fn run(
    mut config: Config,
    settings: Settings,
    shutdown: CancellationToken,
) -> Result<()> {
    // A write that is retried would slip past the check of the lease.
    config.default_retry = false;
    let client = connect(config.clone())?;
    // With connections of its own, a renewal never queues behind a burst of pods.
    let mut election = Election::new(connect(config)?, &settings);
    let settings = Arc::new(settings);

    let metrics = Metrics::default();
    let desk = Desk::default();
    let extender = if settings.extender { desk.routes() } else { Router::new() };
    let ready = health::serve(&settings.listen, metrics.clone(), extender)
        .await
        .with_context(|| format!("cannot listen on {}", settings.listen))?;
    shutdown.run_until_cancelled(setup::check_crds(&client)).await.transpose()?;

    loop {
        let standing_by = async {
            advertise(&client, &settings, false).await;
            election.win(&ready).await
        };
        let Some(term) = shutdown.run_until_cancelled(standing_by).await else { break };
        info!("leading");
        ready.set(false);
        metrics.set_leading(true);
        let lead = async {
            let first_queue = setup::ensure_first_queue(&client, &settings);
            shutdown.run_until_cancelled(first_queue).await;
            let executor = Executor::new(client.clone(), term.clone(), metrics.clone());
            let engine = Engine::new(executor, settings.clone(), metrics.clone());
            let advertised = shutdown.run_until_cancelled(advertise(&client, &settings, true));
            tokio::join!(engine.run(&client, &ready, &desk, &shutdown), advertised);
        };
        // On a task of its own, a renewal never waits for a long planning pass.
        let led = CancellationToken::new();
        let mut holding = tokio::spawn(election.hold(term.clone(), led.clone()));
        election = tokio::select! {
            lost = &mut holding => lost?,
            () = lead => {
                led.cancel();
                holding.await?
            }
        };
        metrics.set_leading(false);
    }
    info!("stopped");
    Ok(())
}
