//! Reading a file of any size in the wire encoding.

use std::io::{self, Read};

use simd_adler32::Adler32;
use zabra_wire::{DecodeError, Reader};

use crate::error::{Damage, Fault};

pub const FORMAT: i32 = 2;
pub const HEADER_BYTES: usize = 16;
/// Far above any usable `jute.maxbuffer`. It bounds what a damaged length can make us hold.
pub const RECORD_BYTES_MAX: usize = 256 << 20;
const READ_BYTES: usize = 256 << 10;

pub struct Input<R> {
    source: R,
    buffer: Vec<u8>,
    /// How much of the buffer has been taken.
    taken: usize,
    /// The length and checksum of everything before the buffer.
    passed: (u64, Adler32),
}

impl<R: Read> Input<R> {
    pub fn new(source: R) -> Self {
        Self { source, buffer: Vec::new(), taken: 0, passed: (0, Adler32::new()) }
    }

    /// The next bytes, or as many as there are.
    pub fn peek(&mut self, length: usize) -> io::Result<&[u8]> {
        if self.buffer.len() - self.taken < length {
            self.pass();
            let wanted = (length - self.buffer.len()).max(READ_BYTES);
            self.buffer.reserve(READ_BYTES);
            (&mut self.source).take(wanted as u64).read_to_end(&mut self.buffer)?;
        }
        let rest = &self.buffer[self.taken..];
        Ok(&rest[..length.min(rest.len())])
    }

    pub fn take(&mut self, length: usize) -> Result<&[u8], Fault> {
        if self.peek(length)?.len() < length {
            return Err(DecodeError::Truncated.into());
        }
        self.taken += length;
        Ok(&self.buffer[self.taken - length..self.taken])
    }

    pub fn header(&mut self, magic: &[u8; 4]) -> Result<(), Fault> {
        let mut header = Reader::new(self.take(HEADER_BYTES)?);
        let is_known = header.array()? == *magic && header.i32()? == FORMAT;
        is_known.ok_or(Damage::Header.into())
    }

    pub fn i32(&mut self) -> Result<i32, Fault> {
        Ok(Reader::new(self.take(4)?).i32()?)
    }

    pub fn i64(&mut self) -> Result<i64, Fault> {
        Ok(Reader::new(self.take(8)?).i64()?)
    }

    /// The length of a buffer or a vector, or `None` for null.
    pub fn length(&mut self) -> Result<Option<usize>, Fault> {
        match self.i32()? {
            -1 => Ok(None),
            length if (length as usize) <= RECORD_BYTES_MAX => Ok(Some(length as usize)),
            length => Err(DecodeError::BadLength(length).into()),
        }
    }

    pub fn str(&mut self) -> Result<&str, Fault> {
        let length = self.length()?.unwrap_or(0);
        Ok(str::from_utf8(self.take(length)?).map_err(|_| DecodeError::NotUtf8)?)
    }

    pub fn offset(&self) -> u64 {
        self.passed.0 + self.taken as u64
    }

    /// Of everything taken so far.
    pub fn checksum(&mut self) -> u32 {
        self.pass();
        self.passed.1.finish()
    }

    fn pass(&mut self) {
        self.passed.0 += self.taken as u64;
        self.passed.1.write(&self.buffer[..self.taken]);
        self.buffer.drain(..std::mem::take(&mut self.taken));
    }
}
