//! A frame is the payload's length, that length inverted, the payload's CRC-32, and the payload.
//! The length has its own check because a wrong one would otherwise stall the reader unnoticed.

use std::convert::Infallible;

use postcard::{DeserializerError, SerializerError, UnexpectedEnd};
use serde::Serialize;
use zabra_zab::{ClusterVersion, Envelope};

pub const MAX_FRAME_BYTES: usize = 64 << 20;
const HEADER_BYTES: usize = 12;

pub type DecodeError = DeserializerError<UnexpectedEnd, Infallible>;

/// A frame's payload. Peers of all versions are sent the same encoding.
pub trait Message: Serialize + Sized + Send + 'static {
    /// `version` is the one that the connection negotiated.
    fn decode(payload: &[u8], version: ClusterVersion) -> Result<Self, DecodeError>;
}

impl Message for Envelope {
    fn decode(payload: &[u8], version: ClusterVersion) -> Result<Self, DecodeError> {
        Envelope::decode(payload, version)
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a message of {0} bytes is over the limit of {MAX_FRAME_BYTES}")]
    TooLarge(usize),
    #[error("a frame failed its checksum")]
    Damaged,
    #[error("a message has no valid encoding: {0}")]
    Encoding(#[from] SerializerError<Infallible, Infallible>),
    #[error("a message is malformed: {0:?}")]
    Malformed(#[from] DecodeError),
}

/// Appends a frame, or nothing.
pub fn put(out: &mut Vec<u8>, message: &impl Serialize) -> Result<(), FrameError> {
    let start = out.len();
    out.extend([0; HEADER_BYTES]);
    let encoded = postcard::serialize_with_flavor(message, &mut *out);
    let (header, payload) = out[start..].split_at_mut(HEADER_BYTES);
    let sealed = encoded.map_err(FrameError::from).and_then(|()| {
        let length = checked(payload.len())? as u32;
        let words = [length, !length, crc32fast::hash(payload)].map(u32::to_be_bytes);
        header.copy_from_slice(words.as_flattened());
        Ok(())
    });
    sealed.inspect_err(|_| out.truncate(start))
}

/// The first message and the size of its frame, once all of it has arrived.
pub fn take<M: Message>(
    input: &[u8],
    version: ClusterVersion,
) -> Result<Option<(M, usize)>, FrameError> {
    let ([length, inverse, checksum, ..], _) = input.as_chunks::<4>() else { return Ok(None) };
    let [length, inverse, checksum] = [*length, *inverse, *checksum].map(u32::from_be_bytes);
    if length != !inverse {
        return Err(FrameError::Damaged);
    }
    let end = HEADER_BYTES + checked(length as usize)?;
    let Some(payload) = input.get(HEADER_BYTES..end) else { return Ok(None) };
    if crc32fast::hash(payload) != checksum {
        return Err(FrameError::Damaged);
    }
    Ok(Some((M::decode(payload, version)?, end)))
}

fn checked(length: usize) -> Result<usize, FrameError> {
    if length > MAX_FRAME_BYTES { Err(FrameError::TooLarge(length)) } else { Ok(length) }
}

#[cfg(test)]
mod tests {
    use super::*;

    impl Message for String {
        fn decode(payload: &[u8], _: ClusterVersion) -> Result<Self, DecodeError> {
            postcard::from_bytes(payload)
        }
    }

    fn take(input: &[u8]) -> Result<Option<(String, usize)>, FrameError> {
        super::take(input, ClusterVersion::LATEST)
    }

    #[test]
    fn a_frame_is_taken_only_when_whole_and_undamaged() {
        let mut frame = Vec::new();
        put(&mut frame, &"hello").unwrap();
        assert_eq!(take(&frame), Ok(Some(("hello".to_owned(), frame.len()))));
        for at in 0..frame.len() {
            assert_eq!(take(&frame[..at]), Ok(None));
            let mut damaged = frame.clone();
            damaged[at] ^= 0x10;
            assert_eq!(take(&damaged), Err(FrameError::Damaged));
        }
    }

    #[test]
    fn an_oversized_frame_is_refused_by_its_header() {
        let header = [u32::MAX, 0, 0].map(u32::to_be_bytes);
        assert_eq!(take(header.as_flattened()), Err(FrameError::TooLarge(u32::MAX as usize)));
    }
}
