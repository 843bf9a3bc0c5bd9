//! What precedes every request and reply after the handshake.

use crate::{Decode, DecodeError, Encode, ErrorCode, Put, Reader};

/// The xids that do not number a request.
pub mod xid {
    pub const EVENT: i32 = -1;
    pub const PING: i32 = -2;
    pub const AUTH: i32 = -4;
    pub const SET_WATCHES: i32 = -8;
}

coded_enum! {
    /// Every operation that a client may ask for.
    OpCode {
        Create = 1,
        Delete = 2,
        Exists = 3,
        GetData = 4,
        SetData = 5,
        GetAcl = 6,
        SetAcl = 7,
        GetChildren = 8,
        Sync = 9,
        Ping = 11,
        GetChildren2 = 12,
        Check = 13,
        Multi = 14,
        Create2 = 15,
        Reconfig = 16,
        CheckWatches = 17,
        RemoveWatches = 18,
        CreateContainer = 19,
        CreateTtl = 21,
        MultiRead = 22,
        Auth = 100,
        SetWatches = 101,
        Sasl = 102,
        GetEphemerals = 103,
        GetAllChildrenNumber = 104,
        SetWatches2 = 105,
        AddWatch = 106,
        WhoAmI = 107,
        CloseSession = -11,
    }
}

impl OpCode {
    /// Whether the operation is a transaction, which takes a zxid even when it fails.
    #[inline]
    pub const fn is_write(self) -> bool {
        self.is_create()
            || matches!(
                self,
                Self::Delete
                    | Self::SetData
                    | Self::SetAcl
                    | Self::Check
                    | Self::Multi
                    | Self::Reconfig
                    | Self::CloseSession
            )
    }

    #[inline]
    pub const fn is_create(self) -> bool {
        matches!(self, Self::Create | Self::Create2 | Self::CreateContainer | Self::CreateTtl)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestHeader {
    pub xid: i32,
    /// Kept as a number, because even an unknown opcode is answered.
    pub code: i32,
}

impl RequestHeader {
    pub const LEN: usize = 8;

    #[inline]
    pub const fn opcode(self) -> Option<OpCode> {
        OpCode::from_code(self.code)
    }
}

impl Decode<'_> for RequestHeader {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self { xid: reader.i32()?, code: reader.i32()? })
    }
}

impl Encode for RequestHeader {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.xid);
        out.put_i32(self.code);
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReplyHeader {
    pub xid: i32,
    /// The last transaction that the server had applied.
    pub zxid: i64,
    /// A reply with an error has no body.
    pub error: Option<ErrorCode>,
}

impl ReplyHeader {
    pub const LEN: usize = 16;
}

impl Decode<'_> for ReplyHeader {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        Ok(Self {
            xid: reader.i32()?,
            zxid: reader.i64()?,
            error: ErrorCode::from_wire(reader.i32()?)?,
        })
    }
}

impl Encode for ReplyHeader {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        let mut bytes = [0; Self::LEN];
        bytes[..4].copy_from_slice(&self.xid.to_be_bytes());
        bytes[4..12].copy_from_slice(&self.zxid.to_be_bytes());
        bytes[12..].copy_from_slice(&ErrorCode::to_wire(self.error).to_be_bytes());
        out.extend_from_slice(&bytes);
    }
}
