//! Replays a workload log through the operator's own planner, under a virtual clock.
//!
//! A [`Log`] and a [`Cluster`] make a [`Workload`]. To [`replay`] that under a [`Policy`] gives a
//! [`Schedule`], and a [`Report`] compares schedules.

mod cluster;
mod figures;
mod policy;
mod replay;
mod report;
mod swf;
mod text;
mod workload;

pub use self::{
    cluster::{Cluster, ClusterError},
    policy::Policy,
    replay::{Schedule, replay},
    report::Report,
    swf::{Log, SwfError},
    text::read_text,
    workload::Workload,
};
