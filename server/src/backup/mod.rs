//! Backups: a leader's exact snapshot, kept in a file or a bucket.
//!
//! A backup has the format of a snapshot file, without sessions and SASL secrets. [`Provider`] is
//! the member's side, and the rest runs in the commands.

mod bucket;
pub mod download;
mod location;
mod provider;
pub mod restore;
mod retention;
pub mod take;
pub mod temporary_file;

use std::io::Read;

use anyhow::{Context, Result};
pub use location::Location;
pub use provider::{HTTP_PATH, HTTP_UPGRADE, Provider};
pub use restore::restored;
use zabra_store::SnapshotReader;

fn open_snapshot<R: Read>(source: R) -> Result<SnapshotReader<R>> {
    SnapshotReader::new(source).context("it does not begin as a backup of this release does")
}
