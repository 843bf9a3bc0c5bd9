//! Who belongs to an ensemble, and what makes a quorum of it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{Address, ClusterVersion, DiskId, EnsembleId, MemberId, MemberSpec, Zxid};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Role {
    Voter,
    /// Receives the history and serves clients, but takes no part in quorums.
    Observer,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Member {
    pub role: Role,
    pub address: Address,
    /// The disk that casts this voter's vote. A voter with none still counts towards the
    /// quorum's size. Observers have none.
    pub disk: Option<DiskId>,
    /// A reconfiguration set the address, so zoo.cfg no longer overrides it.
    pub pinned: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Membership {
    pub ensemble: EnsembleId,
    /// The zxid of the imported or restored data that the ensemble was founded on, or zero.
    pub seed: Zxid,
    /// The zxid of the latest change.
    pub version: Zxid,
    pub members: BTreeMap<MemberId, Member>,
    /// Disks that once voted and never will again.
    pub retired: BTreeSet<DiskId>,
    /// Log entries and checkpoints encode this beside the other fields. Gossip omits it.
    #[serde(skip)]
    pub cluster_version: ClusterVersion,
}

/// A member that a founding grant names.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Founder {
    pub id: MemberId,
    pub disk: DiskId,
    pub address: Address,
}

/// A reconfiguration. The leader carries it out one safe step at a time.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change {
    /// Members to add, or whose role or address changes.
    pub joining: Vec<MemberSpec>,
    pub leaving: Vec<MemberId>,
    /// Refuse the change unless the membership has this version.
    pub if_version: Option<Zxid>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum ChangeError {
    #[error("this member is not the leader")]
    NotLeader,
    #[error("another membership change is in progress")]
    InProgress,
    #[error("the membership is at version {current}")]
    StaleVersion { current: Zxid },
    #[error("the change would leave no voter")]
    NoVoters,
    #[error("members {0} and {1} would share an address")]
    SharedAddress(MemberId, MemberId),
    #[error("member {0} did not catch up with the leader")]
    NotCaughtUp(MemberId),
    #[error("too few of the new voters are up to form a quorum")]
    NoQuorum,
}

/// One member's contribution to [`Membership::unanimous_value`].
pub(crate) struct VoterReport<T> {
    pub id: MemberId,
    pub disk: DiskId,
    pub is_copy: bool,
    pub value: T,
}

impl Membership {
    pub fn voters(&self) -> impl Iterator<Item = MemberId> + '_ {
        self.members.iter().filter(|(_, member)| member.role == Role::Voter).map(|(id, _)| *id)
    }

    /// Whether `id` counts towards the quorum's size, whether or not its disk has been admitted.
    pub fn is_voter(&self, id: MemberId) -> bool {
        self.members.get(&id).is_some_and(|member| member.role == Role::Voter)
    }

    /// Whether this is a standalone server, which publishes no configuration.
    pub fn is_standalone(&self) -> bool {
        self.members.len() == 1 && self.members.values().all(|m| m.address.peer_port == 0)
    }

    /// False for a standalone server whose zoo.cfg had none, and which so has no myid of its own.
    pub fn has_server_lines(&self) -> bool {
        !self.is_standalone() || self.members.values().any(|m| m.address.election_port != 0)
    }

    pub fn quorum_size(&self) -> usize {
        self.voters().count() / 2 + 1
    }

    /// Whether member `id` has a vote while it runs on `disk`.
    pub fn votes(&self, id: MemberId, disk: DiskId) -> bool {
        self.members.get(&id).is_some_and(|member| member.disk == Some(disk))
    }

    /// Whether member `id` may serve clients from `disk`.
    pub fn admits(&self, id: MemberId, disk: DiskId) -> bool {
        self.votes(id, disk) || self.members.get(&id).is_some_and(|m| m.role == Role::Observer)
    }

    /// The greatest value that a quorum has reached, given at most one report for each member.
    pub fn quorum_value<T: Ord>(
        &self,
        reports: impl IntoIterator<Item = (MemberId, DiskId, T)>,
    ) -> Option<T> {
        let counted = reports.into_iter().filter(|(id, disk, _)| self.votes(*id, *disk));
        let mut values: Vec<T> = counted.map(|(_, _, value)| value).collect();
        values.sort_unstable_by(|a, b| b.cmp(a));
        values.into_iter().nth(self.quorum_size() - 1)
    }

    pub fn is_quorum(&self, members: impl IntoIterator<Item = (MemberId, DiskId)>) -> bool {
        self.quorum_value(members.into_iter().map(|(id, disk)| (id, disk, ()))).is_some()
    }

    /// The least value among all voters, if each has reported from some disk, and those that have
    /// their vote or run on a copied directory are a majority. A copy may have lost promises and
    /// proposals, so it counts only together with every other voter.
    pub(crate) fn unanimous_value<T: Ord>(
        &self,
        reports: impl IntoIterator<Item = VoterReport<T>>,
    ) -> Option<T> {
        let reports: Vec<_> =
            reports.into_iter().filter(|report| self.is_voter(report.id)).collect();
        let with_data = reports.iter().filter(|r| r.is_copy || self.votes(r.id, r.disk)).count();
        let is_unanimous =
            reports.len() == self.voters().count() && with_data >= self.quorum_size();
        reports.into_iter().map(|report| report.value).min().filter(|_| is_unanimous)
    }

    /// Every storage id that votes or has voted. Only members know these.
    pub(crate) fn storage_ids(&self) -> impl Iterator<Item = DiskId> + '_ {
        self.members.values().filter_map(|member| member.disk).chain(self.retired.iter().copied())
    }

    pub fn specs(&self) -> impl Iterator<Item = MemberSpec> + '_ {
        self.members.iter().map(|(id, member)| MemberSpec {
            id: *id,
            role: member.role,
            address: member.address.clone(),
        })
    }

    /// The text of `/zookeeper/config`.
    pub fn config_text(&self) -> String {
        let lines: String = self.specs().map(|spec| format!("{spec}\n")).collect();
        format!("{lines}version={:x}", self.version.0)
    }
}
