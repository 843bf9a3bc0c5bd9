//! The primitives of Jute, ZooKeeper's serialisation format: big-endian integers, and buffers
//! that start with their length, where -1 means null.

use crate::ErrorCode;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("the record ends early")]
    Truncated,
    #[error("{0} is not a length")]
    BadLength(i32),
    #[error("a string is not UTF-8")]
    NotUtf8,
    #[error("code {0} means nothing in this place")]
    UnknownCode(i32),
}

impl From<DecodeError> for ErrorCode {
    fn from(_: DecodeError) -> Self {
        Self::Marshalling
    }
}

/// A record that can be read from the wire, borrowing for `'a`.
pub trait Decode<'a>: Sized {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError>;
}

/// A record that can be appended to a buffer.
pub trait Encode {
    fn encode(&self, out: &mut Vec<u8>);
}

/// A cursor over encoded bytes.
#[derive(Clone, Copy, Debug)]
pub struct Reader<'a> {
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    #[inline]
    pub const fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes }
    }

    /// The bytes not yet read.
    #[inline]
    pub const fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub const fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[inline]
    pub fn read<T: Decode<'a>>(&mut self) -> Result<T, DecodeError> {
        T::decode(self)
    }

    #[inline]
    pub fn take(&mut self, len: usize) -> Result<&'a [u8], DecodeError> {
        self.rest.split_off(..len).ok_or(DecodeError::Truncated)
    }

    #[inline]
    pub fn array<const N: usize>(&mut self) -> Result<[u8; N], DecodeError> {
        let (taken, rest) = self.rest.split_first_chunk().ok_or(DecodeError::Truncated)?;
        self.rest = rest;
        Ok(*taken)
    }

    #[inline]
    pub fn u8(&mut self) -> Result<u8, DecodeError> {
        self.array().map(u8::from_be_bytes)
    }

    #[inline]
    pub fn bool(&mut self) -> Result<bool, DecodeError> {
        Ok(self.u8()? != 0)
    }

    #[inline]
    pub fn i32(&mut self) -> Result<i32, DecodeError> {
        self.array().map(i32::from_be_bytes)
    }

    #[inline]
    pub fn i64(&mut self) -> Result<i64, DecodeError> {
        self.array().map(i64::from_be_bytes)
    }

    /// The length of a buffer or vector, or `None` for null. Every item takes at least a byte, so
    /// a length beyond the input is refused here, before anyone can size anything by it.
    #[inline]
    pub fn length(&mut self) -> Result<Option<usize>, DecodeError> {
        let length = self.i32()?;
        match usize::try_from(length) {
            Ok(length) if length <= self.rest.len() => Ok(Some(length)),
            Ok(_) => Err(DecodeError::Truncated),
            Err(_) if length == -1 => Ok(None),
            Err(_) => Err(DecodeError::BadLength(length)),
        }
    }

    /// A buffer, with null distinct from empty.
    #[inline]
    pub fn buffer(&mut self) -> Result<Option<&'a [u8]>, DecodeError> {
        self.length()?.map(|length| self.take(length)).transpose()
    }

    /// A buffer, with null read as empty.
    #[inline]
    pub fn bytes(&mut self) -> Result<&'a [u8], DecodeError> {
        Ok(self.buffer()?.unwrap_or_default())
    }

    /// A string, with null distinct from empty.
    #[inline]
    pub fn nullable_str(&mut self) -> Result<Option<&'a str>, DecodeError> {
        self.buffer()?.map(str::from_utf8).transpose().map_err(|_| DecodeError::NotUtf8)
    }

    /// A string, with null read as empty: kazoo writes every empty string as null.
    #[inline]
    pub fn str(&mut self) -> Result<&'a str, DecodeError> {
        Ok(self.nullable_str()?.unwrap_or_default())
    }

    /// A request's path. Apache turns bytes that are not UTF-8 into U+FFFD, which no path may
    /// hold. Such a path is read as one with that fate: writes are refused, reads find nothing.
    #[inline]
    pub fn path(&mut self) -> Result<&'a str, DecodeError> {
        Ok(str::from_utf8(self.bytes()?).unwrap_or("/\u{fffd}"))
    }

    /// The bytes that `read` consumes.
    #[inline]
    pub fn span(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<(), DecodeError>,
    ) -> Result<&'a [u8], DecodeError> {
        let start = self.rest;
        read(self)?;
        Ok(&start[..start.len() - self.rest.len()])
    }
}

/// Appends Jute primitives to a buffer.
pub trait Put {
    fn put<T: Encode + ?Sized>(&mut self, record: &T);
    fn put_bool(&mut self, value: bool);
    fn put_i32(&mut self, value: i32);
    fn put_i64(&mut self, value: i64);
    fn put_bytes(&mut self, bytes: &[u8]);
    /// A buffer that may be null.
    fn put_buffer(&mut self, bytes: Option<&[u8]>);
    fn put_str(&mut self, text: &str);
    /// A vector, counted as it is written.
    fn put_list<T: Encode>(&mut self, items: impl IntoIterator<Item = T>);
}

impl Put for Vec<u8> {
    #[inline]
    fn put<T: Encode + ?Sized>(&mut self, record: &T) {
        record.encode(self);
    }

    #[inline]
    fn put_bool(&mut self, value: bool) {
        self.push(value.into());
    }

    #[inline]
    fn put_i32(&mut self, value: i32) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    fn put_i64(&mut self, value: i64) {
        self.extend_from_slice(&value.to_be_bytes());
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_i32(wire_length(bytes.len()));
        self.extend_from_slice(bytes);
    }

    #[inline]
    fn put_buffer(&mut self, bytes: Option<&[u8]>) {
        match bytes {
            Some(bytes) => self.put_bytes(bytes),
            None => self.put_i32(-1),
        }
    }

    #[inline]
    fn put_str(&mut self, text: &str) {
        self.put_bytes(text.as_bytes());
    }

    #[inline]
    fn put_list<T: Encode>(&mut self, items: impl IntoIterator<Item = T>) {
        let start = self.len();
        self.put_i32(0);
        let count = items.into_iter().map(|item| self.put(&item)).count();
        patch_i32(self, start, wire_length(count));
    }
}

/// A length past 2 GiB saturates, so that the receiver refuses it and does not misread it.
#[inline]
pub(crate) fn wire_length(length: usize) -> i32 {
    i32::try_from(length).unwrap_or(i32::MAX)
}

#[inline]
pub(crate) fn patch_i32(out: &mut [u8], at: usize, value: i32) {
    out[at..at + 4].copy_from_slice(&value.to_be_bytes());
}

impl<'a> Decode<'a> for &'a str {
    #[inline]
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        reader.str()
    }
}

impl Encode for str {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_str(self);
    }
}

impl Encode for String {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_str(self);
    }
}

impl Encode for [u8] {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_bytes(self);
    }
}

impl<T: Encode + ?Sized> Encode for &T {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        T::encode(self, out);
    }
}
