//! The handshake: one frame each way, with no headers.

use std::fmt;

use crate::{Decode, DecodeError, Encode, Put, Reader};

pub const PASSWORD_LEN: usize = 16;

/// The only version there has ever been. Apache ignores what its peer sends, and so do we.
const PROTOCOL_VERSION: i32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConnectRequest<'a> {
    pub last_zxid_seen: i64,
    pub timeout_ms: i32,
    /// Zero asks for a new session.
    pub session_id: i64,
    pub password: &'a [u8],
    /// Whether a read-only server will do. Old clients leave the byte out.
    pub read_only: Option<bool>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct ConnectResponse<'a> {
    pub timeout_ms: i32,
    pub session_id: i64,
    pub password: &'a [u8],
    /// Must be `None` if it was in the request.
    pub read_only: Option<bool>,
}

impl ConnectResponse<'_> {
    /// The answer to a session that is unknown, has expired, or gave the wrong password.
    pub fn expired(request: &ConnectRequest<'_>) -> Self {
        let read_only = request.read_only.map(|_| false);
        Self { timeout_ms: 0, session_id: 0, password: &[0; PASSWORD_LEN], read_only }
    }

    pub fn is_expired(&self) -> bool {
        self.timeout_ms <= 0
    }
}

impl<'a> Decode<'a> for ConnectRequest<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let _protocol_version = reader.i32()?;
        Ok(Self {
            last_zxid_seen: reader.i64()?,
            timeout_ms: reader.i32()?,
            session_id: reader.i64()?,
            password: reader.bytes()?,
            read_only: reader.bool().ok(),
        })
    }
}

impl Encode for ConnectRequest<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(PROTOCOL_VERSION);
        out.put_i64(self.last_zxid_seen);
        out.put_i32(self.timeout_ms);
        out.put_i64(self.session_id);
        out.put_bytes(self.password);
        out.extend(self.read_only.map(u8::from));
    }
}

impl<'a> Decode<'a> for ConnectResponse<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let _protocol_version = reader.i32()?;
        Ok(Self {
            timeout_ms: reader.i32()?,
            session_id: reader.i64()?,
            password: reader.bytes()?,
            read_only: reader.bool().ok(),
        })
    }
}

impl Encode for ConnectResponse<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(PROTOCOL_VERSION);
        out.put_i32(self.timeout_ms);
        out.put_i64(self.session_id);
        out.put_bytes(self.password);
        out.extend(self.read_only.map(u8::from));
    }
}

impl fmt::Debug for ConnectRequest<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectRequest")
            .field("last_zxid_seen", &self.last_zxid_seen)
            .field("timeout_ms", &self.timeout_ms)
            .field("session_id", &self.session_id)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}

impl fmt::Debug for ConnectResponse<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ConnectResponse")
            .field("timeout_ms", &self.timeout_ms)
            .field("session_id", &self.session_id)
            .field("read_only", &self.read_only)
            .finish_non_exhaustive()
    }
}
