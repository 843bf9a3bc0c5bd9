//! Removing the snapshots and segments that are no longer needed.

use std::num::NonZeroUsize;

use crate::files::{Files, Name};
use crate::{Corruption, Damage, Disk, RecoverError, segment};

/// Keeps the newest `retain` snapshots and the journal since the oldest of them. It may run
/// beside [`Journal::append`](crate::Journal::append), and a failure loses nothing.
pub fn purge(disk: &dyn Disk, retain: NonZeroUsize) -> Result<(), RecoverError> {
    let files = Files(disk);
    let listing = files.list()?;
    let Some(oldest) = listing.newest_snapshots().nth(retain.get() - 1) else { return Ok(()) };
    // What we keep may have been renamed a moment ago, and must not vanish in a crash.
    files.sync_both()?;
    let needed = match segment::after(files, &listing, oldest) {
        // An earlier purge, cut short or with a smaller `retain`, went past that snapshot.
        Err(RecoverError::Corrupt(Corruption { damage: Damage::Gap(_), .. })) => Ok(Vec::new()),
        needed => needed,
    };
    // If a damaged segment hides where the journal's useful part starts, snapshots still go:
    // the newer ones will not need that segment.
    let first_segment = needed.iter().flatten().next().map_or(0, |header| header.number);
    for &name in &listing.0 {
        match name {
            Name::Snapshot(zxid) if zxid < oldest => files.remove(name)?,
            Name::Segment(n) | Name::Witness(n) if n < first_segment => files.remove(name)?,
            _ => {}
        }
    }
    needed.map(drop)
}
