//! What can go wrong, sorted by what the caller should do about it.

use std::io;
use std::path::PathBuf;

use zabra_zab::{ClusterVersion, Zxid};

/// The latest format version that this release reads.
const FORMAT_VERSION: ClusterVersion = ClusterVersion::LATEST;

/// Why a [`Restore`](crate::Restore) refused data whose checksum was right.
pub type RestoreError = Box<dyn std::error::Error + Send + Sync>;

/// An operation that the file system refused.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action} {}: {cause}", path.display())]
pub struct DiskError {
    pub action: Action,
    pub path: PathBuf,
    pub cause: io::Error,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    Write,
    Sync,
    Rename,
    Remove,
}

impl std::fmt::Display for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Read => "read",
            Self::Write => "write",
            Self::Sync => "sync",
            Self::Rename => "rename",
            Self::Remove => "remove",
        })
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    /// Nothing was harmed. Make the same call again once there is room.
    #[error(transparent)]
    Full(DiskError),
    /// What the disk holds is now unknown, so the process must end.
    #[error(transparent)]
    Fatal(DiskError),
}

impl From<DiskError> for WriteError {
    fn from(error: DiskError) -> Self {
        use io::ErrorKind::{QuotaExceeded, StorageFull};
        // The kernel forgets the pages that it failed to sync, so a second sync would lie.
        match error.cause.kind() {
            StorageFull | QuotaExceeded if error.action != Action::Sync => Self::Full(error),
            _ => Self::Fatal(error),
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum RecoverError {
    /// Data is lost. This is the only error after which to call [`set_aside`](crate::set_aside).
    #[error(transparent)]
    Corrupt(#[from] Corruption),
    #[error(
        "{} has format version {found}, and this release reads up to version {FORMAT_VERSION}; \
         run the release that wrote it",
        path.display()
    )]
    Version { path: PathBuf, found: u32 },
    #[error("{} is intact, but this release cannot load it: {cause}", path.display())]
    Rejected { path: PathBuf, cause: RestoreError },
    #[error(transparent)]
    Disk(#[from] DiskError),
    #[error(transparent)]
    Layout(#[from] LayoutError),
}

/// The directories are not the ones that the data needs. Nothing has been changed.
#[derive(Debug, thiserror::Error)]
pub enum LayoutError {
    #[error(
        "{0} has no journal, but {1} needs one; mount or correct dataLogDir. If the journal is lost \
         for good, move {1} away to start with no data",
        journal_directory.display(), snapshot_directory.display()
    )]
    JournalAbsent { journal_directory: PathBuf, snapshot_directory: PathBuf },
    #[error(
        "{0} has a journal, but {1} lacks the files that were written with it; mount or correct \
         dataDir. If dataDir was emptied or restored on purpose, move {0} away",
        journal_directory.display(), snapshot_directory.display()
    )]
    SnapshotsAbsent { journal_directory: PathBuf, snapshot_directory: PathBuf },
    #[error(
        "{} and {} belong to different members or installations; correct dataLogDir or dataDir",
        journal_directory.display(), snapshot_directory.display()
    )]
    Mismatch { journal_directory: PathBuf, snapshot_directory: PathBuf },
    #[error(
        "a restore or an import into {} has not finished; run it again, or remove that directory \
         to start with no data",
        .0.display()
    )]
    UnfinishedRestore(PathBuf),
    #[error("{} already holds data; use an empty directory", .0.display())]
    HoldsData(PathBuf),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} {damage}", path.display())]
pub struct Corruption {
    pub path: PathBuf,
    pub damage: Damage,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Damage {
    #[error("is damaged at byte {0}")]
    At(u64),
    #[error("is missing")]
    Missing,
    #[error("has lost the journal that was written with it")]
    NoJournal,
    #[error("continues from zxid {0}, but no snapshot or journal file leads there")]
    Gap(Zxid),
    #[error("shows that damaged files were being set aside")]
    HalfSetAside,
}

/// Why a stream is not a whole snapshot or segment.
#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    #[error("damaged or cut short at byte {0}")]
    Damaged(u64),
    #[error("format version {0}, where this release reads up to version {FORMAT_VERSION}")]
    Version(u32),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl FormatError {
    pub(crate) fn in_file(self, path: PathBuf) -> RecoverError {
        match self {
            Self::Damaged(offset) => Corruption { path, damage: Damage::At(offset) }.into(),
            Self::Version(found) => RecoverError::Version { path, found },
            Self::Io(cause) => DiskError { action: Action::Read, path, cause }.into(),
        }
    }
}
