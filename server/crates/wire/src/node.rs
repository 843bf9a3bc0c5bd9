//! A znode's kind and metadata.

use serde::{Deserialize, Serialize};

use crate::{Decode, DecodeError, Encode, OpCode, Reader};

/// The expected version that matches every version.
pub const ANY_VERSION: i32 = -1;

coded_enum! {
    /// A create request's flags, which are an enumeration and not bits.
    CreateMode {
        Persistent = 0,
        Ephemeral = 1,
        PersistentSequential = 2,
        EphemeralSequential = 3,
        Container = 4,
        Ttl = 5,
        TtlSequential = 6,
    }
}

impl CreateMode {
    pub const fn is_ephemeral(self) -> bool {
        matches!(self, Self::Ephemeral | Self::EphemeralSequential)
    }

    pub const fn is_sequential(self) -> bool {
        matches!(self, Self::PersistentSequential | Self::EphemeralSequential | Self::TtlSequential)
    }

    pub const fn is_container(self) -> bool {
        matches!(self, Self::Container)
    }

    pub const fn is_ttl(self) -> bool {
        matches!(self, Self::Ttl | Self::TtlSequential)
    }

    /// The opcode that creates such a node and returns its [`Stat`].
    pub const fn opcode(self) -> OpCode {
        match self {
            Self::Container => OpCode::CreateContainer,
            Self::Ttl | Self::TtlSequential => OpCode::CreateTtl,
            _ => OpCode::Create2,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stat {
    pub czxid: i64,
    pub mzxid: i64,
    /// Milliseconds since 1970, by the leader's clock.
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub cversion: i32,
    pub aversion: i32,
    pub ephemeral_owner: i64,
    pub data_length: i32,
    pub num_children: i32,
    pub pzxid: i64,
}

impl Stat {
    pub const LEN: usize = 68;
}

impl Decode<'_> for Stat {
    #[inline]
    fn decode(reader: &mut Reader<'_>) -> Result<Self, DecodeError> {
        // One check of the length here lets the compiler drop the eleven below.
        let mut fields = Reader::new(reader.take(Self::LEN)?);
        Ok(Self {
            czxid: fields.i64()?,
            mzxid: fields.i64()?,
            ctime: fields.i64()?,
            mtime: fields.i64()?,
            version: fields.i32()?,
            cversion: fields.i32()?,
            aversion: fields.i32()?,
            ephemeral_owner: fields.i64()?,
            data_length: fields.i32()?,
            num_children: fields.i32()?,
            pzxid: fields.i64()?,
        })
    }
}

impl Encode for Stat {
    #[inline]
    fn encode(&self, out: &mut Vec<u8>) {
        // Most replies hold a Stat, so it is appended in one piece.
        let mut bytes = [0; Self::LEN];
        bytes[..8].copy_from_slice(&self.czxid.to_be_bytes());
        bytes[8..16].copy_from_slice(&self.mzxid.to_be_bytes());
        bytes[16..24].copy_from_slice(&self.ctime.to_be_bytes());
        bytes[24..32].copy_from_slice(&self.mtime.to_be_bytes());
        bytes[32..36].copy_from_slice(&self.version.to_be_bytes());
        bytes[36..40].copy_from_slice(&self.cversion.to_be_bytes());
        bytes[40..44].copy_from_slice(&self.aversion.to_be_bytes());
        bytes[44..52].copy_from_slice(&self.ephemeral_owner.to_be_bytes());
        bytes[52..56].copy_from_slice(&self.data_length.to_be_bytes());
        bytes[56..60].copy_from_slice(&self.num_children.to_be_bytes());
        bytes[60..].copy_from_slice(&self.pzxid.to_be_bytes());
        out.extend_from_slice(&bytes);
    }
}
