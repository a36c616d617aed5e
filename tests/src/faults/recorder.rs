//! Watches every kind that the checker reads, without a gap.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use berth_checker::{History, Kind, Start};
use futures::{AsyncBufReadExt, StreamExt};
use kube::Client;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

pub struct Recorder {
    tape: Arc<Tape>,
    _watches: JoinSet<()>,
}

#[derive(Default)]
struct Tape {
    history: Mutex<History>,
    starts: watch::Sender<Start>,
    gap: Mutex<Option<String>>,
}

impl Recorder {
    /// The API server must have no watch cache, which would forget the past when etcd restarts.
    pub fn start(client: &Client) -> Self {
        let (tape, mut watches) = (Arc::new(Tape::default()), JoinSet::new());
        for (kind, path) in Kind::ALL {
            let (tape, client) = (tape.clone(), client.clone());
            watches.spawn(async move {
                if let Err(error) = tape.follow(client, kind, path).await {
                    *lock(&tape.gap) = Some(format!("{error:#}"));
                }
            });
        }
        Self { tape, _watches: watches }
    }

    pub fn history(&self) -> Result<MutexGuard<'_, History>> {
        if let Some(gap) = &*lock(&self.tape.gap) {
            bail!("the history has a gap: {gap}");
        }
        Ok(lock(&self.tape.history))
    }

    /// The next job to be placed or, if none is for a while, the last that was.
    pub async fn next_start(&self) -> Start {
        let mut starts = self.tape.starts.subscribe();
        timeout(Duration::from_secs(3), starts.changed()).await.ok();
        timeout(Duration::from_mins(1), starts.wait_for(|it| !it.job.is_empty())).await.ok();
        starts.borrow().clone()
    }
}

impl Tape {
    async fn follow(&self, client: Client, kind: Kind, path: &str) -> Result<()> {
        // etcd's first revision, from which nothing has been compacted away yet.
        let mut version = 1;
        loop {
            let request =
                http::Request::get(format!("{path}?watch=true&resourceVersion={version}"));
            if let Ok(events) = client.request_stream(request.body(Vec::new())?).await {
                let mut lines = std::pin::pin!(events.lines());
                while let Some(Ok(line)) = lines.next().await {
                    // After any other error it can go on from where it was.
                    if line.starts_with(r#"{"type":"ERROR""#) && !line.contains(r#""code":410"#) {
                        break;
                    }
                    let mut history = lock(&self.history);
                    version = history.add(kind, &line).with_context(|| line.clone())?;
                    history.latest_start().map(|start| self.starts.send_replace(start));
                }
            }
            sleep(Duration::from_millis(100)).await;
        }
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("no holder panics")
}
