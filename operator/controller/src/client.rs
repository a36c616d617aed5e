//! The connection to the API server.

use std::time::Duration;

use http::{Method, Request, Response};
use hyper_util::{
    client::legacy::{self, connect::HttpConnector},
    rt::TokioExecutor,
};
use kube::{
    Client, Config,
    client::{Body, ConfigExt, retry::RetryPolicy},
};
use tower::{
    BoxError, ServiceBuilder,
    retry::{Policy, RetryLayer},
};

/// Names the operator in audit logs and in `managedFields`.
const USER_AGENT: &str = concat!("berth/", env!("CARGO_PKG_VERSION"));

const KEEPALIVE: Duration = Duration::from_secs(10);

/// Unlike kube's own client, this one sets `TCP_NODELAY`, without which the first request on each
/// connection stalls for 40 ms.
pub fn connect(mut config: Config) -> kube::Result<Client> {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    // A watch on a dead server would otherwise stay silent for minutes.
    tcp.set_keepalive(Some(KEEPALIVE));
    tcp.set_keepalive_interval(Some(KEEPALIVE));
    tcp.set_keepalive_retries(Some(3));
    // Keepalive does not cover a request that is never acknowledged.
    #[cfg(target_os = "linux")]
    tcp.set_tcp_user_timeout(Some(KEEPALIVE * 4));
    tcp.set_connect_timeout(config.connect_timeout);
    let https = config.rustls_https_connector_with_connector(tcp)?;

    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(USER_AGENT)));
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(RetryLayer::new(Retries {
            of_all: config.default_retry,
            policy: RetryPolicy::server_retry(),
        }))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(legacy::Client::builder(TokioExecutor::new()).build(https));
    Ok(Client::new(service, config.default_namespace))
}

/// A list is always retried, or one 429 would send it back to its first page. A watch that is
/// refused must say so, as its owner no longer knows the cluster.
#[derive(Clone)]
struct Retries {
    of_all: bool,
    policy: RetryPolicy,
}

impl<B> Policy<Request<Body>, Response<B>, BoxError> for Retries {
    type Future = tokio::time::Sleep;

    fn retry(
        &mut self,
        request: &mut Request<Body>,
        answer: &mut Result<Response<B>, BoxError>,
    ) -> Option<Self::Future> {
        self.policy.retry(request, answer)
    }

    fn clone_request(&mut self, request: &Request<Body>) -> Option<Request<Body>> {
        let is_page = request.method() == Method::GET
            && request.uri().query().is_some_and(|it| it.contains("limit="));
        (self.of_all || is_page)
            .then(|| Policy::<_, Response<B>, _>::clone_request(&mut self.policy, request))?
    }
}
