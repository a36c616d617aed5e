//! A real Kubernetes on one machine, for Berth's demo, tests and benchmarks.

mod control_plane;
mod host;
mod operator;
mod simulated;
mod tools;
mod wait;
mod workspace;

pub use control_plane::{ControlPlane, NAMESPACE, RELEASE};
pub use host::command::Run;
pub use operator::{AGENT_IMAGE, Operator};
pub use rustix::process::Signal;
pub use simulated::{SimulatedNode, SimulatedNodes};
pub use wait::{wait_for, wait_for_within};
pub use workspace::{Program, repository};
