//! The real disk: `dataDir`, and `dataLogDir` if there is one.
//!
//! Our files go in `dataDir/zabra-snapshots` and `dataLogDir/zabra-journal`, apart from `myid`
//! and whatever else the administrator keeps there.

mod disk;
#[cfg(test)]
mod tests;

use std::fs::{self, DirBuilder, TryLockError};
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

pub const SNAPSHOTS_DIR: &str = "zabra-snapshots";
pub const JOURNAL_DIR: &str = "zabra-journal";
const LOCK_FILE: &str = "lock";
/// Apache's permission to found an ensemble without every member present.
pub const INITIALIZE_FILE: &str = "initialize";

/// A data directory that this process has locked. It implements [`zabra_store::Disk`].
#[derive(Debug)]
pub struct DataDir {
    root: PathBuf,
    snapshots: Locked,
    journal: Locked,
    force_sync: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum DataDirError {
    #[error("the data directory {} is in use by another process", .0.display())]
    InUse(PathBuf),
    #[error(
        "{} is Apache ZooKeeper's data, and starting empty beside it would hide that data; \
         `zabra import --from APACHE_DATA_DIR --to NEW_DIR` converts it, into a directory of its own",
        .0.display()
    )]
    ApacheData(PathBuf),
    #[error("dataLogDir has changed; move {} to {}", found.display(), expected.display())]
    JournalElsewhere { found: PathBuf, expected: PathBuf },
    #[error("dataDir ({}) holds the journal and dataLogDir ({}) the snapshots; exchange the two settings or mounts", data_dir.display(), log_dir.display())]
    Swapped { data_dir: PathBuf, log_dir: PathBuf },
    #[error("dataDir has changed; move {} to {}", found.display(), expected.display())]
    SnapshotsElsewhere { found: PathBuf, expected: PathBuf },
    #[error("{} has no {part}", directory.display())]
    Absent { directory: PathBuf, part: &'static str },
    #[error("cannot use {}: {cause}", path.display())]
    Io { path: PathBuf, cause: io::Error },
}

impl DataDir {
    /// Locks the directories until this is dropped. The store creates those that are missing, once
    /// it has found that no data needs them. Without
    /// `force_sync` the journal is not synced, and a loss of power can lose or damage it.
    pub fn open(
        data_dir: &Path,
        data_log_dir: Option<&Path>,
        force_sync: bool,
    ) -> Result<Self, DataDirError> {
        let log_dir = data_log_dir.unwrap_or(data_dir);
        let (snapshots, journal) = (data_dir.join(SNAPSHOTS_DIR), log_dir.join(JOURNAL_DIR));
        let find_misplaced = |expected: &Path, other: PathBuf| {
            Ok((!holds_data(expected)? && holds_data(&other)?).then_some(other))
        };
        match (
            find_misplaced(&snapshots, log_dir.join(SNAPSHOTS_DIR))?,
            find_misplaced(&journal, data_dir.join(JOURNAL_DIR))?,
        ) {
            (Some(_), Some(_)) => {
                return Err(DataDirError::Swapped {
                    data_dir: data_dir.into(),
                    log_dir: log_dir.into(),
                });
            }
            (Some(found), None) => {
                return Err(DataDirError::SnapshotsElsewhere { found, expected: snapshots });
            }
            (None, Some(found)) => {
                return Err(DataDirError::JournalElsewhere { found, expected: journal });
            }
            (None, None) => {}
        }
        if !holds_data(&journal)? && !holds_data(&snapshots)? {
            [data_dir, log_dir].into_iter().try_for_each(refuse_apache_data)?;
        }
        let (snapshots, journal) = (Locked::open(snapshots)?, Locked::open(journal)?);
        Ok(Self { root: data_dir.to_owned(), snapshots, journal, force_sync })
    }

    /// As [`Self::open`], for reading what a member left: a mistyped path is not created.
    pub fn open_existing(
        data_dir: &Path,
        data_log_dir: Option<&Path>,
    ) -> Result<Self, DataDirError> {
        for (directory, part) in
            [(data_dir, SNAPSHOTS_DIR), (data_log_dir.unwrap_or(data_dir), JOURNAL_DIR)]
        {
            if !directory.join(part).try_exists().map_err(at(directory))? {
                return Err(DataDirError::Absent { directory: directory.to_owned(), part });
            }
        }
        Self::open(data_dir, data_log_dir, true)
    }

    /// Whether any of our files are here yet.
    pub fn holds_data(&self) -> Result<bool, DataDirError> {
        Ok(holds_data(&self.snapshots.path)? || holds_data(&self.journal.path)?)
    }

    pub fn has_initialize_file(&self) -> bool {
        self.root.join(INITIALIZE_FILE).exists()
    }

    /// Uses up the permission to found, if it is there.
    pub fn remove_initialize_file(&self) -> Result<(), DataDirError> {
        let path = self.root.join(INITIALIZE_FILE);
        match fs::remove_file(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
            removed => removed.and_then(|()| sync_directory(&self.root)).map_err(at(&path)),
        }
    }
}

/// A directory that no other process can lock.
#[derive(Debug)]
struct Locked {
    path: PathBuf,
    /// Empty until the directory and its lock file exist.
    lock: OnceLock<fs::File>,
}

impl Locked {
    fn open(path: PathBuf) -> Result<Self, DataDirError> {
        let directory = Self { path, lock: OnceLock::new() };
        if directory.path.join(LOCK_FILE).exists() {
            directory.acquire_lock()?;
        }
        Ok(directory)
    }

    fn create(&self) -> Result<(), DataDirError> {
        if self.lock.get().is_some() {
            return Ok(());
        }
        let path = &self.path;
        create_durably(&std::path::absolute(path).map_err(at(path))?).map_err(at(path))?;
        self.acquire_lock()
    }

    fn acquire_lock(&self) -> Result<(), DataDirError> {
        let lock_path = self.path.join(LOCK_FILE);
        let lock = disk::private_file().create(true).open(&lock_path).map_err(at(&lock_path))?;
        match lock.try_lock() {
            Ok(()) => {
                self.lock.get_or_init(|| lock);
                Ok(())
            }
            Err(TryLockError::WouldBlock) => Err(DataDirError::InUse(self.path.clone())),
            Err(TryLockError::Error(cause)) => Err(at(&lock_path)(cause)),
        }
    }
}

/// A synced file is lost all the same if the directories above it are.
fn create_durably(directory: &Path) -> io::Result<()> {
    let Some(parent) = directory.parent().filter(|_| !directory.is_dir()) else { return Ok(()) };
    create_durably(parent)?;
    // The data holds credentials and session passwords.
    DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
    sync_directory(parent)
}

fn sync_directory(directory: &Path) -> io::Result<()> {
    fs::File::open(directory)?.sync_all()
}

pub fn holds_data(directory: &Path) -> Result<bool, DataDirError> {
    Ok(names_if_present(directory)?.iter().any(|name| name != LOCK_FILE))
}

fn refuse_apache_data(directory: &Path) -> Result<(), DataDirError> {
    let is_apaches = |name: &String| zabra_apache::is_data_file(name.as_ref());
    for directory in [directory, &directory.join(zabra_apache::VERSION_DIR)] {
        if let Some(name) = names_if_present(directory)?.into_iter().filter(is_apaches).min() {
            return Err(DataDirError::ApacheData(directory.join(name)));
        }
    }
    Ok(())
}

fn names_if_present(directory: &Path) -> Result<Vec<String>, DataDirError> {
    disk::names(directory).map_err(at(directory))
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> DataDirError {
    move |cause| DataDirError::Io { path: path.to_owned(), cause }
}
