//! The operator's tests that need no cluster. Those that do are in `e2e/`.

mod certificates;
mod fixture;
mod generated;
mod network_policy;
mod rendering;
mod revocation;
mod simulation;
mod users;
