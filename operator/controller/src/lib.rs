//! Berth's operator. Data flows one way:
//!
//! 1. Watches feed the `index`, which holds the cluster as the `model` sees it.
//! 2. `schedule` turns the index into the planner's snapshot, by the site's `policy`, and its plan
//!    into a verdict a job.
//! 3. `lifecycle` turns a job, its pods and its verdict into the next step.
//! 4. The `executor` carries steps out, and decides nothing.
//!
//! The `engine` drives this loop for as long as the process holds the `lease`.

mod admission;
mod backoff;
mod books;
mod client;
mod dependencies;
mod engine;
mod executor;
mod extender;
mod gang;
mod health;
mod index;
mod layout;
mod lease;
mod lifecycle;
mod metrics;
mod model;
mod operator;
pub mod policy;
mod schedule;
mod settings;
mod setup;
mod uninstall;

pub use self::{
    client::connect,
    gang::{
        output::{is_on_a_volume, mounts_over},
        script::interpreter,
        task_cpu,
    },
    layout::{Layout, Manifests},
    lifecycle::conditions::walltime_refusal,
    model::{array::load as active_indices, lap::digest, reservation::windows_of},
    operator::run,
    schedule::count,
    settings::Settings,
    uninstall::clean_up,
};
