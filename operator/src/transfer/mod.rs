//! Moving data into and out of an ensemble. The work is done by the `zabra` command in Jobs, so
//! that the operator never holds a tree or a bucket's keys.

pub mod backup;
pub mod bootstrap;
mod job;
mod outcome;
pub mod pruning;
pub mod record;
pub mod schedule;
#[cfg(test)]
mod testing;

pub use outcome::{Outcome, error_in};
