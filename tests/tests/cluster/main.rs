//! Berth against a real Kubernetes. `controller` has simulated nodes, and `kubelets` real ones.

mod controller;
mod jobs;
mod kubelets;
mod terminal;
