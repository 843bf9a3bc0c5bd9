//! The records of a transaction log, and telling an unfinished last one from damage.

use std::io::Read;

use simd_adler32::adler32;
use zabra_wire::Reader;

use crate::error::{Damage, Fault};
use crate::input::{HEADER_BYTES, Input, RECORD_BYTES_MAX};

const MAGIC: &[u8; 4] = b"ZKLG";
/// A checksum and a length.
const PREFIX_BYTES: usize = 12;
const TERMINATOR: u8 = b'B';
const SCAN_BYTES: usize = 64 << 10;

pub struct Log<R>(Input<R>);

impl<R: Read> Log<R> {
    /// Gives `None` for a file that Apache created and did not live to write.
    pub fn open(source: R) -> Result<Option<Self>, Fault> {
        let mut input = Input::new(source);
        if input.peek(HEADER_BYTES)?.len() < HEADER_BYTES {
            return Ok(None);
        }
        input.header(MAGIC)?;
        Ok(Some(Self(input)))
    }

    pub fn next_payload(&mut self) -> Result<Option<&[u8]>, Fault> {
        let offset = self.0.offset();
        let claimed = record_length(self.0.peek(PREFIX_BYTES)?);
        match claimed {
            Some(length) if starts_with_record(self.0.peek(length)?) => {
                Ok(Some(&self.0.take(length)?[PREFIX_BYTES..length - 1]))
            }
            _ if self.is_unfinished(claimed.unwrap_or(PREFIX_BYTES))? => Ok(None),
            _ => Err(Damage::Record(offset).into()),
        }
    }

    /// Whether the rest is at most the beginning of one record of this length, and then padding.
    fn is_unfinished(&mut self, length: usize) -> Result<bool, Fault> {
        // A damaged length can reach past later records and into the padding.
        let written = self.0.peek(length - 1)?;
        let last = written.iter().rposition(|byte| *byte != 0).map_or(0, |at| at + 1);
        let hides_record = |at| written[at] == TERMINATOR && starts_with_record(&written[at + 1..]);
        if is_record(&written[..last]) || (0..last).any(hides_record) {
            return Ok(false);
        }
        let mut passed = written.len();
        loop {
            self.0.take(passed)?;
            let padding = self.0.peek(SCAN_BYTES)?;
            if padding.is_empty() || padding.iter().fold(0, |all, byte| all | byte) != 0 {
                return Ok(padding.is_empty());
            }
            passed = padding.len();
        }
    }
}

/// The whole length that a record's prefix claims.
fn record_length(bytes: &[u8]) -> Option<usize> {
    let length = Reader::new(bytes.get(8..)?).i32().ok()? as usize;
    (1..=RECORD_BYTES_MAX).contains(&length).then(|| PREFIX_BYTES + length + 1)
}

fn starts_with_record(bytes: &[u8]) -> bool {
    record_length(bytes).and_then(|length| bytes.get(..length)).is_some_and(is_record)
}

/// Whether these bytes are one whole record, whatever its length field says.
fn is_record(bytes: &[u8]) -> bool {
    let Some([payload @ .., TERMINATOR]) = bytes.get(PREFIX_BYTES..) else { return false };
    bytes[..4] == [0; 4] && bytes[4..8] == adler32(&payload).to_be_bytes()
}
