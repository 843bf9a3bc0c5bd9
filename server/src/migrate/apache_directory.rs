//! The `version-2` directory that an export writes.
//!
//! Apache serves an empty tree from a directory without a snapshot, and skips a snapshot that is
//! truncated. It refuses to start from one that has a snapshot's trailer but cannot be read, so such
//! a marker is in the directory until the real snapshot replaces it.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use zabra_apache::{VERSION_DIR, snapshot_name, write_snapshot};
use zabra_replica::State;
use zabra_zab::Zxid;

use super::progress::Progress;
use crate::backup::temporary_file;

const MARKER: &[u8] = b"`zabra export` did not finish; run it again.\n\0\0\0\x01/";

pub struct ApacheDirectory {
    pub path: PathBuf,
    marker_path: PathBuf,
}

impl ApacheDirectory {
    /// Fails unless the directory is empty, or holds only what an unfinished export left.
    pub fn begin(data_dir: &Path) -> Result<Self> {
        let path = data_dir.join(VERSION_DIR);
        let context = || format!("cannot write to {}", path.display());
        fs::create_dir_all(&path).with_context(context)?;
        let mut marker_path = path.join(snapshot_name(Zxid::ZERO));
        for entry in fs::read_dir(&path).with_context(context)? {
            let entry = entry.with_context(context)?;
            if !temporary_file::is_temporary(&entry.file_name().to_string_lossy()) {
                // Apache would replay its old logs over the new snapshot.
                let is_marker = is_marker(&entry.path()).with_context(context)?;
                ensure!(is_marker, "{} is not empty; move it aside first", path.display());
                marker_path = entry.path();
            }
        }
        replace_file(&path, &marker_path, |file| file.write_all(MARKER)).with_context(context)?;
        Ok(Self { path, marker_path })
    }

    pub fn finish(&self, state: &State) -> Result<()> {
        let snapshot_path = self.path.join(snapshot_name(state.zxid));
        let progress = Progress::bytes(format!("writing {}", self.path.display()));
        let write = |file: &mut File| write_snapshot(progress.track(file), &state.tree.freeze());
        // With the snapshot's name, the marker disappears in the same rename that publishes it.
        fs::rename(&self.marker_path, &snapshot_path)
            .and_then(|()| replace_file(&self.path, &snapshot_path, write))
            .with_context(|| format!("cannot write {}", snapshot_path.display()))
    }
}

fn is_marker(path: &Path) -> io::Result<bool> {
    Ok(path.metadata()?.len() == MARKER.len() as u64 && fs::read(path)? == MARKER)
}

/// Atomically and durably gives `path`, in `directory`, the contents that `write` produces.
fn replace_file(
    directory: &Path,
    path: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let mut file = temporary_file::create(directory)?;
    write(file.as_file_mut())?;
    file.as_file().sync_all()?;
    file.persist(path)?;
    File::open(directory)?.sync_all()
}
