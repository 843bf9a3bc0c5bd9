//! Moving data in from Apache ZooKeeper and back out, and checking that it arrived.

mod apache_directory;
pub mod diff;
pub mod export;
pub mod import;
mod members;
pub mod progress;
mod requirements;
pub mod seed;
