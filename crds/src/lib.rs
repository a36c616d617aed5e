//! Berth's API, `berth.dev/v1alpha1`. The CRDs, with their validation, are generated from these
//! types, so doc comments here are what `kubectl explain` prints.

#![expect(clippy::duplicated_attributes, reason = "it misreads the repeated keys of printcolumn")]

pub mod account;
pub mod hostlist;
pub mod hpc_job;
pub mod indices;
pub mod labels;
pub mod license;
pub mod limits;
pub mod manifests;
pub mod node_class;
pub mod percent;
pub mod quantity;
pub mod queue;
mod reference;
pub mod reservation;
mod schema;
pub mod walltime;

pub use account::{Account, AccountSpec, AccountStatus};
pub use hostlist::HostList;
pub use hpc_job::{Dialect, HpcJob, HpcJobSpec, HpcJobStatus, Launch, Phase, Reason};
pub use indices::{IndexList, Indices};
pub use license::{License, LicenseSpec, LicenseStatus};
pub use node_class::{NodeClass, NodeClassSpec, NodeClassStatus};
pub use percent::Percent;
pub use queue::{Queue, QueueSpec, QueueStatus};
pub use reservation::{Reservation, ReservationSpec, ReservationStatus};
pub use walltime::{Delay, Walltime};
