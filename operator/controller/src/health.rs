//! `/healthz`, `/readyz` and `/metrics`.

use std::{
    io,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use axum::{
    Router,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    routing::get,
};
use tokio::net::TcpListener;

use crate::metrics::Metrics;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

/// A standby is ready while it can read the lease, and a leader once it has seen the whole cluster.
#[derive(Clone, Default)]
pub struct Readiness(Arc<AtomicBool>);

impl Readiness {
    pub fn set(&self, ready: bool) {
        self.0.store(ready, Ordering::Relaxed);
    }
}

pub async fn serve(address: &str, metrics: Metrics, others: Router) -> io::Result<Readiness> {
    let listener = TcpListener::bind(address).await?;
    let readiness = Readiness::default();
    let scrape = async move || ([(CONTENT_TYPE, OPEN_METRICS)], metrics.encode());
    let routes = Router::new()
        .route("/metrics", get(scrape))
        .route("/healthz", get("ok\n"))
        .route("/readyz", get(ready));
    let routes = routes.with_state(readiness.clone()).merge(others);
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(readiness)
}

async fn ready(State(readiness): State<Readiness>) -> (StatusCode, &'static str) {
    if readiness.0.load(Ordering::Relaxed) {
        (StatusCode::OK, "ok\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
