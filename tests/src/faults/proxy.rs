//! Stands between the operator and its API server, and mistreats requests on demand.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use futures::{StreamExt, future, stream};
use http::{Method, StatusCode, header};
use kube::{Client, Config};
use serde_json::json;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Mood {
    #[default]
    Fair,
    /// Answers a part of the requests with this code, and does not pass them on.
    Refusing(StatusCode),
    /// Passes writes on, and loses the replies to a part of them.
    Forgetful,
    /// Breaks the watches, and lets them resume.
    Dropping,
    /// Breaks them, and says that their versions are too old.
    Expiring,
    /// Holds back the events of one resource.
    Lagging(&'static str),
    /// Never answers a dry run that has this text, like a webhook that hangs.
    Stalling(&'static str),
}

const SHARE_MISTREATED: f32 = 0.4;

pub struct Proxy {
    address: SocketAddr,
    shared: Arc<Shared>,
    _server: JoinSet<io::Result<()>>,
}

struct Shared {
    upstream: Client,
    mood: watch::Sender<Mood>,
    random: std::sync::Mutex<fastrand::Rng>,
}

impl Proxy {
    /// It has no credentials of its own: a caller's are passed on.
    pub async fn start(mut config: Config) -> Result<Self> {
        (config.auth_info, config.default_retry) = (Default::default(), false);
        let shared = Arc::new(Shared {
            upstream: berth_controller::connect(config)?,
            mood: Default::default(),
            random: fastrand::Rng::with_seed(0).into(),
        });
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let (address, mut server) = (listener.local_addr()?, JoinSet::new());
        let listener = listener.tap_io(|socket| drop(socket.set_nodelay(true)));
        let routes = Router::new().fallback(relay).with_state(shared.clone());
        server.spawn(axum::serve(listener, routes).into_future());
        Ok(Self { address, shared, _server: server })
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn set(&self, mood: Mood) {
        self.shared.mood.send_replace(mood);
    }

    pub async fn behave(&self, mood: Mood, spell: Duration) {
        self.set(mood);
        tokio::time::sleep(spell).await;
        self.set(Mood::Fair);
    }
}

async fn relay(State(shared): State<Arc<Shared>>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    head.headers.remove(header::HOST);
    let asks_for = |option| head.uri.query().is_some_and(|query| query.contains(option));
    let (is_watch, is_dry_run) = (asks_for("watch=true"), asks_for("dryRun="));
    let (path, is_write) = (head.uri.path().to_owned(), head.method != Method::GET);
    let (mood, luck) = (*shared.mood.borrow(), shared.random.lock().expect("nothing panics").f32());
    match mood {
        Mood::Refusing(code) if luck < SHARE_MISTREATED => {
            return (code, [(header::RETRY_AFTER, "1")], status(code).to_string()).into_response();
        }
        Mood::Expiring if is_watch => {
            return format!("{}\n", json!({"type": "ERROR", "object": status(StatusCode::GONE)}))
                .into_response();
        }
        _ => {}
    }

    let Ok(body) = to_bytes(body, usize::MAX).await else { return hang_up() };
    if let Mood::Stalling(text) = mood
        && is_dry_run
        && String::from_utf8_lossy(&body).contains(text)
    {
        return future::pending().await;
    }
    let Ok(answer) = shared.upstream.send(Request::from_parts(head, body.into())).await else {
        return hang_up();
    };
    if mood == Mood::Forgetful && is_write && luck < SHARE_MISTREATED {
        let timeout = StatusCode::GATEWAY_TIMEOUT;
        return match luck < SHARE_MISTREATED / 2.0 {
            true => hang_up(),
            false => (timeout, status(timeout).to_string()).into_response(),
        };
    }
    answer.map(|body| {
        if is_watch {
            meddle(Body::new(body), path, shared.mood.subscribe())
        } else {
            Body::new(body)
        }
    })
}

fn meddle(events: Body, path: String, moods: watch::Receiver<Mood>) -> Body {
    let mut changes = moods.clone();
    let broken = async move {
        while changes.changed().await.is_ok()
            && !matches!(*changes.borrow(), Mood::Dropping | Mood::Expiring)
        {}
    };
    let delayed = events.into_data_stream().then(move |chunk| {
        let (mut moods, path) = (moods.clone(), path.clone());
        async move {
            moods
                .wait_for(|mood| !matches!(mood, Mood::Lagging(it) if path.ends_with(it)))
                .await
                .ok();
            chunk
        }
    });
    Body::from_stream(delayed.take_until(broken))
}

/// The connection closes before the body.
fn hang_up() -> Response {
    let failure = future::ready(Err::<Vec<u8>, _>(io::Error::from(io::ErrorKind::ConnectionReset)));
    Body::from_stream(stream::once(failure)).into_response()
}

fn status(code: StatusCode) -> serde_json::Value {
    json!({"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code.as_u16(), "message": code.to_string()})
}
