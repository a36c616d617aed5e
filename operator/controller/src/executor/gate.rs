//! What every request passes: limits on how many are in flight, any pause that the server has
//! asked for, the lease, and a timeout.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError, Weak},
    time::Duration,
};

use kube::core::Status;
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep_until, timeout},
};

use crate::{
    lease::Term,
    metrics::{Metrics, RESULTS},
};

/// More than one namespace can take, so that its slow webhook leaves room for the others.
const IN_ALL: usize = 128;

/// An admission webhook may take 30 s.
const TIMEOUT: Duration = Duration::from_secs(35);

/// After a 429. It is the server's usual `Retry-After`, which the client does not pass on.
const PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The server did not do it, and would say the same again.
    #[error("{}", .0.message)]
    Refused(Box<Status>),
    /// Someone else's write came first.
    #[error("the object has changed")]
    Conflict,
    /// It may or may not have been done, and is worth trying again.
    #[error("{0}")]
    Transient(String),
}

impl Error {
    pub fn transient(cause: impl ToString) -> Self {
        Self::Transient(cause.to_string())
    }

    pub fn is_over_quota(&self) -> bool {
        matches!(self, Self::Refused(status) if status.is_forbidden() && status.message.contains("exceeded quota"))
    }

    pub fn is_invalid(&self) -> bool {
        matches!(self, Self::Refused(status) if status.code == 422)
    }
}

impl From<kube::Error> for Error {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => match status.code {
                409 if !status.is_already_exists() => Self::Conflict,
                // A patch named the UID of an object that another has since replaced.
                422 if status.message.contains("metadata.uid: Invalid value") => Self::Conflict,
                401 | 408 | 429 | 500.. => Self::Transient(status.message),
                _ => Self::Refused(status),
            },
            other => Self::transient(other),
        }
    }
}

/// Each namespace has one of each, so that no kind of request queues behind another.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Pods and Secrets.
    Work,
    /// Statuses and events.
    Reports,
    DryRuns,
}

impl Lane {
    /// 32 requests keep an API server busy.
    pub fn width(self) -> usize {
        match self {
            Self::Work | Self::Reports => 32,
            Self::DryRuns => 8,
        }
    }
}

type Lanes = HashMap<(String, Lane), Weak<Semaphore>>;

#[derive(Clone)]
pub struct Gate {
    term: Term,
    metrics: Metrics,
    in_all: Arc<Semaphore>,
    lanes: Arc<Mutex<Lanes>>,
    paused_until: Arc<Mutex<Instant>>,
}

impl Gate {
    pub fn new(term: Term, metrics: Metrics) -> Self {
        Self {
            term,
            metrics,
            in_all: Arc::new(Semaphore::new(IN_ALL)),
            lanes: Arc::default(),
            paused_until: Arc::new(Instant::now().into()),
        }
    }

    pub async fn send<T>(
        &self,
        namespace: &str,
        lane: Lane,
        request: impl Future<Output = kube::Result<T>>,
    ) -> Result<T, Error> {
        let lane = self.semaphore(namespace, lane);
        let _permits = (lane.acquire().await, self.in_all.acquire().await);
        let paused_until = || self.paused_until.lock().unwrap_or_else(PoisonError::into_inner);
        let pause = Some(*paused_until()).filter(|&until| Instant::now() < until);
        if let Some(until) = pause {
            sleep_until(until).await;
        }
        if !self.term.holds() {
            return Err(Error::transient("the lease has run out"));
        }
        let answer = timeout(TIMEOUT, request).await.map_err(Error::transient);
        if let Ok(Err(kube::Error::Api(status))) = &answer
            && is_overloaded(status)
        {
            *paused_until() = Instant::now() + PAUSE;
        }
        let answer = answer.and_then(|it| Ok(it?));
        let [ok, refused, conflict, failed] = RESULTS;
        self.metrics.on_request(match &answer {
            Ok(_) => ok,
            Err(Error::Refused(_)) => refused,
            Err(Error::Conflict) => conflict,
            Err(Error::Transient(_)) => failed,
        });
        answer
    }

    fn semaphore(&self, namespace: &str, lane: Lane) -> Arc<Semaphore> {
        let key = (namespace.to_owned(), lane);
        let mut lanes = self.lanes.lock().unwrap_or_else(PoisonError::into_inner);
        lanes.get(&key).and_then(Weak::upgrade).unwrap_or_else(|| {
            let semaphore = Arc::new(Semaphore::new(lane.width()));
            lanes.retain(|_, in_use| in_use.strong_count() > 0);
            lanes.insert(key, Arc::downgrade(&semaphore));
            semaphore
        })
    }
}

/// A webhook or policy can answer 429 too, but that says nothing of the server's load.
fn is_overloaded(status: &Status) -> bool {
    status.code == 429 && !status.message.contains("denied")
}
