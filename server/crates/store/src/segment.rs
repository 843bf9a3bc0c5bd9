//! The files of the journal, and how to find the ones that follow a snapshot.

use serde::{Deserialize, Serialize};
use zabra_zab::{ClusterVersion, DiskId, Epoch, Record, Zxid};

use crate::files::{Files, Listing, Name, Source};
use crate::frame::{self, FrameReader, Magic};
use crate::{Damage, RecoverError};

const MAGIC: &Magic = b"ZabraLog";

/// What outlives the records that set it, so that their segments can be purged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Summary {
    pub disk: Option<DiskId>,
    pub promised: Epoch,
    /// The end of the history.
    pub last: Zxid,
}

impl Summary {
    pub fn note(&mut self, record: &Record) {
        match record {
            Record::Disk(disk) => self.disk = Some(*disk),
            Record::Promise(epoch) => self.promised = self.promised.max(*epoch),
            Record::Proposal(proposal) => self.last = proposal.zxid,
            Record::Committed(_) => {}
        }
    }
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Header {
    /// Counts from 1, without gaps.
    pub number: u64,
    /// Where the frames of the segment before end. Damage up to there is no torn tail.
    pub previous_bytes: u64,
    /// The state before this segment's first record.
    pub summary: Summary,
}

impl Header {
    pub fn encode(&self, version: ClusterVersion) -> Vec<u8> {
        frame::opening(MAGIC, version, self)
    }

    pub fn salt(&self) -> u64 {
        self.number ^ self.summary.disk.map_or(0, |disk| disk.0)
    }
}

pub(crate) fn open(
    files: Files,
    number: u64,
) -> Result<(FrameReader<Source>, Header), RecoverError> {
    let name = Name::Segment(number);
    let (mut frames, header) = FrameReader::open::<Header>(MAGIC, files.read(name)?)
        .map_err(|error| error.in_file(files.path(name)))?;
    if header.number != number {
        return Err(files.corruption(name, Damage::At(0)).into());
    }
    frames.place.salt = header.salt();
    Ok((frames, header))
}

/// Whether the segment has an intact header, and no frame after it.
pub(crate) fn is_empty(files: Files, number: u64) -> bool {
    open(files, number)
        .is_ok_and(|(mut frames, _)| frames.next_body().is_err() && frames.frame.is_empty())
}

/// The headers of the segments that may hold history after `zxid`, oldest first.
pub(crate) fn after(
    files: Files,
    listing: &Listing,
    zxid: Zxid,
) -> Result<Vec<Header>, RecoverError> {
    let mut headers: Vec<Header> = Vec::new();
    for number in (1..=listing.last_segment().unwrap_or(0)).rev() {
        if !listing.0.contains(&Name::Segment(number)) {
            break;
        }
        let (_, header) = open(files, number)?;
        headers.push(header);
        if header.summary.last <= zxid {
            headers.reverse();
            return Ok(headers);
        }
    }
    match (headers.last(), listing.last_segment()) {
        (Some(oldest), _) => {
            let gap = Damage::Gap(oldest.summary.last);
            Err(files.corruption(Name::Segment(oldest.number), gap).into())
        }
        (None, Some(last)) => Err(files.corruption(Name::Segment(last), Damage::Missing).into()),
        (None, None) => Ok(headers),
    }
}
