//! Why a directory cannot be read.

use std::io;
use std::path::{Path, PathBuf};

use zabra_wire::{DecodeError, ErrorCode};
use zabra_zab::Zxid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} holds no snapshot or log of Apache ZooKeeper", .0.display())]
    NoData(PathBuf),
    #[error(
        "{} has no snapshot, and its logs may lack writes; is it dataLogDir rather than dataDir?",
        .0.display()
    )]
    NoSnapshot(PathBuf),
    #[error("cannot read {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
    #[error("{} is damaged: {damage}", path.display())]
    Damaged { path: PathBuf, damage: Damage },
    #[error("transactions are missing: {} has {found} straight after {after}", path.display())]
    Gap { path: PathBuf, after: Zxid, found: Zxid },
    #[error(
        "transactions are missing: {} holds part of {needed}, and the logs end at {reached}",
        snapshot.display()
    )]
    LogsEndEarly { snapshot: PathBuf, needed: Zxid, reached: Zxid },
}

#[derive(Debug, thiserror::Error)]
pub enum Damage {
    #[error("it does not start as a file of its kind does")]
    Header,
    #[error("its checksum is wrong")]
    Checksum,
    #[error("the record at byte {0} is unreadable, and is not an unfinished last write")]
    Record(u64),
    #[error("it does not hold an epoch")]
    Epoch,
    #[error("the ACL of {0:?} is neither in it nor in the logs")]
    MissingAcl(String),
    #[error("the node {path:?} cannot be added: {cause}")]
    Node { path: String, cause: ErrorCode },
    #[error(transparent)]
    Encoding(#[from] DecodeError),
    #[error("it does not decompress: {0}")]
    Compression(io::Error),
}

/// An error in a file that is not yet named.
#[derive(Debug)]
pub(crate) enum Fault {
    Io(io::Error),
    Damaged(Damage),
}

impl Fault {
    pub fn in_file(self, path: &Path) -> Error {
        match self {
            Self::Io(cause) => Error::Io { path: path.to_owned(), cause },
            Self::Damaged(damage) => Error::Damaged { path: path.to_owned(), damage },
        }
    }
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.raw_os_error() {
            Some(_) => Self::Io(error),
            None => Self::Damaged(Damage::Compression(error)),
        }
    }
}

impl From<Damage> for Fault {
    fn from(damage: Damage) -> Self {
        Self::Damaged(damage)
    }
}

impl From<DecodeError> for Fault {
    fn from(error: DecodeError) -> Self {
        Self::Damaged(error.into())
    }
}
