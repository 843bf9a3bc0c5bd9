//! Copying and comparing data directories.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

/// `cp -a source/. destination`, which overwrites existing files in place.
pub fn copy_directory(source: &Path, destination: &Path) -> Result<()> {
    let status = Command::new("cp").arg("-a").arg(source.join(".")).arg(destination).status();
    ensure!(status.context("cannot run cp")?.success(), "cannot copy {}", source.display());
    Ok(())
}

/// Every file and directory at and below some paths, with its modification time and bytes.
pub struct DirectoryContents(BTreeMap<PathBuf, (SystemTime, Vec<u8>)>);

impl DirectoryContents {
    /// A root that does not exist contributes nothing.
    pub fn read(roots: &[PathBuf]) -> Result<Self> {
        let mut entries = BTreeMap::new();
        let mut pending: Vec<_> = roots.iter().filter(|root| root.exists()).cloned().collect();
        while let Some(path) = pending.pop() {
            let metadata = fs::metadata(&path)?;
            if metadata.is_dir() {
                for entry in fs::read_dir(&path)? {
                    pending.push(entry?.path());
                }
            }
            let bytes = if metadata.is_file() { fs::read(&path)? } else { Vec::new() };
            entries.insert(path, (metadata.modified()?, bytes));
        }
        Ok(Self(entries))
    }

    /// The paths that were created, removed or modified between `self` and `later`.
    pub fn list_changes<'a>(&'a self, later: &'a Self) -> BTreeSet<&'a PathBuf> {
        let paths = self.0.keys().chain(later.0.keys());
        paths.filter(|path| self.0.get(*path) != later.0.get(*path)).collect()
    }
}
