//! Berth's planner: a pure function from a [`Snapshot`] of the cluster to a [`Plan`].
//!
//! It knows amounts and times, and nothing of Kubernetes. The same snapshot always gives the same
//! plan, and [`audit`] checks any plan without sharing the planner's logic.
//!
//! [`plan`] does only what starts and promises need. The words for the jobs that are left come
//! afterwards, from an [`Explainer`] and a [`forecast`].

mod audit;
mod board;
mod explain;
mod forecast;
mod history;
mod order;
mod pack;
mod plan;
mod planner;
mod resources;
mod snapshot;
mod time;
mod timeline;

pub use self::{
    audit::{Violation, audit},
    explain::{Explainer, Wait},
    forecast::forecast,
    history::{Guess, History, Request},
    order::{Order, Priority},
    plan::{Booking, Breach, Decision, Firmness, NoPromise, Plan, Refusal, Share, Shield},
    planner::{MAX_PROMISES, plan},
    resources::{Demand, ResourceId, Resources},
    snapshot::{
        Extension, Hold, Job, Node, NodeId, NodeSet, Quota, QuotaId, Reservation, ReservationId,
        Shape, ShapeId, Snapshot,
    },
    time::{Span, Time},
};
