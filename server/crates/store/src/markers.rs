//! Empty files that keep a directory without data from bootstrapping an empty ensemble.

use zabra_zab::Checkpoint;

use crate::files::{Files, Listing, Name};
use crate::{Area, Disk, DiskError, LayoutError, RecoverError, WriteError};
use crate::{has_set_aside, save_snapshot};

/// Records that a peer has shown this member an ensemble.
pub fn record_ensemble_seen(disk: &dyn Disk) -> Result<(), WriteError> {
    Ok(create_marker(Files(disk), Name::EnsembleSeen)?)
}

pub fn has_seen_ensemble(disk: &dyn Disk) -> Result<bool, DiskError> {
    Ok(Files(disk).list()?.0.contains(&Name::EnsembleSeen))
}

/// Marks the directory as the destination of a restore or an import, so that no server starts on
/// it before [`finish_restore`]. Removes what an unfinished attempt left.
pub fn begin_restore(disk: &dyn Disk) -> Result<(), RecoverError> {
    let files = Files(disk);
    let listing = files.list()?;
    let is_retry = is_restore_unfinished(&listing);
    let is_leftover = |name: &Name| {
        is_retry && matches!(name, Name::Restoring | Name::Snapshot(_) | Name::PartialSnapshot(_))
    };
    if !listing.0.iter().all(is_leftover) || has_set_aside(disk)? {
        return Err(LayoutError::HoldsData(disk.path(Area::Snapshots)).into());
    }
    files.create_directories()?;
    create_marker(files, Name::Restoring)?;
    let mut leftovers = listing.0.into_iter().filter(|name| *name != Name::Restoring);
    leftovers.try_for_each(|name| files.remove(name))?;
    Ok(files.sync(Area::Snapshots)?)
}

/// Saves the restored state, and then lets a server start on it.
pub fn finish_restore(
    disk: &dyn Disk,
    checkpoint: &Checkpoint,
    chunks: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<(), WriteError> {
    save_snapshot(disk, checkpoint, chunks)?;
    let files = Files(disk);
    files.remove(Name::Restoring)?;
    Ok(files.sync(Area::Snapshots)?)
}

/// Release 0.1.0 wrote no marker, and left only a partial snapshot. A server has a journal before
/// it saves any snapshot.
pub(crate) fn is_restore_unfinished(listing: &Listing) -> bool {
    let is_partial = |name: &Name| matches!(name, Name::PartialSnapshot(_));
    listing.0.contains(&Name::Restoring)
        || (!listing.0.is_empty() && listing.0.iter().all(is_partial))
}

fn create_marker(files: Files, name: Name) -> Result<(), DiskError> {
    files.create(name)?;
    files.sync(name.area())
}
