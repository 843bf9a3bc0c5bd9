//! The items of `multi` and `multiRead`, and their results.
//!
//! Each item has a header of its own, and a header marked as done ends the list. A server writes
//! a success with [`put_success`] followed by the operation's usual body.

use std::{fmt, iter};

use crate::{Create, DecodeError, Encode, ErrorCode, OpCode, Put, Reader, Reply, Request};

/// The type of a failed result, and of the header that ends the list.
const NO_OPCODE: i32 = -1;

/// One item. The last two belong in `multiRead`, the others in `multi`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Op<'a> {
    Create(Create<'a>),
    Delete { path: &'a str, version: i32 },
    SetData { path: &'a str, data: Option<&'a [u8]>, version: i32 },
    Check { path: &'a str, version: i32 },
    GetData { path: &'a str },
    GetChildren { path: &'a str },
}

impl<'a> Op<'a> {
    pub fn opcode(&self) -> OpCode {
        Request::from(*self).opcode()
    }

    pub fn path(mut self) -> &'a str {
        self.path_mut()
    }

    pub fn with_path(mut self, path: &'a str) -> Self {
        *self.path_mut() = path;
        self
    }

    fn path_mut(&mut self) -> &mut &'a str {
        match self {
            Self::Create(Create { path, .. })
            | Self::Delete { path, .. }
            | Self::SetData { path, .. }
            | Self::Check { path, .. }
            | Self::GetData { path }
            | Self::GetChildren { path } => path,
        }
    }

    /// The request as an item, if it can be one. A watch flag is dropped.
    pub fn from_request(request: Request<'a>) -> Option<Self> {
        Some(match request {
            Request::Create(create) => Self::Create(create),
            Request::Delete { path, version } => Self::Delete { path, version },
            Request::SetData { path, data, version } => Self::SetData { path, data, version },
            Request::Check { path, version } => Self::Check { path, version },
            Request::GetData { path, .. } => Self::GetData { path },
            Request::GetChildren { path, .. } => Self::GetChildren { path },
            _ => return None,
        })
    }

    /// The next item, or `None` at the end of the list.
    fn read(reader: &mut Reader<'a>) -> Result<Option<Self>, DecodeError> {
        let Some(code) = read_header(reader)? else { return Ok(None) };
        let op = Self::from_request(Request::read(item_opcode(code)?, reader)?);
        op.map(Some).ok_or(DecodeError::UnknownCode(code))
    }
}

impl<'a> From<Op<'a>> for Request<'a> {
    fn from(op: Op<'a>) -> Self {
        match op {
            Op::Create(create) => Self::Create(create),
            Op::Delete { path, version } => Self::Delete { path, version },
            Op::SetData { path, data, version } => Self::SetData { path, data, version },
            Op::Check { path, version } => Self::Check { path, version },
            Op::GetData { path } => Self::GetData { path, watch: false },
            Op::GetChildren { path } => Self::GetChildren { path, watch: false },
        }
    }
}

/// Encoded items. Decoding has checked them all, and that writes and reads are each in the right
/// kind of request, so walking them cannot fail.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Ops<'a> {
    bytes: &'a [u8],
}

impl<'a> Ops<'a> {
    /// Encodes `ops` into `buffer`, in place of what it held.
    pub fn build<'b>(buffer: &'a mut Vec<u8>, ops: impl IntoIterator<Item = Op<'b>>) -> Self {
        buffer.clear();
        for request in ops.into_iter().map(Request::from) {
            put_header(buffer, request.opcode().code(), false, -1);
            request.encode(buffer);
        }
        put_end(buffer);
        Self { bytes: buffer }
    }

    pub fn iter(&self) -> impl Iterator<Item = Op<'a>> + Clone + use<'a> {
        let mut reader = Reader::new(self.bytes);
        iter::from_fn(move || Op::read(&mut reader).ok()?)
    }

    pub(crate) fn read(outer: OpCode, reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let bytes = reader.span(|reader| {
            while let Some(op) = Op::read(reader)? {
                if op.opcode().is_write() != outer.is_write() {
                    return Err(DecodeError::UnknownCode(op.opcode().code()));
                }
            }
            Ok(())
        })?;
        Ok(Self { bytes })
    }
}

/// The result of one item. When a `multi` fails, every result is an error: `None` before the item
/// that failed, and [`ErrorCode::RuntimeInconsistency`] after it.
pub type OpResult<'a> = Result<(OpCode, Reply<'a>), Option<ErrorCode>>;

/// Encoded results, already checked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct OpResults<'a> {
    bytes: &'a [u8],
}

impl<'a> OpResults<'a> {
    pub fn iter(&self) -> impl Iterator<Item = OpResult<'a>> + Clone + use<'a> {
        let mut reader = Reader::new(self.bytes);
        iter::from_fn(move || read_result(&mut reader).ok()?)
    }

    pub(crate) fn read(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let bytes = reader.span(|reader| {
            while read_result(reader)?.is_some() {}
            Ok(())
        })?;
        Ok(Self { bytes })
    }
}

/// Starts the result of an item that succeeded. Containers and TTL nodes answer as `create2`.
#[inline]
pub fn put_success(out: &mut Vec<u8>, opcode: OpCode) {
    let opcode = match opcode {
        OpCode::CreateContainer | OpCode::CreateTtl => OpCode::Create2,
        other => other,
    };
    put_header(out, opcode.code(), false, 0);
}

/// Appends the whole result of an item that failed, or with `None`, that was rolled back.
pub fn put_failure(out: &mut Vec<u8>, error: Option<ErrorCode>) {
    let code = ErrorCode::to_wire(error);
    put_header(out, NO_OPCODE, false, code);
    out.put_i32(code);
}

#[inline]
pub fn put_end(out: &mut Vec<u8>) {
    put_header(out, NO_OPCODE, true, -1);
}

/// Appends the whole body for a `multi` of `count` items, of which the one at `index` failed.
/// The reply's own header reports success.
pub fn put_aborted(out: &mut Vec<u8>, count: usize, index: usize, error: ErrorCode) {
    (0..index).for_each(|_| put_failure(out, None));
    put_failure(out, Some(error));
    (index + 1..count).for_each(|_| put_failure(out, Some(ErrorCode::RuntimeInconsistency)));
    put_end(out);
}

#[inline]
fn put_header(out: &mut Vec<u8>, code: i32, done: bool, error: i32) {
    out.put_i32(code);
    out.put_bool(done);
    out.put_i32(error);
}

/// The next item's type, or `None` at the end of the list.
fn read_header(reader: &mut Reader<'_>) -> Result<Option<i32>, DecodeError> {
    let (code, done, _error) = (reader.i32()?, reader.bool()?, reader.i32()?);
    Ok((!done).then_some(code))
}

/// Refuses a nested list before reading it, so that input cannot drive recursion.
fn item_opcode(code: i32) -> Result<OpCode, DecodeError> {
    OpCode::from_code(code)
        .filter(|opcode| !matches!(opcode, OpCode::Multi | OpCode::MultiRead))
        .ok_or(DecodeError::UnknownCode(code))
}

fn read_result<'a>(reader: &mut Reader<'a>) -> Result<Option<OpResult<'a>>, DecodeError> {
    Ok(match read_header(reader)? {
        None => None,
        Some(NO_OPCODE) => Some(Err(ErrorCode::from_wire(reader.i32()?)?)),
        Some(code) => {
            let opcode = item_opcode(code)?;
            Some(Ok((opcode, Reply::read(opcode, reader)?)))
        }
    })
}

impl Encode for Ops<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes);
    }
}

impl Encode for OpResults<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(self.bytes);
    }
}

impl fmt::Debug for Ops<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}

impl fmt::Debug for OpResults<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.iter()).finish()
    }
}
