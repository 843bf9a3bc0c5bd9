//! Tests of real processes, against Apache ZooKeeper and on kind.

#[cfg(feature = "kind")]
pub mod kind;
pub mod loopback;
