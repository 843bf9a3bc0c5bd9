//! The bodies of requests.

use std::fmt;

use crate::{
    AclList, AddWatchMode, CreateMode, DecodeError, OpCode, Ops, Put, Reader, StrList, WatcherType,
};

/// A request's body. In `data`, `None` is null, which a node keeps distinct from empty.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request<'a> {
    Create(Create<'a>),
    Delete { path: &'a str, version: i32 },
    Exists { path: &'a str, watch: bool },
    GetData { path: &'a str, watch: bool },
    SetData { path: &'a str, data: Option<&'a [u8]>, version: i32 },
    GetAcl { path: &'a str },
    SetAcl { path: &'a str, acl: AclList<'a>, version: i32 },
    GetChildren { path: &'a str, watch: bool },
    GetChildren2 { path: &'a str, watch: bool },
    Sync { path: &'a str },
    Ping,
    Check { path: &'a str, version: i32 },
    Multi(Ops<'a>),
    MultiRead(Ops<'a>),
    Reconfig(Reconfig<'a>),
    CheckWatches { path: &'a str, kind: WatcherType },
    RemoveWatches { path: &'a str, kind: WatcherType },
    Auth { scheme: &'a str, credential: Secret<'a> },
    SetWatches(SetWatches<'a>),
    Sasl { token: Secret<'a> },
    GetEphemerals { prefix: &'a str },
    GetAllChildrenNumber { path: &'a str },
    AddWatch { path: &'a str, mode: AddWatchMode },
    WhoAmI,
    CloseSession,
}

/// Bytes that must stay out of logs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Secret<'a>(pub &'a [u8]);

/// The body of all four create opcodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Create<'a> {
    /// Only [`OpCode::Create`] is answered without a Stat.
    pub opcode: OpCode,
    pub path: &'a str,
    pub data: Option<&'a [u8]>,
    pub acl: AclList<'a>,
    /// A [`CreateMode`] if the request is valid.
    pub flags: i32,
    /// Sent only with [`OpCode::CreateTtl`], and otherwise [`Self::NO_TTL`].
    pub ttl_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reconfig<'a> {
    /// Server lines, separated by commas.
    pub joining: Option<&'a str>,
    /// Ids, separated by commas.
    pub leaving: Option<&'a str>,
    /// The whole new membership, in place of the other two.
    pub new_members: Option<&'a str>,
    /// The version that the membership must have, or -1.
    pub config_id: i64,
}

/// The watches that a client brings to a new connection: `setWatches`, or `setWatches2` when
/// some are persistent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SetWatches<'a> {
    /// The last transaction that the client saw.
    pub relative_zxid: i64,
    pub data: StrList<'a>,
    pub exist: StrList<'a>,
    pub child: StrList<'a>,
    pub persistent: StrList<'a>,
    pub recursive: StrList<'a>,
}

impl<'a> Request<'a> {
    /// Like Apache, ignores any bytes that follow the body.
    #[inline]
    pub fn decode(opcode: OpCode, body: &'a [u8]) -> Result<Self, DecodeError> {
        Self::read(opcode, &mut Reader::new(body))
    }

    #[inline]
    pub(crate) fn read(opcode: OpCode, r: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(match opcode {
            OpCode::Create | OpCode::Create2 | OpCode::CreateContainer | OpCode::CreateTtl => {
                Self::Create(Create::read(opcode, r)?)
            }
            OpCode::Delete => Self::Delete { path: r.path()?, version: r.i32()? },
            OpCode::Exists => Self::Exists { path: r.path()?, watch: r.bool()? },
            OpCode::GetData => Self::GetData { path: r.path()?, watch: r.bool()? },
            OpCode::SetData => {
                Self::SetData { path: r.path()?, data: r.buffer()?, version: r.i32()? }
            }
            OpCode::GetAcl => Self::GetAcl { path: r.path()? },
            OpCode::SetAcl => Self::SetAcl { path: r.path()?, acl: r.read()?, version: r.i32()? },
            OpCode::GetChildren => Self::GetChildren { path: r.path()?, watch: r.bool()? },
            OpCode::GetChildren2 => Self::GetChildren2 { path: r.path()?, watch: r.bool()? },
            OpCode::Sync => Self::Sync { path: r.path()? },
            OpCode::Ping => Self::Ping,
            OpCode::Check => Self::Check { path: r.path()?, version: r.i32()? },
            OpCode::Multi => Self::Multi(Ops::read(opcode, r)?),
            OpCode::MultiRead => Self::MultiRead(Ops::read(opcode, r)?),
            OpCode::Reconfig => Self::Reconfig(Reconfig {
                joining: r.nullable_str()?,
                leaving: r.nullable_str()?,
                new_members: r.nullable_str()?,
                config_id: r.i64()?,
            }),
            OpCode::CheckWatches => Self::CheckWatches { path: r.path()?, kind: r.read()? },
            OpCode::RemoveWatches => Self::RemoveWatches { path: r.path()?, kind: r.read()? },
            OpCode::Auth => {
                let _unused_type = r.i32()?;
                Self::Auth { scheme: r.str()?, credential: Secret(r.bytes()?) }
            }
            OpCode::SetWatches | OpCode::SetWatches2 => {
                Self::SetWatches(SetWatches::read(opcode, r)?)
            }
            OpCode::Sasl => Self::Sasl { token: Secret(r.bytes()?) },
            OpCode::GetEphemerals => Self::GetEphemerals { prefix: r.path()? },
            OpCode::GetAllChildrenNumber => Self::GetAllChildrenNumber { path: r.path()? },
            OpCode::AddWatch => Self::AddWatch { path: r.path()?, mode: r.read()? },
            OpCode::WhoAmI => Self::WhoAmI,
            OpCode::CloseSession => Self::CloseSession,
        })
    }

    /// Appends the body alone. [`crate::frame::put_request`] writes a whole frame.
    pub fn encode(&self, out: &mut Vec<u8>) {
        match *self {
            Self::Create(create) => create.encode(out),
            Self::Delete { path, version } | Self::Check { path, version } => {
                out.put_str(path);
                out.put_i32(version);
            }
            Self::Exists { path, watch }
            | Self::GetData { path, watch }
            | Self::GetChildren { path, watch }
            | Self::GetChildren2 { path, watch } => {
                out.put_str(path);
                out.put_bool(watch);
            }
            Self::SetData { path, data, version } => {
                out.put_str(path);
                out.put_buffer(data);
                out.put_i32(version);
            }
            Self::GetAcl { path }
            | Self::Sync { path }
            | Self::GetEphemerals { prefix: path }
            | Self::GetAllChildrenNumber { path } => out.put_str(path),
            Self::SetAcl { path, acl, version } => {
                out.put_str(path);
                out.put(&acl);
                out.put_i32(version);
            }
            Self::Multi(ops) | Self::MultiRead(ops) => out.put(&ops),
            Self::Reconfig(Reconfig { joining, leaving, new_members, config_id }) => {
                for list in [joining, leaving, new_members] {
                    out.put_buffer(list.map(str::as_bytes));
                }
                out.put_i64(config_id);
            }
            Self::CheckWatches { path, kind } | Self::RemoveWatches { path, kind } => {
                out.put_str(path);
                out.put_i32(kind.code());
            }
            Self::Auth { scheme, credential } => {
                out.put_i32(0);
                out.put_str(scheme);
                out.put_bytes(credential.0);
            }
            Self::SetWatches(watches) => watches.encode(out),
            Self::Sasl { token } => out.put_bytes(token.0),
            Self::AddWatch { path, mode } => {
                out.put_str(path);
                out.put_i32(mode.code());
            }
            Self::Ping | Self::WhoAmI | Self::CloseSession => {}
        }
    }

    pub fn opcode(&self) -> OpCode {
        match self {
            Self::Create(create) => create.opcode,
            Self::Delete { .. } => OpCode::Delete,
            Self::Exists { .. } => OpCode::Exists,
            Self::GetData { .. } => OpCode::GetData,
            Self::SetData { .. } => OpCode::SetData,
            Self::GetAcl { .. } => OpCode::GetAcl,
            Self::SetAcl { .. } => OpCode::SetAcl,
            Self::GetChildren { .. } => OpCode::GetChildren,
            Self::GetChildren2 { .. } => OpCode::GetChildren2,
            Self::Sync { .. } => OpCode::Sync,
            Self::Ping => OpCode::Ping,
            Self::Check { .. } => OpCode::Check,
            Self::Multi(_) => OpCode::Multi,
            Self::MultiRead(_) => OpCode::MultiRead,
            Self::Reconfig(_) => OpCode::Reconfig,
            Self::CheckWatches { .. } => OpCode::CheckWatches,
            Self::RemoveWatches { .. } => OpCode::RemoveWatches,
            Self::Auth { .. } => OpCode::Auth,
            Self::SetWatches(watches) if watches.has_persistent() => OpCode::SetWatches2,
            Self::SetWatches(_) => OpCode::SetWatches,
            Self::Sasl { .. } => OpCode::Sasl,
            Self::GetEphemerals { .. } => OpCode::GetEphemerals,
            Self::GetAllChildrenNumber { .. } => OpCode::GetAllChildrenNumber,
            Self::AddWatch { .. } => OpCode::AddWatch,
            Self::WhoAmI => OpCode::WhoAmI,
            Self::CloseSession => OpCode::CloseSession,
        }
    }
}

impl<'a> Create<'a> {
    pub const NO_TTL: i64 = -1;

    /// A request for a node that is open to all, answered with its Stat.
    pub const fn new(path: &'a str, data: &'a [u8], mode: CreateMode) -> Self {
        Self {
            opcode: mode.opcode(),
            path,
            data: Some(data),
            acl: AclList::OPEN,
            flags: mode.code(),
            ttl_ms: Self::NO_TTL,
        }
    }

    pub const fn mode(&self) -> Option<CreateMode> {
        CreateMode::from_code(self.flags)
    }

    fn read(opcode: OpCode, r: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self {
            opcode,
            path: r.path()?,
            data: r.buffer()?,
            acl: r.read()?,
            flags: r.i32()?,
            ttl_ms: if opcode == OpCode::CreateTtl { r.i64()? } else { Self::NO_TTL },
        })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_str(self.path);
        out.put_buffer(self.data);
        out.put(&self.acl);
        out.put_i32(self.flags);
        if self.opcode == OpCode::CreateTtl {
            out.put_i64(self.ttl_ms);
        }
    }
}

impl<'a> SetWatches<'a> {
    fn has_persistent(&self) -> bool {
        !(self.persistent.is_empty() && self.recursive.is_empty())
    }

    fn read(opcode: OpCode, r: &mut Reader<'a>) -> Result<Self, DecodeError> {
        let extended = opcode == OpCode::SetWatches2;
        Ok(Self {
            relative_zxid: r.i64()?,
            data: r.read()?,
            exist: r.read()?,
            child: r.read()?,
            persistent: if extended { r.read()? } else { StrList::EMPTY },
            recursive: if extended { r.read()? } else { StrList::EMPTY },
        })
    }

    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i64(self.relative_zxid);
        out.put(&self.data);
        out.put(&self.exist);
        out.put(&self.child);
        if self.has_persistent() {
            out.put(&self.persistent);
            out.put(&self.recursive);
        }
    }
}

impl fmt::Debug for Secret<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}
