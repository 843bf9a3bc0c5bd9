//! The identity file, which ties the two directories to each other and to their file system.
//!
//! Each directory has one. Both hold the same random pair id, so a directory from another member
//! or an earlier installation is noticed. Each also holds its own [`FileId`], which a copy of the
//! file does not have. A running member replaces it from time to time, so that an older copy is
//! noticed even if it overwrites the files in place.

use serde::{Deserialize, Serialize};

use crate::files::{Files, Name};
use crate::frame::{self, FrameReader, Magic};
use crate::{Area, Disk, DiskError, FileId, FormatError, LayoutError, RecoverError, WriteError};
use crate::{quarantine, segment};
use zabra_zab::ClusterVersion;

const MAGIC: &Magic = b"ZabraDir";

/// What both identity files have in common.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pair_id: u64,
    /// Names the volume. A snapshot of a block device keeps every [`FileId`], but not this.
    volume_id: Option<String>,
}

/// What the identity files say about the data beside them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provenance {
    /// The files are the ones that the last process wrote.
    Original,
    /// An identity file is absent, as in a new directory or one that release 0.1.0 wrote.
    Unrecorded,
    /// The files have been copied or restored, or an identity file is damaged.
    Copied,
}

struct DirectoryState {
    identity: Option<Identity>,
    provenance: Provenance,
    /// It holds files that are meaningless without the other directory.
    is_used: bool,
}

/// Checks that the two directories belong together, and changes nothing. Returns the identity to
/// record, which has `new_pair_id` if there was none.
pub fn check_identity(
    disk: &dyn Disk,
    volume_id: Option<&str>,
    new_pair_id: u64,
) -> Result<(Identity, Provenance), RecoverError> {
    let files = Files(disk);
    let [journal, snapshots] = Area::ALL.map(|area| read_directory(files, area, volume_id));
    let (journal, snapshots) = (journal?, snapshots?);
    let pair_id = |state: &DirectoryState| state.identity.as_ref().map(|found| found.pair_id);
    let (journal_directory, snapshot_directory) =
        (disk.path(Area::Journal), disk.path(Area::Snapshots));
    // A crash or a full disk can leave it empty, with its marker already written.
    let has_first_segment = files.list()?.0.contains(&Name::Segment(1));
    let error = match (pair_id(&journal), pair_id(&snapshots)) {
        (Some(a), Some(b)) if a == b => None,
        (Some(_), Some(_)) if journal.is_used || snapshots.is_used => {
            Some(LayoutError::Mismatch { journal_directory, snapshot_directory })
        }
        (None, _) if snapshots.is_used && !journal.is_used && !has_first_segment => {
            Some(LayoutError::JournalAbsent { journal_directory, snapshot_directory })
        }
        (_, None) if journal.is_used && !snapshots.is_used => {
            Some(LayoutError::SnapshotsAbsent { journal_directory, snapshot_directory })
        }
        _ => None,
    };
    error.map_or(Ok(()), Err)?;

    let provenance = journal.provenance.max(snapshots.provenance);
    let recorded = snapshots.identity.or(journal.identity);
    let pair_id = recorded.as_ref().map_or(new_pair_id, |recorded| recorded.pair_id);
    let volume_id = volume_id.map(str::to_owned).or(recorded.and_then(|found| found.volume_id));
    Ok((Identity { pair_id, volume_id }, provenance))
}

fn read_directory(
    files: Files,
    area: Area,
    volume_id: Option<&str>,
) -> Result<DirectoryState, RecoverError> {
    let names = files.names(area)?;
    let mut is_used = false;
    for text in &names {
        is_used |= match Name::parse(text).filter(|name| name.area() == area) {
            // The first segment is created before its marker, and is empty until then.
            Some(Name::Segment(1)) => !segment::is_empty(files, 1),
            Some(Name::Segment(_) | Name::Witness(_) | Name::SettingAside) => true,
            _ => quarantine::parse_set_number(text).is_some(),
        };
    }
    let name = Name::Identity(area);
    if !names.contains(&name.to_string()) {
        return Ok(DirectoryState { identity: None, provenance: Provenance::Unrecorded, is_used });
    }
    let (identity, file_id) =
        match FrameReader::open::<(Identity, FileId)>(MAGIC, files.read(name)?) {
            Ok((_, recorded)) => recorded,
            Err(FormatError::Damaged(_)) => {
                return Ok(DirectoryState {
                    identity: None,
                    provenance: Provenance::Copied,
                    is_used,
                });
            }
            Err(error) => return Err(error.in_file(files.path(name))),
        };
    let is_same_volume = volume_id.zip(identity.volume_id.as_deref()).is_none_or(|(a, b)| a == b);
    let is_original = is_same_volume && file_id.matches(files.get_file_id(name)?);
    let provenance = if is_original { Provenance::Original } else { Provenance::Copied };
    Ok(DirectoryState { identity: Some(identity), provenance, is_used })
}

/// Replaces both identity files, which marks the directories as the original ones.
pub fn record_identity(disk: &dyn Disk, identity: &Identity) -> Result<(), WriteError> {
    Ok(Area::ALL.into_iter().try_for_each(|area| write_file(Files(disk), area, identity))?)
}

fn write_file(files: Files, area: Area, identity: &Identity) -> Result<(), DiskError> {
    let partial = Name::PartialIdentity(area);
    let mut sink = files.create(partial)?;
    let contents = (identity, files.get_file_id(partial)?);
    // Release 0.1.0 ignores this file, so it needs no later format version.
    sink.write_at(0, &frame::opening(MAGIC, ClusterVersion::FIRST, &contents))?;
    files.publish(&mut sink, partial, Name::Identity(area))
}
