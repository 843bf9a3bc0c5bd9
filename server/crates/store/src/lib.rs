//! The journal, snapshots and recovery, over the small blocking [`Disk`] trait.
//!
//! Call [`check_identity`] and [`recover`] once. Then one thread calls [`Journal::append`], while another calls
//! [`save_snapshot`], [`purge`] and [`verify`]. The contents of snapshots and proposals are opaque here.
//!
//! # Files
//!
//! | Area | Name | Contents |
//! |---|---|---|
//! | journal | `segment-N` | a header, then one frame of records for each append |
//! | snapshots | `snapshot-ZXID` | a checkpoint, one frame for each chunk, then an empty frame |
//! | snapshots | `witness-N` | nothing: its name reveals the loss of segment `N` |
//! | snapshots | `setting-aside` | nothing: [`set_aside`] has not finished |
//! | snapshots | `restoring` | nothing: a restore or an import has not finished |
//! | snapshots | `ensemble-seen` | nothing: a peer has shown an ensemble to this member |
//! | both | `identity` | what [`check_identity`] compares |
//! | both | `*.partial` | a file on its way to being synced and renamed |
//! | both | `*.damaged`, `*.N.damaged` | what [`set_aside`] renamed |
//!
//! Numbers in names are 16 hex digits. A directory with nothing but a snapshot whose checkpoint
//! has no membership is a *seed*.
//!
//! # Format
//!
//! Integers are little-endian, checksums are CRC-32, and values are encoded with `postcard`.
//!
//! ```text
//! file     = preamble frame+
//! preamble = magic[8] version:u32 checksum(magic version):u32
//! frame    = length:u32 checksum(body):u32 checksum(salt:u64 offset:u64 the 8 bytes before):u32
//!            body[length]
//! ```
//!
//! The version is the cluster version that a reader needs, so files stay readable by an earlier
//! release until that rises. A backup has no membership, and is always of version 1.
//!
//! The magic is `ZabraLog`, `ZabraSnp` or `ZabraDir`. The salt is zero for a file's first frame. After that it
//! is the snapshot's zxid, or the segment's number XOR the disk id in its header.
//!
//! A segment's header holds its number, where the frames of the segment before it end, and the
//! disk id, promise and last zxid at its start. Zeros or a torn frame may follow its last frame.
//!
//! # Torn or corrupt
//!
//! Each frame is synced before the next is written, and a new segment starts after each recovery.
//! So a bad frame with any good frame or segment after it was once durable, and may have been
//! acknowledged: that is [`Corruption`]. A bad frame with nothing after it is a torn tail. The
//! replica appends a commit record when it falls idle, so no proposal stays last for long.
//!
//! # Snapshots and the journal
//!
//! A snapshot holds committed state, and may be ahead of the journal. Proposals up to its zxid
//! are dead, and later ones count only if they descend from it. An older snapshot stands in for a
//! damaged one only if the journal leads from the one to the other.

mod disk;
mod error;
mod files;
mod frame;
mod history;
mod identity;
mod journal;
mod markers;
mod purge;
mod quarantine;
mod recovery;
mod segment;
mod simulated;
mod snapshot;
mod verify;

pub use disk::{Area, Disk, File, FileId};
pub use error::{
    Action, Corruption, Damage, DiskError, FormatError, LayoutError, RecoverError, RestoreError,
    WriteError,
};
pub use files::snapshot_zxid;
pub use identity::{Identity, Provenance, check_identity, record_identity};
pub use journal::{Journal, SegmentRotation};
pub use markers::{begin_restore, finish_restore, has_seen_ensemble, record_ensemble_seen};
pub use purge::purge;
pub use quarantine::{has_set_aside, set_aside};
pub use recovery::{Restore, inspect, recover};
pub use simulated::SimulatedDisk;
pub use snapshot::{SnapshotReader, save_snapshot, write_snapshot};
pub use verify::verify;
