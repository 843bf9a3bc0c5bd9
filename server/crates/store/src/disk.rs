//! What the store needs from a file system.

use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// One of the store's two directories, which may be on different devices.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Area {
    Journal,
    Snapshots,
}

impl Area {
    pub const ALL: [Self; 2] = [Self::Journal, Self::Snapshots];
}

/// Two flat directories. Every call blocks.
///
/// A crash may undo any change to a directory since its last [`Disk::sync`], and any part of any
/// write since the file's last [`File::sync`]. It leaves other bytes alone, and a rename either
/// happens or does not.
pub trait Disk: Send + Sync {
    /// Creates the directories that are missing. Until then they are listed as empty.
    fn create_directories(&self) -> io::Result<()>;
    fn list(&self, area: Area) -> io::Result<Vec<String>>;
    fn read(&self, area: Area, name: &str) -> io::Result<Box<dyn Read + Send>>;
    /// Makes an empty file, in place of any other of that name.
    fn create(&self, area: Area, name: &str) -> io::Result<Box<dyn File>>;
    /// Opens an existing file for writing, and keeps its contents.
    fn open(&self, area: Area, name: &str) -> io::Result<Box<dyn File>>;
    fn rename(&self, area: Area, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, area: Area, name: &str) -> io::Result<()>;
    fn sync(&self, area: Area) -> io::Result<()>;
    fn get_file_id(&self, area: Area, name: &str) -> io::Result<FileId>;
    /// Asks that the next read of the file comes from the device.
    fn evict_from_cache(&self, area: Area, name: &str);
    /// Where an administrator finds the directory.
    fn path(&self, area: Area) -> PathBuf;
}

/// What survives a rename and a remount, but not a copy.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct FileId {
    pub inode: u64,
    /// In nanoseconds since 1970, where the file system and the kernel report it.
    pub birth_time: Option<u64>,
}

impl FileId {
    pub(crate) fn matches(self, other: Self) -> bool {
        self.inode == other.inode
            && self.birth_time.zip(other.birth_time).is_none_or(|(a, b)| a == b)
    }
}

/// A file that is open for writing.
pub trait File: Send {
    /// Writes all of `bytes`. After an error, any part of them may have been written.
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()>;
    fn sync(&mut self) -> io::Result<()>;
}
