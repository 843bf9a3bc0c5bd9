//! Checking, while a member runs, that a restart would recover its data.

use zabra_zab::{Checkpoint, Proposal};

use crate::files::{Files, Name};
use crate::recovery::inspect_strictly;
use crate::{Damage, Disk, RecoverError, Restore, RestoreError};

/// Reads the newest snapshot and the journal after it from the device. It may run beside
/// [`Journal::append`](crate::Journal::append), once the journal has a storage id, but not beside
/// [`purge`](crate::purge).
pub fn verify(disk: &dyn Disk) -> Result<(), RecoverError> {
    let mut previous = None;
    loop {
        match read_files(Files(disk)) {
            // A frame that is being written looks damaged if the next is written before it is
            // searched for. Real damage is found again, at the same offset.
            Err(RecoverError::Corrupt(found)) if previous.as_ref() != Some(&found) => {
                previous = Some(found);
            }
            outcome => return outcome,
        }
    }
}

fn read_files(files: Files) -> Result<(), RecoverError> {
    for name in files.list()?.0 {
        files.0.evict_from_cache(name.area(), &name.to_string());
    }
    match inspect_strictly(files, &mut Discard)?.disk {
        Some(_) => Ok(()),
        None => Err(files.corruption(Name::Segment(1), Damage::Missing).into()),
    }
}

/// Checksums are verified before anything reaches this.
struct Discard;

impl Restore for Discard {
    fn reset(&mut self) {}

    fn load(&mut self, _: &[u8]) -> Result<(), RestoreError> {
        Ok(())
    }

    fn loaded(&mut self, _: &Checkpoint) -> Result<(), RestoreError> {
        Ok(())
    }

    fn replay(&mut self, _: &Proposal) -> Result<(), RestoreError> {
        Ok(())
    }
}
