//! One member of an ensemble, with no I/O of its own.
//!
//! ```text
//!  clients <-> Worker --submissions--> Core <-> peers
//!                 ^                     | \
//!                 +------- mail --------+  +--> journal, snapshots
//! ```
//!
//! Each [`Worker`] owns some connections, their order and their watches, and answers reads from
//! the [`Shared`] tree. The one [`Core`] runs the protocol and is the tree's only writer. They may
//! run on one thread or on several, and must be given the same monotonic clock.
//!
//! [`startup::open`] and [`Maintenance`] hold the policy for the data directories. They block on
//! the [`Disk`](zabra_store::Disk) that they are given.

mod changes;
mod core;
mod counters;
mod mail;
mod maintenance;
mod read;
mod request;
mod settings;
mod shared;
pub mod startup;
mod state;
mod worker;

use std::time::Duration;

pub use crate::core::{AdminId, Boot, Core, Output, Snapshot};
pub use crate::counters::{Counters, Histogram, Limit, Traffic};
pub use crate::mail::{ConnectionId, Mode, Submission};
pub use crate::maintenance::{Maintenance, Task, TaskOutcome};
pub use crate::settings::Settings;
pub use crate::shared::Shared;
pub use crate::state::{Recovery, State};
pub use crate::worker::{ConnectionStats, ConnectionView, Entropy, WatchCounts, Worker};

#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Since the process started.
    pub monotonic: Duration,
    /// Since 1970. It stamps nodes and ages TTLs, and may jump.
    pub wall_ms: i64,
}
