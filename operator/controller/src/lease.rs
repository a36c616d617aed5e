//! Leader election on a Lease.
//!
//! The crates for this compare the lease's time with the local wall clock, and do not say how long
//! a leader may go on writing. Here both sides count on their own monotonic clocks.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::Result;
use k8s_openapi::{
    api::coordination::v1::Lease, apimachinery::pkg::apis::meta::v1::MicroTime, jiff::Timestamp,
};
use kube::{Api, Client, api::PostParams};
use tokio::{
    sync::watch,
    time::{sleep, sleep_until, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;
use tracing::{info, warn};

use crate::{Settings, health::Readiness};

pub const NAME: &str = "berth";

/// One unbroken spell of leadership.
#[derive(Clone)]
pub struct Term(Arc<watch::Sender<Instant>>);

impl Term {
    /// Whether it is still safe to write. A process that was frozen finds that it is not.
    pub fn holds(&self) -> bool {
        Instant::now() < *self.0.borrow()
    }
}

pub struct Election {
    leases: Api<Lease>,
    identity: String,
    duration: Duration,
    /// The lease as another holder left it, and when it was first seen so.
    observed: Option<(Lease, Instant)>,
    /// The lease as this one last wrote it, so that a renewal takes one request.
    written: Option<Lease>,
    /// After a term it leaves its last writes the time to land, as any successor would.
    rests_until: Instant,
}

impl Election {
    pub fn new(client: Client, settings: &Settings) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| NAME.into());
        Self {
            leases: Api::namespaced(client, &settings.namespace),
            identity: format!("{host}-{:08x}", fastrand::u32(..)),
            duration: settings.lease_duration,
            observed: None,
            written: None,
            rests_until: Instant::now(),
        }
    }

    pub async fn win(&mut self, ready: &Readiness) -> Term {
        info!(identity = self.identity, "waiting for the lease");
        sleep_until(self.rests_until.into()).await;
        loop {
            let claimed = self.claim().await;
            ready.set(claimed.is_ok());
            if let Ok(Some(safe_until)) = claimed {
                return Term(Arc::new(watch::Sender::new(safe_until)));
            }
            sleep(self.duration / 15).await;
        }
    }

    /// Keeps the lease until it is lost, or until `done`, when it is handed back.
    pub async fn hold(mut self, term: Term, done: CancellationToken) -> Self {
        match done.run_until_cancelled(self.renew(&term)).await {
            Some(()) => {
                warn!("lost the lease; standing by");
                self.rests_until = Instant::now() + self.duration / 3;
            }
            None => self.resign().await,
        }
        self
    }

    async fn renew(&mut self, term: &Term) {
        loop {
            let ends = *term.0.borrow();
            let renewal = async {
                sleep(self.duration / 8).await;
                if term.holds() { self.claim().await } else { Ok(None) }
            };
            let Ok(claimed) = timeout_at(ends.into(), renewal).await else { return };
            match claimed {
                Ok(Some(safe_until)) if term.holds() => drop(term.0.send_replace(safe_until)),
                Ok(_) => return,
                Err(_) => {}
            }
        }
    }

    /// Frees the lease, so that a successor need not wait for it to expire.
    async fn resign(&self) {
        let release = async {
            let mut lease = self.leases.get(NAME).await?;
            if lease.spec.get_or_insert_default().holder_identity.take().as_ref()
                == Some(&self.identity)
            {
                self.leases.replace(NAME, &PostParams::default(), &lease).await?;
            }
            Ok(())
        };
        patiently(self.duration, release).await.ok();
    }

    /// Takes or renews the lease if it can, and says until when writing is safe.
    async fn claim(&mut self) -> Result<Option<Instant>> {
        // The last third is the margin for writes that are on their way when the term ends.
        let safe_until = Instant::now() + self.duration * 2 / 3;
        let claimed = patiently(self.duration, self.write_if_free()).await?;
        Ok(claimed.then_some(safe_until))
    }

    async fn write_if_free(&mut self) -> kube::Result<bool> {
        if let Some(own) = self.written.take() {
            match self.write(Some(own)).await {
                Err(kube::Error::Api(status)) if status.is_conflict() || status.is_not_found() => {}
                renewed => return renewed.map(|()| true),
            }
        }
        let existing = self.leases.get_opt(NAME).await?;
        if existing.as_ref().is_some_and(|lease| !self.is_free(lease)) {
            return Ok(false);
        }
        self.write(existing).await.map(|()| true)
    }

    async fn write(&mut self, existing: Option<Lease>) -> kube::Result<()> {
        let mut lease = existing.clone().unwrap_or_default();
        lease.metadata.name = Some(NAME.into());
        let spec = lease.spec.get_or_insert_default();
        spec.renew_time = Some(MicroTime(Timestamp::now()));
        spec.lease_duration_seconds = self.duration.as_secs().try_into().ok();
        if spec.holder_identity.replace(self.identity.clone()).as_ref() != Some(&self.identity) {
            spec.acquire_time.clone_from(&spec.renew_time);
        }
        // Either write fails if a rival's came first.
        self.written = Some(match existing {
            Some(_) => self.leases.replace(NAME, &PostParams::default(), &lease).await?,
            None => self.leases.create(&PostParams::default(), &lease).await?,
        });
        Ok(())
    }

    fn is_free(&mut self, lease: &Lease) -> bool {
        let Some(spec) = &lease.spec else { return true };
        if spec.holder_identity.as_ref().is_none_or(|it| it.is_empty() || *it == self.identity) {
            return true;
        }
        self.observed.take_if(|(before, _)| before.spec != lease.spec);
        let (_, since) = self.observed.get_or_insert_with(|| (lease.clone(), Instant::now()));
        since.elapsed().as_secs() >= spec.lease_duration_seconds.unwrap_or(0).unsigned_abs().into()
    }
}

/// Waits for a request for as long as still leaves time for another.
async fn patiently<T>(
    lease_duration: Duration,
    request: impl Future<Output = kube::Result<T>>,
) -> Result<T> {
    let answer = async { anyhow::Ok(timeout(lease_duration / 3, request).await??) };
    answer.await.inspect_err(|error| warn!(%error, "cannot update the lease"))
}
