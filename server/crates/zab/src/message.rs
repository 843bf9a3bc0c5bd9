//! What members say to each other. The network may lose, delay and reorder messages, but does
//! not repeat them.

use std::convert::Infallible;
use std::sync::Arc;

use bytes::Bytes;
use postcard::{DeserializerError, UnexpectedEnd};
use serde::{Deserialize, Serialize};

use crate::profile::Profile;
use crate::{
    Checkpoint, ClusterVersion, DiskId, EnsembleId, Epoch, MemberId, Membership, Proposal, Zxid,
};

/// One message between members.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Envelope {
    pub(crate) disk: DiskId,
    pub(crate) lineage: Lineage,
    pub(crate) message: Message,
    /// Since version 2. It comes last because version 1 ignores trailing bytes.
    pub(crate) profile: Option<Arc<Profile>>,
}

impl Envelope {
    /// Reads a message that arrived on a connection with the negotiated `version`.
    pub fn decode(
        payload: &[u8],
        version: ClusterVersion,
    ) -> Result<Self, DeserializerError<UnexpectedEnd, Infallible>> {
        if version > ClusterVersion::FIRST {
            return postcard::from_bytes(payload);
        }
        let (disk, lineage, message) = postcard::from_bytes(payload)?;
        Ok(Self { disk, lineage, message, profile: None })
    }
}

/// Whose data a member holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Lineage {
    /// From the latest logged membership.
    pub ensemble: Option<EnsembleId>,
    /// The founding is known to have committed. Until then a rival founding could undo it.
    pub settled: bool,
    /// Absent from an empty disk.
    pub seed: Option<Zxid>,
}

impl Lineage {
    pub fn conflicts_with(self, other: Self) -> bool {
        differ(self.seed, other.seed) || (other.settled && self.overrules(other))
    }

    /// Whether `other` may still join this member's ensemble, but has no say over this member.
    pub fn overrules(self, other: Self) -> bool {
        self.settled && differ(self.ensemble, other.ensemble)
    }
}

fn differ<T: PartialEq>(a: Option<T>, b: Option<T>) -> bool {
    a.zip(b).is_some_and(|(a, b)| a != b)
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Message {
    Notice(Notice),
    /// For a member that may never have heard of the leader, or of the ensemble.
    Hint(Arc<Membership>),
    /// Asks for a promise. Members that have a leader ignore it unless that leader sanctioned it.
    Claim {
        epoch: Epoch,
        last: Zxid,
        sanctioned: bool,
    },
    Promise {
        epoch: Epoch,
    },
    /// From a leader to a member that it has no link to.
    Invite {
        epoch: Epoch,
    },
    /// Opens a link, from a member whose history may match the leader's up to `last`.
    Follow {
        epoch: Epoch,
        link: LinkId,
        last: Zxid,
    },
    Down {
        link: LinkId,
        sequence: u64,
        body: Down,
    },
    Up {
        link: LinkId,
        sequence: u64,
        body: Up,
    },
}

/// Repeated by a member that has no leader. It serves as a pre-vote: nobody raises the epoch
/// until a quorum's notices show that the claim would succeed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Notice {
    pub last: Zxid,
    pub promised: Epoch,
    /// The sender would stand for election.
    pub contender: bool,
    /// Whose notices the sender receives.
    pub hears: Vec<MemberId>,
    pub membership: Option<Arc<Membership>>,
    pub roster: Option<Roster>,
}

/// Whom an unfounded member would found an ensemble with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Roster {
    pub voters: Vec<MemberId>,
    pub majority_suffices: bool,
}

/// Names one unbroken, numbered exchange between a follower and its leader. Either side ends it
/// at the first gap, and the follower opens another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LinkId(pub(crate) u64);

/// From leader to follower.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Down {
    /// Proposals will follow on from `keep`, or without it a snapshot will. Whatever the follower
    /// forwarded on earlier links is in the history up to `target`, or never will be.
    Welcome {
        keep: Option<Zxid>,
        target: Zxid,
    },
    /// Also the heartbeat.
    Broadcast {
        proposals: Vec<Proposal>,
        committed: Zxid,
        round: u64,
    },
    SnapshotChunk(Bytes),
    SnapshotEnd(Checkpoint),
    TakeOver,
    Reply(Bytes),
}

/// From follower to leader.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Up {
    Ack(Ack),
    Request(Bytes),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Ack {
    /// The end of the leader's history that is on the follower's disk.
    pub durable: Zxid,
    pub round: u64,
    pub snapshot_chunks: u64,
}
