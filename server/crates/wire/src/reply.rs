//! The bodies of successful replies.
//!
//! A server that has a list only as an iterator writes the fields itself, in the order given
//! here, with [`Put::put_list`].

use crate::{
    AclList, Decode, DecodeError, Encode, List, OpCode, OpResults, Put, Reader, Stat, StrList,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reply<'a> {
    Empty,
    /// For `create` and `sync`.
    Path(&'a str),
    /// For `create2`, `createContainer` and `createTTL`.
    Created(&'a str, Stat),
    /// For `exists`, `setData` and `setACL`.
    Stat(Stat),
    /// For `getData` and `reconfig`.
    Data(Option<&'a [u8]>, Stat),
    Acl(AclList<'a>, Stat),
    /// For `getChildren` and `getEphemerals`.
    Names(StrList<'a>),
    /// For `getChildren2`.
    Children(StrList<'a>, Stat),
    /// For `getAllChildrenNumber`, and for `addWatch`, which answers zero.
    Number(i32),
    /// For `sasl`.
    Token(Option<&'a [u8]>),
    /// For `whoAmI`.
    Identities(List<'a, ClientInfo<'a>>),
    Multi(OpResults<'a>),
}

/// One way in which a client is authenticated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientInfo<'a> {
    pub scheme: &'a str,
    pub user: &'a str,
}

impl<'a> Reply<'a> {
    /// Decodes the reply to a request that had `opcode`.
    #[inline]
    pub fn decode(opcode: OpCode, body: &'a [u8]) -> Result<Self, DecodeError> {
        Self::read(opcode, &mut Reader::new(body))
    }

    #[inline]
    pub(crate) fn read(opcode: OpCode, r: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match opcode {
            OpCode::Create | OpCode::Sync => Self::Path(r.str()?),
            OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                Self::Created(r.str()?, r.read()?)
            }
            OpCode::Exists | OpCode::SetData | OpCode::SetAcl => Self::Stat(r.read()?),
            OpCode::GetData | OpCode::Reconfig => Self::Data(r.buffer()?, r.read()?),
            OpCode::GetAcl => Self::Acl(r.read()?, r.read()?),
            OpCode::GetChildren | OpCode::GetEphemerals => Self::Names(r.read()?),
            OpCode::GetChildren2 => Self::Children(r.read()?, r.read()?),
            OpCode::GetAllChildrenNumber | OpCode::AddWatch => Self::Number(r.i32()?),
            OpCode::Sasl => Self::Token(r.buffer()?),
            OpCode::WhoAmI => Self::Identities(r.read()?),
            OpCode::Multi | OpCode::MultiRead => Self::Multi(OpResults::read(r)?),
            OpCode::Delete
            | OpCode::Ping
            | OpCode::Check
            | OpCode::CheckWatches
            | OpCode::RemoveWatches
            | OpCode::Auth
            | OpCode::SetWatches
            | OpCode::SetWatches2
            | OpCode::CloseSession => Self::Empty,
        })
    }
}

impl Encode for Reply<'_> {
    // Always inlined, since callers name the variant and the match then folds away.
    #[inline(always)]
    fn encode(&self, out: &mut Vec<u8>) {
        match self {
            Self::Empty => {}
            Self::Path(path) => out.put_str(path),
            Self::Created(path, stat) => {
                out.put_str(path);
                out.put(stat);
            }
            Self::Stat(stat) => out.put(stat),
            Self::Data(data, stat) => {
                out.put_buffer(*data);
                out.put(stat);
            }
            Self::Acl(acl, stat) => {
                out.put(acl);
                out.put(stat);
            }
            Self::Names(names) => out.put(names),
            Self::Children(names, stat) => {
                out.put(names);
                out.put(stat);
            }
            Self::Number(number) => out.put_i32(*number),
            Self::Token(token) => out.put_buffer(*token),
            Self::Identities(identities) => out.put(identities),
            Self::Multi(results) => out.put(results),
        }
    }
}

impl<'a> Decode<'a> for ClientInfo<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self { scheme: reader.str()?, user: reader.str()? })
    }
}

impl Encode for ClientInfo<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_str(self.scheme);
        out.put_str(self.user);
    }
}
