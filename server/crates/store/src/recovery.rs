//! Rebuilds a member's state from whatever a crash left, or says why it cannot.

use std::sync::Arc;

use zabra_zab::{Checkpoint, Proposal, Record, Recovered, Zxid};

use crate::files::{Files, Listing, Name};
use crate::history::{Gap, History};
use crate::journal::End;
use crate::segment::{self, Header, Summary};
use crate::{
    Area, Corruption, Damage, Disk, FormatError, Journal, LayoutError, RecoverError, RestoreError,
    SnapshotReader, markers,
};

/// Receives the committed state during recovery.
pub trait Restore {
    /// Go back to the state of a new directory. This comes first, and again if a snapshot turns
    /// out to be damaged.
    fn reset(&mut self);
    /// The next chunk of a snapshot.
    fn load(&mut self, chunk: &[u8]) -> Result<(), RestoreError>;
    /// The snapshot is complete. A directory without one skips this.
    fn loaded(&mut self, checkpoint: &Checkpoint) -> Result<(), RestoreError>;
    /// The next committed proposal.
    fn replay(&mut self, proposal: &Proposal) -> Result<(), RestoreError>;
}

/// Opens the store. Everything that it reports is durable by the time it returns.
pub fn recover(
    disk: Arc<dyn Disk>,
    restore: &mut impl Restore,
) -> Result<(Journal, Recovered), RecoverError> {
    let files = Files(&*disk);
    let listing = files.list()?;
    let (replay, snapshot) = read_newest(files, &listing, restore)?;
    let Replay { summary, end, last_frame, history, bypassed, .. } = replay;
    if let Some(corruption) = bypassed {
        tracing::warn!(name: "snapshot_rebuilt", %corruption, "rebuilt a damaged snapshot's state from the journal");
    }
    files.create_directories()?;

    // The last process may have died before its sync, or of it. A failed sync leaves the pages
    // readable but marked clean, so only writing them again gets them to the disk.
    if !last_frame.is_empty() {
        let mut sink = files.open(Name::Segment(end.segment))?;
        sink.write_at(end.place.offset - last_frame.len() as u64, &last_frame)?;
        sink.sync()?;
    }
    for &name in &listing.0 {
        match name {
            Name::PartialSegment(_) | Name::PartialSnapshot(_) => files.remove(name)?,
            // It is damaged, and a purge must not count on it.
            Name::Snapshot(zxid) if Some(zxid) > snapshot => files.remove(name)?,
            _ => {}
        }
    }
    files.sync_both()?;

    let journal_summary = Summary { last: history.last(), ..summary };
    let recovered = recovered(summary, history);
    let version = recovered.committed.required_version();
    Ok((Journal::new(disk.clone(), journal_summary, end, version), recovered))
}

/// Reads what [`recover`] would, and changes nothing.
pub fn inspect(disk: &dyn Disk, restore: &mut impl Restore) -> Result<Recovered, RecoverError> {
    let files = Files(disk);
    let (replay, _) = read_newest(files, &files.list()?, restore)?;
    Ok(recovered(replay.summary, replay.history))
}

/// As [`inspect`], but a damaged snapshot is an error even if the journal makes up for it.
pub(crate) fn inspect_strictly(
    files: Files,
    restore: &mut impl Restore,
) -> Result<Recovered, RecoverError> {
    let (replay, _) = read_newest(files, &files.list()?, restore)?;
    replay.bypassed.map_or(Ok(()), Err)?;
    Ok(recovered(replay.summary, replay.history))
}

fn recovered(summary: Summary, history: History) -> Recovered {
    let (committed, tail) = history.finish();
    Recovered { disk: summary.disk, promised: summary.promised, committed, tail }
}

/// Loads the newest intact snapshot and replays the journal from it. Also returns its zxid.
fn read_newest<'a, R: Restore>(
    files: Files<'a>,
    listing: &Listing,
    restore: &'a mut R,
) -> Result<(Replay<'a, R>, Option<Zxid>), RecoverError> {
    if markers::is_restore_unfinished(listing) {
        return Err(LayoutError::UnfinishedRestore(files.0.path(Area::Snapshots)).into());
    }
    if listing.0.contains(&Name::SettingAside) {
        return Err(files.corruption(Name::SettingAside, Damage::HalfSetAside).into());
    }
    let mut damaged = None;
    let mut intact = None;
    restore.reset();
    for zxid in listing.newest_snapshots() {
        match load_snapshot(files, zxid, restore) {
            Ok(checkpoint) => {
                intact = Some(checkpoint);
                break;
            }
            // No journal leads to a seed, whatever its zxid.
            Err(RecoverError::Corrupt(corruption)) if zxid > Zxid::ZERO => {
                damaged.get_or_insert(corruption);
                restore.reset();
            }
            Err(error) => return Err(error),
        }
    }

    let snapshot = intact.as_ref().map(|checkpoint| checkpoint.zxid);
    let newest = listing.newest_snapshots().next().unwrap_or_default();
    let replay = Replay::run(files, listing, intact.unwrap_or_default(), newest, restore);
    let Some(corruption) = damaged else { return Ok((replay?, snapshot)) };
    match replay {
        Ok(replay) if replay.reached_newest => {
            Ok((Replay { bypassed: Some(corruption), ..replay }, snapshot))
        }
        Ok(_) | Err(RecoverError::Corrupt(_)) => Err(corruption.into()),
        Err(error) => Err(error),
    }
}

fn load_snapshot(
    files: Files,
    zxid: Zxid,
    restore: &mut impl Restore,
) -> Result<Checkpoint, RecoverError> {
    let name = Name::Snapshot(zxid);
    let unreadable = |error: FormatError| error.in_file(files.path(name));
    let rejected = |cause| RecoverError::Rejected { path: files.path(name), cause };
    let mut reader = SnapshotReader::new(files.read(name)?).map_err(unreadable)?;
    if reader.checkpoint().zxid != zxid {
        return Err(files.corruption(name, Damage::At(0)).into());
    }
    while let Some(chunk) = reader.next_chunk().map_err(unreadable)? {
        restore.load(chunk).map_err(rejected)?;
    }
    restore.loaded(reader.checkpoint()).map_err(rejected)?;
    Ok(reader.checkpoint().clone())
}

/// One pass over the journal.
struct Replay<'a, R> {
    files: Files<'a>,
    restore: &'a mut R,
    history: History,
    summary: Summary,
    end: End,
    /// The last segment's last frame, which is the only one that may not be durable.
    last_frame: Vec<u8>,
    /// The newest snapshot's zxid. It is committed even if that file is damaged.
    newest: Zxid,
    reached_newest: bool,
    /// The damage to the newest snapshot, if an older one took its place.
    bypassed: Option<Corruption>,
}

impl<'a, R: Restore> Replay<'a, R> {
    fn run(
        files: Files<'a>,
        listing: &Listing,
        snapshot: Checkpoint,
        newest: Zxid,
        restore: &'a mut R,
    ) -> Result<Self, RecoverError> {
        let headers = segment::after(files, listing, snapshot.zxid)?;
        if headers.is_empty() && snapshot.membership.is_some() {
            return Err(files.corruption(Name::Snapshot(snapshot.zxid), Damage::NoJournal).into());
        }
        let mut replay = Self {
            files,
            restore,
            history: History::new(snapshot),
            summary: headers.first().map(|header| header.summary).unwrap_or_default(),
            end: End::default(),
            last_frame: Vec::new(),
            newest,
            reached_newest: false,
            bypassed: None,
        };
        for (at, header) in headers.iter().enumerate() {
            replay.read_segment(header, headers.get(at + 1).map(|next| next.previous_bytes))?;
        }
        replay.commit(Name::Segment(replay.end.segment), newest)?;
        Ok(replay)
    }

    /// Only the last segment has no `length_bytes`, and may have a torn tail.
    fn read_segment(
        &mut self,
        header: &Header,
        length_bytes: Option<u64>,
    ) -> Result<(), RecoverError> {
        let name = Name::Segment(header.number);
        let path = self.files.path(name);
        if header.summary != self.summary {
            // It was started by a recovery from some snapshot that was ahead of the journal.
            return Err(self.files.corruption(name, Damage::Gap(header.summary.last)).into());
        }
        let (mut frames, _) = segment::open(self.files, header.number)?;
        self.last_frame.clear();
        loop {
            self.end = End { segment: header.number, place: frames.place };
            if length_bytes.is_some_and(|length| frames.place.offset >= length) {
                return Ok(());
            }
            let records: Vec<Record> = match frames.next_body() {
                Ok(body) => postcard::from_bytes(body).map_err(|cause| RecoverError::Rejected {
                    path: path.clone(),
                    cause: format!("a record is malformed: {cause:?}").into(),
                })?,
                // Each frame is synced before the next is written, so only the last can be torn.
                Err(damage @ FormatError::Damaged(_)) if length_bytes.is_none() => {
                    return match frames.finds_later_frame() {
                        Ok(false) => Ok(()),
                        Ok(true) => Err(damage.in_file(path)),
                        Err(cause) => Err(FormatError::Io(cause).in_file(path)),
                    };
                }
                Err(error) => return Err(error.in_file(path)),
            };
            std::mem::swap(&mut self.last_frame, &mut frames.frame);
            records.into_iter().try_for_each(|record| self.apply(name, record))?;
        }
    }

    fn apply(&mut self, file: Name, record: Record) -> Result<(), RecoverError> {
        self.summary.note(&record);
        match record {
            Record::Disk(_) | Record::Promise(_) => Ok(()),
            Record::Committed(zxid) => self.commit(file, zxid),
            Record::Proposal(proposal) => {
                let pushed = self.history.push(proposal);
                pushed.map_err(|Gap(prev)| self.files.corruption(file, Damage::Gap(prev)).into())
            }
        }
    }

    fn commit(&mut self, file: Name, zxid: Zxid) -> Result<(), RecoverError> {
        for proposal in self.history.commit(zxid) {
            self.reached_newest |= proposal.zxid == self.newest;
            let replayed = self.restore.replay(&proposal);
            replayed
                .map_err(|cause| RecoverError::Rejected { path: self.files.path(file), cause })?;
        }
        Ok(())
    }
}
