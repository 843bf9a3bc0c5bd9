//! Snapshots, as streams and as files.

use std::io::{self, Read, Write};

use zabra_zab::Checkpoint;

use crate::files::{Files, Name, Paced};
use crate::frame::{self, FrameReader, Magic, Place};
use crate::{Disk, DiskError, FormatError, WriteError};

const MAGIC: &Magic = b"ZabraSnp";

/// Saves a snapshot of committed state, durably and all at once. It may run beside
/// [`Journal::append`](crate::Journal::append).
pub fn save_snapshot(
    disk: &dyn Disk,
    checkpoint: &Checkpoint,
    chunks: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> Result<(), WriteError> {
    let files = Files(disk);
    let partial = Name::PartialSnapshot(checkpoint.zxid);
    let mut sink = files.create(partial)?;
    let mut paced = Paced::new(&mut sink);
    let written = write_snapshot(&mut paced, checkpoint, chunks);
    let action = paced.action;
    let saved: Result<(), DiskError> = written
        .map_err(|cause| sink.error(action, cause))
        .and_then(|()| files.publish(&mut sink, partial, Name::Snapshot(checkpoint.zxid)));
    let saved = saved.map_err(WriteError::from);
    if let Err(WriteError::Full(_)) = saved {
        // The journal needs the room more.
        files.remove(partial)?;
    }
    saved
}

/// Writes the bytes of a snapshot file, which are also those of a backup.
pub fn write_snapshot(
    mut sink: impl Write,
    checkpoint: &Checkpoint,
    chunks: impl IntoIterator<Item = impl AsRef<[u8]>>,
) -> io::Result<()> {
    let opening = frame::opening(MAGIC, checkpoint.required_version(), checkpoint);
    sink.write_all(&opening)?;
    let mut place = Place { salt: checkpoint.zxid.0, offset: opening.len() as u64 };
    let mut write_frame = |body: &[u8]| {
        sink.write_all(&place.header(body))?;
        place.offset += (frame::HEADER_BYTES + body.len()) as u64;
        sink.write_all(body)
    };
    // An empty frame marks the end, without which a reader takes the snapshot to be cut short.
    let mut chunks = chunks.into_iter().filter(|chunk| !chunk.as_ref().is_empty());
    chunks.try_for_each(|chunk| write_frame(chunk.as_ref()))?;
    write_frame(&[])?;
    sink.flush()
}

/// Reads a snapshot one verified chunk at a time.
pub struct SnapshotReader<R> {
    frames: FrameReader<R>,
    checkpoint: Checkpoint,
}

impl<R: Read> SnapshotReader<R> {
    pub fn new(source: R) -> Result<Self, FormatError> {
        let (mut frames, checkpoint) = FrameReader::open::<Checkpoint>(MAGIC, source)?;
        frames.place.salt = checkpoint.zxid.0;
        Ok(Self { frames, checkpoint })
    }

    pub fn checkpoint(&self) -> &Checkpoint {
        &self.checkpoint
    }

    /// Returns `None` once, when the whole snapshot has been read and found intact.
    pub fn next_chunk(&mut self) -> Result<Option<&[u8]>, FormatError> {
        Ok(Some(self.frames.next_body()?).filter(|chunk| !chunk.is_empty()))
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use zabra_zab::Zxid;

    use super::*;

    fn read_all(bytes: &[u8]) -> Result<(Checkpoint, Vec<Vec<u8>>), FormatError> {
        let mut reader = SnapshotReader::new(bytes)?;
        let mut chunks = Vec::new();
        while let Some(chunk) = reader.next_chunk()? {
            chunks.push(chunk.to_vec());
        }
        Ok((reader.checkpoint().clone(), chunks))
    }

    #[test]
    fn a_stream_reads_back_unless_any_byte_is_changed_or_cut() {
        let checkpoint = Checkpoint { zxid: Zxid::new(3, 9), membership: None };
        let mut bytes = Vec::new();
        write_snapshot(&mut bytes, &checkpoint, ["one", "", "two"]).unwrap();
        assert_eq!(read_all(&bytes).unwrap(), (checkpoint, vec![b"one".to_vec(), b"two".to_vec()]));
        for at in 0..bytes.len() {
            assert_matches!(read_all(&bytes[..at]), Err(FormatError::Damaged(_)), "cut at {at}");
            let mut changed = bytes.clone();
            changed[at] ^= 0x10;
            assert_matches!(read_all(&changed), Err(FormatError::Damaged(_)), "changed at {at}");
        }
    }
}
