//! `berth dashboard`: a read-only page on loopback, drawn from watches of the cluster.

mod bars;
mod details;
mod mirror;
mod page;
mod timeline;

use std::{net::Ipv4Addr, sync::Arc};

use anyhow::{Context, Result};
use axum::{
    Router,
    extract::{Path, Query, Request, State},
    http::{HeaderName, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{Html, IntoResponse, Response},
    routing::get,
};
use clap::Args;
use tokio::net::TcpListener;

use self::{mirror::Mirror, page::View};
use crate::{
    cluster::{self, Scope},
    print,
};

const HEADERS: [(HeaderName, &str); 4] = [
    (
        header::CONTENT_SECURITY_POLICY,
        "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    ),
    (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
    (header::REFERRER_POLICY, "no-referrer"),
    (header::CACHE_CONTROL, "no-store"),
];

#[derive(Args)]
#[command(
    after_help = "It shows all that you may see, or with -n one namespace. The address holds a secret, since others may share this machine.

Examples:
  berth dashboard
  ssh -L 8400:127.0.0.1:8400 login berth dashboard --port 8400"
)]
pub struct Options {
    /// The port on 127.0.0.1 [default: any that is free]
    #[arg(long, short)]
    port: Option<u16>,

    /// Show all namespaces, even with -n
    #[arg(long, short = 'A')]
    all_namespaces: bool,
}

impl Options {
    pub async fn run(self, connection: &cluster::Options) -> Result<()> {
        let port = self.port.unwrap_or(0);
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port))
            .await
            .with_context(|| format!("cannot listen on port {port}"))?;
        let cluster = connection.connect().await?;
        let is_confined = connection.namespace.is_some() && !self.all_namespaces;
        let scope = if is_confined { Scope::Own } else { cluster.widest_scope().await? };
        let mirror = Arc::new(Mirror::start(&cluster, scope).await?);

        let secret = ring::rand::generate(&ring::rand::SystemRandom::new())
            .ok()
            .context("there is no source of randomness")?;
        let secret = format!("{:032x}", u128::from_ne_bytes(secret.expose()));
        let file = |kind: &'static str, text: &'static str| {
            get(async move || ([(header::CONTENT_TYPE, kind)], text))
        };
        let app = Router::new()
            .route(&format!("/{secret}/"), get(async || Html(page::frame().into_string())))
            .route(&format!("/{secret}/view"), get(view))
            .route(&format!("/{secret}/job/{{namespace}}/{{name}}"), get(job))
            .route(
                &format!("/{secret}/page.js"),
                file("text/javascript", include_str!("dashboard/page.js")),
            )
            .route(
                &format!("/{secret}/page.css"),
                file("text/css", include_str!("dashboard/page.css")),
            )
            .layer(middleware::from_fn(guard))
            .with_state(mirror);
        print::line(format!("http://{}/{secret}/", listener.local_addr()?))?;
        Ok(axum::serve(listener, app).await?)
    }
}

/// Another site could otherwise point its own name at loopback. A tunnel may change the port.
async fn guard(request: Request, next: Next) -> Response {
    let host = request
        .headers()
        .get(header::HOST)
        .and_then(|it| it.to_str().ok()?.parse::<http::uri::Authority>().ok());
    if !host.is_some_and(|it| ["127.0.0.1", "localhost", "[::1]"].contains(&it.host())) {
        return (StatusCode::FORBIDDEN, "This page is served only to localhost.\n").into_response();
    }
    let mut response = next.run(request).await;
    response
        .headers_mut()
        .extend(HEADERS.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn view(State(mirror): State<Arc<Mirror>>, Query(view): Query<View>) -> Response {
    match tokio::task::block_in_place(|| page::panels(&mirror.snapshot(), &view)) {
        Ok(panels) => Html(panels.into_string()).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}

async fn job(
    State(mirror): State<Arc<Mirror>>,
    Path((namespace, name)): Path<(String, String)>,
) -> Html<String> {
    Html(details::of(mirror.job(&namespace, &name).as_deref()).into_string())
}
