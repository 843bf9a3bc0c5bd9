//! Appending to the journal.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use zabra_zab::{ClusterVersion, Record};

use crate::files::{Files, Name, Sink};
use crate::frame::Place;
use crate::segment::{Header, Summary};
use crate::{Action, Area, Disk, DiskError, WriteError};

const SEGMENT_BYTES: u64 = 32 << 20;

/// A sync that grows the file must commit its metadata too. Small frames avoid that by
/// overwriting these, while a large one would lose more by writing its bytes twice.
static ZEROS: [u8; 256 << 10] = [0; 256 << 10];
const SMALL_FRAME_BYTES: usize = 32 << 10;

/// The most memory that one large batch leaves behind.
const IDLE_BUFFER_BYTES: usize = 4 << 20;

/// The writing end of the journal, which [`recover`](crate::recover) returns.
pub struct Journal {
    disk: Arc<dyn Disk>,
    segment_bytes: u64,
    summary: Summary,
    end: End,
    /// The format version of the open segment, and of those that follow.
    version: ClusterVersion,
    rotation: SegmentRotation,
    /// Absent until the first append: a torn tail is left as it is, and starting needs no room.
    segment: Option<OpenSegment>,
    buffer: Vec<u8>,
    failed: bool,
}

/// Lets another thread make the next append start a new segment.
#[derive(Clone, Default)]
pub struct SegmentRotation(Arc<AtomicBool>);

impl SegmentRotation {
    pub fn request(&self) {
        self.0.store(true, Ordering::Release);
    }

    fn take_request(&self) -> bool {
        self.0.swap(false, Ordering::Acquire)
    }
}

/// Where the durable frames end.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct End {
    pub segment: u64,
    pub place: Place,
}

struct OpenSegment {
    sink: Sink,
    length_bytes: u64,
}

impl Journal {
    pub(crate) fn new(
        disk: Arc<dyn Disk>,
        summary: Summary,
        end: End,
        version: ClusterVersion,
    ) -> Self {
        let buffer = Vec::new();
        Self {
            disk,
            segment_bytes: SEGMENT_BYTES,
            summary,
            end,
            version,
            rotation: SegmentRotation::default(),
            segment: None,
            buffer,
            failed: false,
        }
    }

    /// Sets the size after which a new segment starts.
    pub fn with_segment_bytes(self, segment_bytes: u64) -> Self {
        Self { segment_bytes, ..self }
    }

    pub fn rotation(&self) -> SegmentRotation {
        self.rotation.clone()
    }

    /// Makes `records` durable with one write and one sync. A crash keeps all of them or none.
    ///
    /// A proposal that continues from the leader's snapshot must wait until that is saved.
    pub fn append(&mut self, records: &[Record]) -> Result<(), WriteError> {
        if self.failed {
            let cause = io::Error::other("an earlier write or sync failed");
            let path = self.disk.path(Area::Journal);
            return Err(WriteError::Fatal(DiskError { action: Action::Write, path, cause }));
        }
        if records.is_empty() {
            return Ok(());
        }
        let outcome = self.write_frame(records);
        self.failed = matches!(outcome, Err(WriteError::Fatal(_)));
        self.buffer.clear();
        self.buffer.shrink_to(IDLE_BUFFER_BYTES);
        outcome
    }

    fn write_frame(&mut self, records: &[Record]) -> Result<(), WriteError> {
        let version = records.iter().map(Record::required_version).fold(self.version, Ord::max);
        if self.rotation.take_request() || version > self.version {
            (self.segment, self.version) = (None, version);
        }
        let segment = match self.segment.take() {
            Some(segment) if self.end.place.offset < self.segment_bytes => segment,
            _ => self.start_segment()?,
        };
        let segment = self.segment.insert(segment);
        self.end.place.encode(records, &mut self.buffer);
        segment.sink.write_at(self.end.place.offset, &self.buffer)?;
        let end = self.end.place.offset + self.buffer.len() as u64;
        if end > segment.length_bytes && self.buffer.len() <= SMALL_FRAME_BYTES {
            segment.zero_ahead(end, self.segment_bytes)?;
        }
        segment.sink.sync()?;
        self.end.place.offset = end;
        records.iter().for_each(|record| self.summary.note(record));
        Ok(())
    }

    fn start_segment(&mut self) -> Result<OpenSegment, DiskError> {
        let files = Files(&*self.disk);
        let number = self.end.segment + 1;
        let header =
            Header { number, previous_bytes: self.end.place.offset, summary: self.summary };
        let opening = header.encode(self.version);
        let mut sink = files.create(Name::PartialSegment(number))?;
        sink.write_at(0, &opening)?;
        files.publish(&mut sink, Name::PartialSegment(number), Name::Segment(number))?;
        files.create(Name::Witness(number))?;
        files.sync(Area::Snapshots)?;
        let offset = opening.len() as u64;
        self.end = End { segment: number, place: Place { salt: header.salt(), offset } };
        Ok(OpenSegment { sink, length_bytes: offset })
    }
}

impl OpenSegment {
    fn zero_ahead(&mut self, from: u64, limit: u64) -> Result<(), WriteError> {
        let length = limit.saturating_sub(from).min(ZEROS.len() as u64);
        self.length_bytes = from + length;
        match self.sink.write_at(from, &ZEROS[..length as usize]).map_err(WriteError::from) {
            // The frame itself fitted.
            Err(WriteError::Full(_)) => Ok(()),
            outcome => outcome,
        }
    }
}
