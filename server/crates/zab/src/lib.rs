//! ZooKeeper Atomic Broadcast, with no I/O of its own. [`Node`] is the entry point.
//!
//! | Phase | Module |
//! |---|---|
//! | Election and discovery | `election`, `electorate` |
//! | Synchronisation by diff, truncation or snapshot | `follower`, `leader::link` |
//! | Broadcast | `leader`, `follower` |
//! | Membership change | `leader::reconfiguration`, `leader::resize`, `leader::steps` |

mod address;
mod book;
mod config;
mod durability;
mod election;
mod electorate;
mod follower;
mod history;
mod ids;
mod leader;
mod local;
mod membership;
mod message;
mod node;
mod output;
mod patience;
mod profile;
mod record;
mod service;
mod status;
mod version;

pub use address::{Address, ClientAddress, MemberSpec, ServerLineError};
pub use config::{BootstrapBlock, Config, Founding, Limits};
pub use ids::{DiskId, EnsembleId, Epoch, MemberId, Zxid};
pub use membership::{Change, ChangeError, Founder, Member, Membership, Role};
pub use message::{Envelope, LinkId};
pub use node::Node;
pub use output::{Output, SnapshotChunks, Transfer};
pub use record::{Checkpoint, Payload, Proposal, Record, Recovered};
pub use service::{Barrier, Service};
pub use status::{FollowerStatus, Progress, State};
pub use version::ClusterVersion;
