//! Writing a seed: a data directory with a tree but no ids or membership, to found an ensemble on.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;
use zabra_replica::State;
use zabra_zab::{Checkpoint, Zxid};

use super::progress::Progress;
use crate::data_dir::DataDir;

/// A locked data directory that `zabra serve` refuses until [`Self::finish`] has succeeded.
pub struct SeedDirectory<'a> {
    path: &'a Path,
    disk: DataDir,
}

impl<'a> SeedDirectory<'a> {
    /// Call this before reading the source, so that no failure leaves a directory that looks new.
    pub fn begin(path: &'a Path) -> Result<Self> {
        let disk = DataDir::open(path, None, true)?;
        zabra_store::begin_restore(&disk)?;
        Ok(Self { path, disk })
    }

    pub fn finish(self, state: &State) -> Result<()> {
        // At zero, a seed would pass for an empty directory.
        let checkpoint = Checkpoint { zxid: state.zxid.max(Zxid::new(0, 1)), membership: None };
        let progress = Progress::bytes(format!("writing {}", self.path.display()));
        let chunks = state.tree.freeze().chunks().inspect(|chunk| progress.add(chunk.len()));
        Ok(zabra_store::finish_restore(&self.disk, &checkpoint, chunks)?)
    }
}

pub fn describe(State { tree, zxid }: &State) -> String {
    format!("{} znodes and {} sessions at zxid {zxid}", tree.node_count(), tree.sessions().len())
}

/// Leaves the outcome of a command where a program will find it.
pub fn write_report(path: Option<&Path>, report: &impl Serialize) -> Result<()> {
    let Some(path) = path else { return Ok(()) };
    let text = serde_json::to_string(report)? + "\n";
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
