//! Replays a workload log through the operator's own planner, under a virtual clock.
//!
//! A [`Log`] and a [`Cluster`] make a [`Workload`]. To [`replay`] that under a [`Policy`] gives a
//! [`Schedule`], and a [`Report`] compares schedules.

mod cluster;
mod figures;
mod policy;
mod replay;
mod report;
mod schedule;
mod swf;
mod text;
mod workload;
mod yaml;

pub use self::{
    cluster::{Cluster, ClusterError, read_placement},
    figures::{Figures, extra_domains},
    policy::Policy,
    replay::replay,
    report::Report,
    schedule::{Attempt, Fate, Schedule},
    swf::{Log, Record, SwfError},
    text::{read_exact_text, read_text},
    workload::{Job, Workload},
    yaml::read_object,
};
