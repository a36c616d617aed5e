//! A real Kubernetes on one machine, for Berth's demo, tests and benchmarks.
//!
//! A [`ControlPlane`] is an API server alone, to which [`SimulatedNodes`] and an [`Operator`] can be
//! added. A [`Cluster`] has real kubelets too, and needs root.

pub mod bench;
mod browser;
mod cluster;
mod control_plane;
mod debian;
pub mod demo;
pub mod faults;
mod host;
mod image;
mod operator;
pub mod release;
mod simulated;
mod tools;
mod wait;
mod workspace;

pub use browser::Browser;
pub use cluster::Cluster;
pub use control_plane::{Component, ControlPlane, NAMESPACE, RELEASE};
pub use debian::Stack;
pub use host::command::Run;
pub use host::progress;
pub use host::running::Running;
pub use image::{BERTH_IMAGE, BUSYBOX_IMAGE, Image, OPENMPI_IMAGE};
pub use operator::Operator;
pub use rustix::process::Signal;
pub use simulated::{EXIT_WITH, RUN_FOR, SimulatedNode, SimulatedNodes};
pub use tools::{flux, lua, promtool, tools};
pub use wait::{wait_for, wait_for_within};
pub use workspace::{Program, repository};
