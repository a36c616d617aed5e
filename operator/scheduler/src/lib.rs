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
mod fairness;
mod forecast;
mod hardware;
mod history;
mod order;
mod outlook;
mod place;
mod plan;
mod planner;
mod resources;
mod slowness;
mod snapshot;
mod terms;
mod time;
mod timeline;
mod topology;

pub use self::{
    audit::{Violation, audit},
    board::Calendar,
    explain::{Explainer, Wait},
    fairness::{LONG_QUEUE, Party, PartyId, Usage},
    forecast::forecast,
    hardware::{Hardware, Scarcity, SpillLimit, Wishes},
    history::{Guess, History, Request},
    order::{Order, Priority},
    outlook::Outlook,
    place::Choice,
    plan::{Booking, Breach, Decision, Firmness, NoPromise, Plan, Refusal, Share, Shield},
    planner::{MAX_PROMISES, plan},
    resources::{Demand, ResourceId, Resources},
    slowness::{Evidence, Lap, Peers, Slowness, Suspects, WITNESSES},
    snapshot::{
        Extension, Hold, Job, Node, NodeId, NodeSet, Owed, Quota, QuotaId, Reservation,
        ReservationId, Shape, ShapeId, Snapshot, Victim,
    },
    terms::{Spill, Stranding, Terms},
    time::{Span, Time},
    topology::{Level, Step, Topology},
};
