//! What the protocol asks to have stored, and what it expects back after a restart.

use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::version::{EncodedPayload, optional_membership};
use crate::{ClusterVersion, DiskId, Epoch, Membership, Zxid};

/// The unit of replication: stored, acknowledged, committed and truncated whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// The zxid of the proposal before this one.
    pub prev: Zxid,
    /// The last zxid that this proposal covers.
    pub zxid: Zxid,
    pub payload: Payload,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "EncodedPayload", into = "EncodedPayload")]
pub enum Payload {
    /// Takes effect as soon as it is logged. Every epoch opens with one at counter zero, which
    /// is ZAB's `NEWLEADER`: since it sits in the log, it cannot be durable before the history.
    Membership(Arc<Membership>),
    /// One transaction for each zxid in `prev + 1 ..= zxid`.
    Transactions(Bytes),
}

impl Proposal {
    /// What the proposal counts against limits on memory and traffic.
    pub fn weight_bytes(&self) -> usize {
        const OVERHEAD_BYTES: usize = 96;
        match &self.payload {
            Payload::Membership(membership) => OVERHEAD_BYTES * (1 + membership.members.len()),
            Payload::Transactions(bytes) => OVERHEAD_BYTES + bytes.len(),
        }
    }
}

/// An entry of the append-only journal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Record {
    /// The directory's id from here on.
    Disk(DiskId),
    /// A promise to follow no leader of an earlier epoch.
    Promise(Epoch),
    /// Replaces whatever followed `prev`, so truncation needs no record of its own. After a
    /// snapshot from the leader, `prev` is that snapshot's zxid and is not in the journal.
    Proposal(Proposal),
    /// The history up to this proposal or snapshot is committed.
    Committed(Zxid),
}

impl Record {
    /// The cluster version that a reader must support.
    pub fn required_version(&self) -> ClusterVersion {
        match self {
            Self::Proposal(Proposal { payload: Payload::Membership(membership), .. }) => {
                membership.cluster_version
            }
            _ => ClusterVersion::FIRST,
        }
    }
}

/// The protocol's share of a snapshot.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub zxid: Zxid,
    /// Absent from an empty directory and from a seed.
    #[serde(with = "optional_membership")]
    pub membership: Option<Arc<Membership>>,
}

impl Checkpoint {
    /// The cluster version that a reader must support.
    pub fn required_version(&self) -> ClusterVersion {
        self.membership.as_ref().map(|membership| membership.cluster_version).unwrap_or_default()
    }
}

/// A data directory's state at start.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Recovered {
    /// Absent on first use.
    pub disk: Option<DiskId>,
    pub promised: Epoch,
    /// The end of the history that is known to be committed, all of which has been applied.
    pub committed: Checkpoint,
    /// The unbroken run of proposals after `committed`.
    pub tail: Vec<Proposal>,
}

impl Recovered {
    /// The membership in force, which is the latest logged.
    pub fn membership(&self) -> Option<&Arc<Membership>> {
        let logged = self.tail.iter().rev().find_map(|proposal| match &proposal.payload {
            Payload::Membership(membership) => Some(membership),
            Payload::Transactions(_) => None,
        });
        logged.or(self.committed.membership.as_ref())
    }
}
