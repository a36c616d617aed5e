//! Berth's planner: a pure function from a [`Snapshot`] of the cluster to a [`Plan`].
//!
//! It knows amounts and times, and nothing of Kubernetes. The same snapshot always gives the same
//! plan, and [`audit`] checks any plan without sharing the planner's logic.

mod audit;
mod pack;
mod plan;
mod planner;
mod resources;
mod snapshot;
mod time;
mod timeline;

pub use self::{
    audit::{Violation, audit},
    plan::{Decision, Plan, Share, Shield, Wait},
    planner::plan,
    resources::{Demand, ResourceId, Resources},
    snapshot::{Hold, Job, Node, NodeId, NodeSet, Quota, QuotaId, Shape, ShapeId, Snapshot},
    time::Time,
};
