//! The store's operations, as system calls.

use std::fs::{self, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use rustix::fs::{Advice, fadvise};
use zabra_store::{Area, Disk, File, FileId};

use super::{DataDir, sync_directory};

impl DataDir {
    fn directory(&self, area: Area) -> &Path {
        match area {
            Area::Journal => &self.journal.path,
            Area::Snapshots => &self.snapshots.path,
        }
    }

    fn file(&self, area: Area, name: &str, options: &OpenOptions) -> io::Result<Box<dyn File>> {
        let file = options.open(self.directory(area).join(name))?;
        // `forceSync=no` applies only to segments. The journal is purged once a snapshot exists.
        Ok(Box::new(RealFile { file, syncs: self.force_sync || !name.starts_with("segment") }))
    }
}

impl Disk for DataDir {
    fn create_directories(&self) -> io::Result<()> {
        [&self.snapshots, &self.journal]
            .into_iter()
            .try_for_each(|directory| directory.create())
            .map_err(io::Error::other)
    }

    fn list(&self, area: Area) -> io::Result<Vec<String>> {
        names(self.directory(area))
    }

    fn read(&self, area: Area, name: &str) -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(fs::File::open(self.directory(area).join(name))?))
    }

    fn create(&self, area: Area, name: &str) -> io::Result<Box<dyn File>> {
        self.file(area, name, private_file().create(true).truncate(true))
    }

    fn open(&self, area: Area, name: &str) -> io::Result<Box<dyn File>> {
        self.file(area, name, &private_file())
    }

    fn rename(&self, area: Area, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.directory(area).join(from), self.directory(area).join(to))
    }

    fn remove(&self, area: Area, name: &str) -> io::Result<()> {
        fs::remove_file(self.directory(area).join(name))
    }

    fn sync(&self, area: Area) -> io::Result<()> {
        sync_directory(self.directory(area))
    }

    fn get_file_id(&self, area: Area, name: &str) -> io::Result<FileId> {
        let metadata = fs::metadata(self.directory(area).join(name))?;
        let birth_time = metadata.created().ok().and_then(|at| at.duration_since(UNIX_EPOCH).ok());
        Ok(FileId { inode: metadata.ino(), birth_time: birth_time.map(|at| at.as_nanos() as u64) })
    }

    fn evict_from_cache(&self, area: Area, name: &str) {
        // The read that follows reports a file that cannot be opened.
        if let Ok(file) = fs::File::open(self.directory(area).join(name)) {
            _ = fadvise(&file, 0, None, Advice::DontNeed);
        }
    }

    fn path(&self, area: Area) -> PathBuf {
        self.directory(area).to_owned()
    }
}

struct RealFile {
    file: fs::File,
    syncs: bool,
}

impl File for RealFile {
    fn write_at(&mut self, offset: u64, bytes: &[u8]) -> io::Result<()> {
        self.file.write_all_at(bytes, offset)
    }

    fn sync(&mut self) -> io::Result<()> {
        if self.syncs { self.file.sync_data() } else { Ok(()) }
    }
}

pub(super) fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.write(true).mode(0o600);
    options
}

/// A directory that does not exist is empty.
pub(super) fn names(directory: &Path) -> io::Result<Vec<String>> {
    let entries = match fs::read_dir(directory) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        entries => entries?,
    };
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}
