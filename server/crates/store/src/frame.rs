//! The checksummed framing that segments and snapshots share.

use std::io::{self, Read};

use serde::Serialize;
use serde::de::DeserializeOwned;
use zabra_zab::ClusterVersion;

use crate::FormatError;

pub(crate) const HEADER_BYTES: usize = 12;

/// What a frame's checksum is bound to, so that its bytes verify nowhere else: not in another
/// file, and not inside a znode's data.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Place {
    pub salt: u64,
    pub offset: u64,
}

impl Place {
    pub fn header(self, body: &[u8]) -> [u8; HEADER_BYTES] {
        let length = u32::try_from(body.len()).expect("queues and chunks are far below 4 GiB");
        self.header_of(length, crc32fast::hash(body))
    }

    fn header_of(self, length: u32, body_checksum: u32) -> [u8; HEADER_BYTES] {
        let mut header = [0; HEADER_BYTES];
        header[..4].copy_from_slice(&length.to_le_bytes());
        header[4..8].copy_from_slice(&body_checksum.to_le_bytes());
        let mut hasher = crc32fast::Hasher::new();
        hasher.update(&self.salt.to_le_bytes());
        hasher.update(&self.offset.to_le_bytes());
        hasher.update(&header[..8]);
        header[8..].copy_from_slice(&hasher.finalize().to_le_bytes());
        header
    }

    /// The length and checksum of the body, if `bytes` start with a header made for this place.
    fn parse(self, bytes: &[u8]) -> Option<(usize, u32)> {
        let ([length, checksum, ..], _) = bytes.as_chunks() else { return None };
        let [length, checksum] = [*length, *checksum].map(u32::from_le_bytes);
        bytes.starts_with(&self.header_of(length, checksum)).then_some((length as usize, checksum))
    }

    /// Whether `bytes` start with a whole frame that is not empty.
    fn holds_frame(self, bytes: &[u8]) -> bool {
        // Most of what is searched is the zeros ahead of the journal's end.
        !bytes.starts_with(&[0; 4])
            && self.parse(bytes).is_some_and(|(length, checksum)| {
                bytes[HEADER_BYTES..].get(..length).map(crc32fast::hash) == Some(checksum)
            })
    }

    /// Appends `value` to `buffer`, as the frame that belongs here.
    pub fn encode(self, value: &(impl Serialize + ?Sized), buffer: &mut Vec<u8>) {
        let start = buffer.len();
        buffer.extend([0; HEADER_BYTES]);
        postcard::serialize_with_flavor(value, &mut *buffer)
            .expect("our types serialise, and a Vec has room");
        let (header, body) = buffer[start..].split_at_mut(HEADER_BYTES);
        header.copy_from_slice(&self.header(body));
    }
}

pub(crate) type Magic = [u8; 8];

const PREAMBLE_BYTES: usize = 16;

/// The version has a checksum of its own, which tells a later release's file from a damaged one.
fn preamble(magic: &Magic, version: u32) -> Vec<u8> {
    let mut bytes = [&magic[..], &version.to_le_bytes()].concat();
    bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
    bytes
}

/// The start of a file: the preamble, then `head` as the first frame.
pub(crate) fn opening(magic: &Magic, version: ClusterVersion, head: &impl Serialize) -> Vec<u8> {
    let mut bytes = preamble(magic, version.0);
    Place { salt: 0, offset: PREAMBLE_BYTES as u64 }.encode(head, &mut bytes);
    bytes
}

pub(crate) struct FrameReader<R> {
    source: R,
    /// Where the next frame starts.
    pub place: Place,
    /// The latest frame with its header, or as much as was read of one that did not verify.
    pub frame: Vec<u8>,
}

impl<R: Read> FrameReader<R> {
    /// Reads what [`opening`] wrote.
    pub fn open<H: DeserializeOwned>(magic: &Magic, source: R) -> Result<(Self, H), FormatError> {
        let place = Place { salt: 0, offset: PREAMBLE_BYTES as u64 };
        let mut reader = Self { source, place, frame: Vec::new() };
        reader.fill(PREAMBLE_BYTES)?;
        let ([_, _, version, _], _) = reader.frame.as_chunks() else {
            return Err(FormatError::Damaged(0));
        };
        let version = u32::from_le_bytes(*version);
        if reader.frame != preamble(magic, version) {
            return Err(FormatError::Damaged(0));
        }
        if !(ClusterVersion::FIRST..=ClusterVersion::LATEST).contains(&ClusterVersion(version)) {
            return Err(FormatError::Version(version));
        }
        let head = reader.next_value()?;
        Ok((reader, head))
    }

    /// The next frame's body. After an error, `place` is still that frame's.
    pub fn next_body(&mut self) -> Result<&[u8], FormatError> {
        let damaged = FormatError::Damaged(self.place.offset);
        self.frame.clear();
        self.fill(HEADER_BYTES)?;
        let Some((length, checksum)) = self.place.parse(&self.frame) else { return Err(damaged) };
        if !self.fill(length)? || crc32fast::hash(&self.frame[HEADER_BYTES..]) != checksum {
            return Err(damaged);
        }
        self.place.offset += self.frame.len() as u64;
        Ok(&self.frame[HEADER_BYTES..])
    }

    fn next_value<T: DeserializeOwned>(&mut self) -> Result<T, FormatError> {
        let offset = self.place.offset;
        postcard::from_bytes(self.next_body()?).map_err(|_| FormatError::Damaged(offset))
    }

    /// After a frame that did not verify: whether any later one does.
    pub fn finds_later_frame(mut self) -> io::Result<bool> {
        self.source.read_to_end(&mut self.frame)?;
        Ok((1..self.frame.len()).any(|skipped| {
            let place = Place { offset: self.place.offset + skipped as u64, ..self.place };
            place.holds_frame(&self.frame[skipped..])
        }))
    }

    /// Memory grows with the bytes that arrive, not with the length that they claim.
    fn fill(&mut self, length: usize) -> io::Result<bool> {
        let read = self.source.by_ref().take(length as u64).read_to_end(&mut self.frame)?;
        Ok(read == length)
    }
}

#[cfg(test)]
mod tests {
    use std::assert_matches;

    use super::*;

    const MAGIC: &Magic = b"testfile";

    fn open(bytes: &[u8]) -> Result<u8, FormatError> {
        FrameReader::open(MAGIC, bytes).map(|(_, head)| head)
    }

    #[test]
    fn a_later_version_is_not_mistaken_for_damage_nor_the_reverse() {
        let later = preamble(MAGIC, ClusterVersion::LATEST.0 + 1);
        assert_matches!(open(&later), Err(FormatError::Version(v)) if v == ClusterVersion::LATEST.0 + 1);
        let mut damaged = opening(MAGIC, ClusterVersion::LATEST, &7u8);
        damaged[8] += 1;
        assert_matches!(open(&damaged), Err(FormatError::Damaged(0)));
    }

    #[test]
    fn a_frame_verifies_only_where_it_was_written() {
        let place = Place { salt: 1, offset: 40 };
        let mut frame = Vec::new();
        place.encode("payload", &mut frame);
        assert!(place.holds_frame(&frame));
        assert!(!Place { salt: 2, ..place }.holds_frame(&frame));
        assert!(!Place { offset: 41, ..place }.holds_frame(&frame));
    }
}
