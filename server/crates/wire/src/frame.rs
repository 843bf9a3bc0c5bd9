//! Frames: a length, then that many bytes.

use crate::jute::{patch_i32, wire_length};
use crate::{Encode, ErrorCode, Put, ReplyHeader, Request, RequestHeader, WatchEvent, xid};

/// The size of the length that starts a frame.
pub const PREFIX_LEN: usize = 4;

/// Apache's default for `jute.maxbuffer`.
pub const DEFAULT_LIMIT: usize = 0xf_ffff;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("a frame's length is {length}, outside the range from 0 to {limit}")]
pub struct FrameError {
    pub length: i32,
    pub limit: usize,
}

/// A frame's payload, and whatever follows the frame.
pub type Split<'a> = (&'a [u8], &'a [u8]);

/// The length of the first frame's payload, as soon as its prefix has arrived.
#[inline]
pub fn payload_len(input: &[u8], limit: usize) -> Result<Option<usize>, FrameError> {
    let Some(prefix) = input.first_chunk() else { return Ok(None) };
    let length = i32::from_be_bytes(*prefix);
    match usize::try_from(length) {
        Ok(length) if length <= limit => Ok(Some(length)),
        _ => Err(FrameError { length, limit }),
    }
}

/// Splits off the first frame, or returns `None` if it has not all arrived.
#[inline]
pub fn split(input: &[u8], limit: usize) -> Result<Option<Split<'_>>, FrameError> {
    Ok(payload_len(input, limit)?.and_then(|length| input[PREFIX_LEN..].split_at_checked(length)))
}

/// A frame whose payload is still being appended.
#[must_use = "a frame has no length until it is ended"]
#[derive(Debug)]
pub struct OpenFrame {
    start: usize,
}

#[inline]
pub fn begin(out: &mut Vec<u8>) -> OpenFrame {
    let start = out.len();
    out.put_i32(0);
    OpenFrame { start }
}

impl OpenFrame {
    #[inline]
    pub fn end(self, out: &mut [u8]) {
        patch_i32(out, self.start, wire_length(out.len() - self.start - PREFIX_LEN));
    }
}

/// A reply whose body is still being appended.
#[must_use = "a reply has no length until it is ended"]
#[derive(Debug)]
pub struct OpenReply(OpenFrame);

#[inline]
pub fn begin_reply(out: &mut Vec<u8>, xid: i32, zxid: i64) -> OpenReply {
    let frame = begin(out);
    out.put(&ReplyHeader { xid, zxid, error: None });
    OpenReply(frame)
}

impl OpenReply {
    /// On an error, whatever was appended of the body is discarded.
    #[inline]
    pub fn end(self, out: &mut Vec<u8>, result: Result<(), ErrorCode>) {
        if let Err(error) = result {
            let body = self.0.start + PREFIX_LEN + ReplyHeader::LEN;
            out.truncate(body);
            patch_i32(out, body - size_of::<i32>(), error.code());
        }
        self.0.end(out);
    }
}

/// Appends one record as a frame, as the handshake does.
pub fn put(out: &mut Vec<u8>, record: &impl Encode) {
    let frame = begin(out);
    out.put(record);
    frame.end(out);
}

#[inline]
pub fn put_request(out: &mut Vec<u8>, xid: i32, request: &Request<'_>) {
    let frame = begin(out);
    out.put(&RequestHeader { xid, code: request.opcode().code() });
    request.encode(out);
    frame.end(out);
}

/// Appends a reply that has no body.
#[inline]
pub fn put_empty_reply(out: &mut Vec<u8>, xid: i32, zxid: i64, result: Result<(), ErrorCode>) {
    put(out, &ReplyHeader { xid, zxid, error: result.err() });
}

/// Appends a watch event. `zxid` is that of the change, or -1 for a change made earlier.
#[inline]
pub fn put_event(out: &mut Vec<u8>, zxid: i64, event: &WatchEvent<'_>) {
    let reply = begin_reply(out, xid::EVENT, zxid);
    out.put(event);
    reply.end(out, Ok(()));
}
