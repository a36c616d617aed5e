//! What a pass says of one job.

use std::sync::Arc;

use berth_crds::{
    Reason, Walltime,
    hpc_job::{Charge, NodeShare, Placed, Promise},
};
use k8s_openapi::jiff::Timestamp;

use crate::{
    model::{job::LiveJob, order::Order, pod::Pod, profile::Profile},
    policy::Route,
};

#[derive(Clone, Debug)]
pub enum Verdict {
    Start(Start),
    Wait(Waiting),
    /// Its pods can never be created, in the server's words.
    Invalid(String),
    /// A running job may have the longer walltime of its spec.
    Extend,
    /// It may not, for a reason in a word and in a sentence.
    RefuseExtension(Reason, String),
    /// A running job is to make way, and gets SIGTERM at this time.
    Preempt(Timestamp),
}

#[derive(Clone, Debug)]
pub struct Start {
    pub allocation: Vec<NodeShare>,
    pub placed: Placed,
    pub walltime: Option<Walltime>,
    pub route: Arc<Route>,
    pub user: String,
    pub charge: Charge,
    pub profile: Arc<Profile>,
    /// For guests, where each of their pods goes.
    pub seats: Vec<Placing>,
}

#[derive(Clone, Debug)]
pub struct Placing {
    pub pod: Arc<Pod>,
    pub node: String,
    pub cores: f64,
}

#[derive(Clone, Debug)]
pub struct Waiting {
    pub reason: Reason,
    pub message: Arc<str>,
    /// Whether waiting alone will get it started.
    pub can_run: bool,
    /// With the profile for which the room is kept.
    pub promise: Option<(Arc<Promise>, Arc<Profile>)>,
    /// Why it has no promise, though it is owed one.
    pub unpromised: Option<&'static str>,
    /// Why its promise last had to move.
    pub moved: Option<Arc<str>>,
    /// The nodes that it asks an autoscaler for.
    pub order: Option<Arc<Order>>,
}

impl Waiting {
    /// A job that is kept out of the plan.
    pub fn new(reason: Reason, message: impl Into<Arc<str>>) -> Self {
        let message = message.into();
        Self {
            reason,
            message,
            can_run: false,
            promise: None,
            unpromised: None,
            moved: None,
            order: None,
        }
    }

    /// Whether it adds nothing at all. A promise or an order may rest on a newer profile.
    pub fn is_old_news(&self, before: &Self) -> bool {
        self.promise.is_none()
            && self.order.is_none()
            && before.order.is_none()
            && self.gist() == before.gist()
    }

    fn gist(&self) -> impl PartialEq {
        let Self { reason, message, can_run, promise, unpromised, moved, order: _ } = self;
        (reason, message, can_run, promise.as_ref().map(|(promise, _)| promise), unpromised, moved)
    }
}

impl Verdict {
    pub fn wait(reason: Reason, message: impl Into<Arc<str>>) -> Self {
        Self::Wait(Waiting::new(reason, message))
    }

    /// Whether it would leave the job's status as the other does.
    pub fn repeats(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Wait(a), Self::Wait(b)) => a.gist() == b.gist(),
            (Self::RefuseExtension(_, a), Self::RefuseExtension(_, b)) => a == b,
            _ => false,
        }
    }
}

/// A running job's deadline, with any extension or notice that its status does not show yet.
pub fn granted_deadline(job: LiveJob, verdict: Option<&Verdict>) -> Option<Timestamp> {
    match verdict {
        Some(Verdict::Extend) => job.wanted_deadline().or(job.deadline()),
        Some(&Verdict::Preempt(notice)) => job.deadline().into_iter().chain([notice]).min(),
        _ => job.deadline(),
    }
}
