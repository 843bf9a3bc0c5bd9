//! What a member is told at start.

use std::time::Duration;

use crate::{Address, ClusterVersion, MemberId, MemberSpec, Membership, Role, Zxid};

#[derive(Clone, Debug)]
pub struct Config {
    pub id: MemberId,
    /// The server lines of zoo.cfg.
    pub listed: Vec<MemberSpec>,
    /// The membership version that `listed` was written for, if it is from a dynamic file.
    pub listed_version: Option<Zxid>,
    /// The membership follows the server lines that a quorum lists, rather than `reconfig`.
    pub follows_listed: bool,
    /// Apache ZooKeeper would run this zoo.cfg as a standalone server.
    pub is_standalone: bool,
    /// Published for a member that no server line gives another host than a wildcard address.
    pub hostname: String,
    pub founding: Founding,
    pub bootstrap_block: Option<BootstrapBlock>,
    /// The data directory is a copy, so it may have lost promises and acknowledged proposals.
    pub is_copy: bool,
    /// The simulator lowers this to run members of an earlier release.
    pub supported_version: ClusterVersion,
    /// The cluster version does not rise above this.
    pub pinned_version: Option<ClusterVersion>,
    pub heartbeat: Duration,
    /// The silence after which a leader or a follower is given up.
    pub failure_timeout: Duration,
    pub limits: Limits,
}

/// What it takes to found an ensemble. Empty disks alone never do: they may have been wiped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Founding {
    /// Every listed voter is present and unfounded.
    AllListed,
    /// The same, or a majority that all hold Apache's `initialize` file, as this member does.
    Initialize,
    /// An administrator names the founders' disks.
    Grant,
}

/// Why an empty member bootstraps no ensemble, and only joins one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum BootstrapBlock {
    #[error("it has quarantined files (*.damaged)")]
    QuarantinedFiles,
    #[error("it has heard from an ensemble")]
    EnsembleSeen,
    /// Unlike the others, this ends at a restart.
    #[error("server {0} of release 0.1.0, which zoo.cfg does not list, has called it")]
    UnlistedCaller(MemberId),
    #[error("db.autocreate=false, and dataDir has no file named `initialize`")]
    AutocreateDisabled,
}

/// The simulator lowers these to reach rare paths with little data.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Applied history kept in memory, so that a follower can catch up without a snapshot.
    pub history_bytes: usize,
    /// The same, while a connected follower still needs it.
    pub history_bytes_max: usize,
    /// Proposals sent to a follower and not yet durable there.
    pub window_bytes: usize,
    /// Proposals queued for the leader's own disk, past which commits wait for that disk.
    pub unstored_bytes: usize,
    /// The zxid counter at which the leader opens a new epoch.
    pub counter: u32,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            history_bytes: 8 << 20,
            history_bytes_max: 256 << 20,
            window_bytes: 8 << 20,
            unstored_bytes: 32 << 20,
            // A margin, so that no slip at the limit could carry into the epoch.
            counter: u32::MAX - 1024,
        }
    }
}

impl Config {
    pub fn new(id: MemberId, listed: Vec<MemberSpec>) -> Self {
        Self {
            id,
            listed,
            listed_version: None,
            follows_listed: false,
            is_standalone: false,
            hostname: "localhost".to_owned(),
            founding: Founding::AllListed,
            bootstrap_block: None,
            is_copy: false,
            supported_version: ClusterVersion::LATEST,
            pinned_version: None,
            heartbeat: Duration::from_millis(100),
            failure_timeout: Duration::from_secs(1),
            limits: Limits::default(),
        }
    }

    /// A server without server lines is the sole voter of an ensemble that has no peer port.
    pub fn standalone(id: MemberId) -> Self {
        let address =
            Address { host: "localhost".to_owned(), peer_port: 0, election_port: 0, client: None };
        let listed = vec![MemberSpec { id, role: Role::Voter, address }];
        Self { is_standalone: true, ..Self::new(id, listed) }
    }

    pub fn own_line(&self) -> Option<&MemberSpec> {
        self.listed.iter().find(|spec| spec.id == self.id)
    }

    /// Whether zoo.cfg had server lines. Without them there is no peer port.
    pub fn has_peer_port(&self) -> bool {
        self.own_line().is_none_or(|own| own.address.peer_port != 0)
    }

    pub fn listed_voters(&self) -> impl Iterator<Item = MemberId> + '_ {
        self.listed.iter().filter(|spec| spec.role == Role::Voter).map(|spec| spec.id)
    }

    /// The address in zoo.cfg that takes the place of the one that `membership` has for `id`.
    /// A reconfiguration overrides only server lines that are older than it.
    pub fn find_address_override(&self, membership: &Membership, id: MemberId) -> Option<&Address> {
        let is_overridable = !membership.members.get(&id)?.pinned
            || (self.follows_listed && membership.cluster_version > ClusterVersion::FIRST)
            || self.listed_version >= Some(membership.version);
        let line = self.listed.iter().find(|spec| spec.id == id);
        line.filter(|_| is_overridable).map(|spec| &spec.address)
    }

    /// How long a sole voter with no trusted data listens for members of an existing ensemble.
    /// If it led them, they call only after their leader timeout, and then at the redial interval.
    pub(crate) fn listen_period(&self) -> Duration {
        // Apache's Docker image has such a zoo.cfg, with which no peer can have been added.
        let is_local = self.is_standalone
            && self.follows_listed
            && self.own_line().is_some_and(|own| own.address.host == "localhost");
        if self.has_peer_port() && !is_local { self.failure_timeout * 3 } else { Duration::ZERO }
    }

    /// How long a disk may complete nothing before the member stops leading and serving.
    pub(crate) fn stall_timeout(&self) -> Duration {
        self.failure_timeout * 5
    }
}
