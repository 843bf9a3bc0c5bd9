//! The administrative API that members offer the operator.
//!
//! A caller dials a member's peer port over mutual TLS with the [`ALPN`] protocol and a
//! certificate that has [`ADMIN_NAME`] among its DNS names. It writes a [`Request`] as one line
//! of JSON and reads a [`Reply`] as one line, as many times as it likes.

use serde::{Deserialize, Serialize};
pub use zabra_auth::{Credential, Directory, Grant, Quota, Subtree, User, generation};
pub use zabra_zab::{
    Address, Change, ChangeError, ClientAddress, ClusterVersion, DiskId, EnsembleId, Epoch,
    FollowerStatus, Founder, Member, MemberId, MemberSpec, Membership, Role, State, Zxid,
};

pub const ALPN: &[u8] = b"zabra-admin/1";

/// With this protocol the same caller writes nothing. It reads a [`BackupReply`] as one line, and
/// then a snapshot.
pub const BACKUP_ALPN: &[u8] = b"zabra-backup/1";

/// The DNS name that marks an administrator's certificate. No public CA issues under `.invalid`.
pub const ADMIN_NAME: &str = "admin.zabra.invalid";

/// The DNS name of a certificate that may only take backups. Servers know it from version 2.
pub const BACKUP_NAME: &str = "backup.zabra.invalid";

pub const MAX_LINE_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Request {
    Status,
    /// Lets these disks found an ensemble. Send it to every founder; it can be repeated, is
    /// forgotten at a restart, and does nothing unless all of them are up and unfounded.
    Found(Vec<Founder>),
    /// Names peers that the member should trust and dial, until it restarts. A newcomer needs
    /// this unless its zoo.cfg lists them.
    Introduce(Vec<MemberSpec>),
    /// For the leader. Answers once the last step has committed.
    Reconfigure(Change),
    /// For the leader: pass leadership to this voter, or to the most advanced one. Answers once
    /// the member has stopped leading.
    HandOver(Option<MemberId>),
    /// For the leader: replace the users, and create their subtrees and quotas.
    SetDirectory(Directory),
    /// After a lost quorum: make this member, if it runs on this disk and has no leader, the
    /// sole voter of an ensemble with a new id. Writes that it never received are lost.
    RecoverAlone(DiskId),
}

/// Every request that succeeds is answered with the member's status afterwards.
pub type Reply = Result<Status, Refusal>;

pub type BackupReply = Result<(), Refusal>;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
pub enum Refusal {
    #[error("this member is not the leader")]
    NotLeader,
    #[error(transparent)]
    Change(ChangeError),
    #[error("{0}")]
    Invalid(String),
}

/// A member's own account of itself. The operator also manages servers of earlier releases, so
/// a new field needs `#[serde(default)]`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Status {
    pub id: MemberId,
    pub disk: DiskId,
    /// The server's version.
    pub release: String,
    /// The latest cluster version that this member knows to be committed.
    #[serde(default)]
    pub cluster_version: ClusterVersion,
    /// The highest cluster version that the server supports.
    #[serde(default)]
    pub supported_version: ClusterVersion,
    pub state: State,
    pub leader: Option<MemberId>,
    pub epoch: Epoch,
    pub logged: Zxid,
    pub applied: Zxid,
    /// The latest membership that this member knows to be committed.
    pub membership: Option<Membership>,
    /// A later membership is logged, or a reconfiguration is under way.
    pub changing: bool,
    /// Who is connected, if this member leads.
    pub followers: Vec<FollowerStatus>,
    /// Peers that were refused because they hold another ensemble's data.
    pub strangers: Vec<MemberId>,
    pub directory_revision: String,
    pub tls: TlsStatus,
}

/// What the member has loaded, as lower-case hex SHA-256 of each DER certificate. Mounted
/// Secrets lag, so a CA is rotated only as fast as these follow.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TlsStatus {
    pub peer_certificate: Option<String>,
    pub peer_authorities: Vec<String>,
    pub client_certificate: Option<String>,
    pub client_authorities: Vec<String>,
}

/// What `zabra backup --report` writes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct BackupReport {
    pub location: String,
    pub zxid: Zxid,
    pub znodes: u64,
    pub bytes: u64,
    pub sha256: String,
    /// Present with `--keep`, from release 0.2.0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pruning: Option<Pruning>,
}

/// The files that are gone from a directory of backups. Their names sort by age.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Pruning {
    /// No backup with an earlier name remains.
    pub oldest_kept: String,
    /// The backups with later names that this run removed.
    pub removed: Vec<String>,
}

/// What `zabra import --report` writes. Release 0.1.0 wrote only `zxid` and `znodes`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ImportReport {
    pub zxid: Zxid,
    pub znodes: u64,
    /// The `myid` in the directory that was read.
    #[serde(default)]
    pub member_id: Option<MemberId>,
    /// The voters in Apache's `/zookeeper/config`, which may be empty.
    #[serde(default)]
    pub voter_ids: Vec<MemberId>,
    /// `--allow-digest-mismatch` took effect.
    #[serde(default)]
    pub has_digest_mismatch: bool,
}

/// The environment variable for `zabra backup --interval`.
pub const BACKUP_INTERVAL_VARIABLE: &str = "ZABRA_BACKUP_INTERVAL";

/// The environment variable for `--allow-minority` of `zabra import` and `zabra export`.
pub const ALLOW_MINORITY_VARIABLE: &str = "ZABRA_ALLOW_MINORITY";

/// The start of 2025, in seconds since 1970. The epoch of a restored backup is the number of seconds
/// from then to the restore, which keeps zxids positive until 2093.
pub const RESTORE_EPOCH_ORIGIN: i64 = 1_735_689_600;
