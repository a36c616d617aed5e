//! The program that runs inside a job's pods, and what the operator must know about it.

pub mod contract;
pub mod keys;
