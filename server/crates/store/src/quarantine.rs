//! Renaming files that are no longer trusted. Nothing here deletes or overwrites one.

use crate::files::{Files, Name};
use crate::{Area, Disk, DiskError};

const SUFFIX: &str = ".damaged";

/// Renames every segment and snapshot to `*.damaged`, or to `*.N.damaged` if there are earlier
/// sets. The next recovery finds an empty disk. If this is interrupted, it finds corruption again.
pub fn set_aside(disk: &dyn Disk) -> Result<(), DiskError> {
    let files = Files(disk);
    let mut listing = files.list()?;
    let suffix = match find_last_set_number(files)? {
        None => SUFFIX.to_owned(),
        Some(last) => format!(".{}{SUFFIX}", last + 1),
    };
    if !listing.0.remove(&Name::SettingAside) {
        files.create(Name::SettingAside)?;
    }
    // Without the marker, some of the files could pass for a whole, older store.
    files.sync(Area::Snapshots)?;
    for name in listing.0.into_iter().filter(|name| *name != Name::EnsembleSeen) {
        files.rename(name, &format!("{name}{suffix}"))?;
    }
    files.sync_both()?;
    files.remove(Name::SettingAside)?;
    files.sync(Area::Snapshots)
}

/// Whether the directories hold files that [`set_aside`] renamed.
pub fn has_set_aside(disk: &dyn Disk) -> Result<bool, DiskError> {
    Ok(find_last_set_number(Files(disk))?.is_some())
}

fn find_last_set_number(files: Files) -> Result<Option<u32>, DiskError> {
    let mut last = None;
    for area in Area::ALL {
        last = last.max(files.names(area)?.iter().filter_map(|name| parse_set_number(name)).max());
    }
    Ok(last)
}

/// The number of the set that a quarantined file belongs to, counted from 1.
pub(crate) fn parse_set_number(file_name: &str) -> Option<u32> {
    let stem = file_name.strip_suffix(SUFFIX)?;
    if Name::parse(stem).is_some() {
        return Some(1);
    }
    let (stem, number) = stem.rsplit_once('.')?;
    Name::parse(stem).and(number.parse().ok())
}
