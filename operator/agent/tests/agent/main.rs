//! Drives the real binary on loopback addresses, with no MPI and no root.

mod access;
mod batch;
mod gang;
mod harness;
mod install;
mod launch;
mod limits;
mod output;
mod run;
mod termination;
mod visit;
mod warning;
