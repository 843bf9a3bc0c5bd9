//! Tests of the tree through its public interface.

mod against_model;
mod harness;
mod import;
mod limits;
mod managed;
mod model;
mod semantics;
mod stored;
