//! The transactions in a log.

use zabra_tree::Lifetime;
use zabra_wire::{AclList, DecodeError, OpCode, Reader, StrList};
use zabra_zab::Zxid;

use crate::digest;

const ERROR: i32 = -1;
const CREATE_SESSION: i32 = -10;
const DELETE_CONTAINER: i32 = 20;
const DIGEST_BYTES: usize = 12;

pub struct Txn<'a> {
    pub session: i64,
    pub zxid: Zxid,
    pub time_ms: i64,
    /// None for a write that failed.
    pub effects: Vec<Effect<'a>>,
    /// Of the tree after this transaction.
    pub digest: Option<i64>,
}

pub enum Effect<'a> {
    Create(Create<'a>),
    Delete { path: &'a str },
    SetData { path: &'a str, data: Option<&'a [u8]>, version: i32 },
    SetAcl { path: &'a str, acl: AclList<'a>, version: i32 },
    OpenSession { timeout_ms: i32 },
    CloseSession { ephemerals: StrList<'a> },
}

pub struct Create<'a> {
    pub path: &'a str,
    pub data: Option<&'a [u8]>,
    pub acl: AclList<'a>,
    pub lifetime: Lifetime,
    /// The parent's count of creations, with this one.
    pub children_created: i32,
}

impl<'a> Txn<'a> {
    pub fn decode(payload: &'a [u8]) -> Result<Self, DecodeError> {
        let mut body = Reader::new(payload);
        let (session, _cxid, zxid, time_ms) = (body.i64()?, body.i32()?, body.i64()?, body.i64()?);
        let zxid = Zxid(zxid as u64);
        let mut txn = Self { session, zxid, time_ms, effects: Vec::new(), digest: None };
        match body.i32()? {
            kind if kind == OpCode::Multi as i32 => txn.read_multi(&mut body)?,
            kind => txn.read_effect(kind, &mut body)?,
        }
        if body.rest().len() == DIGEST_BYTES && body.i32()? == digest::VERSION {
            txn.digest = Some(body.i64()?);
        }
        Ok(txn)
    }

    fn read_multi(&mut self, body: &mut Reader<'a>) -> Result<(), DecodeError> {
        let mut failed = false;
        for _ in 0..body.length()?.unwrap_or(0) {
            let (kind, part) = (body.i32()?, body.bytes()?);
            failed |= kind == ERROR;
            self.read_effect(kind, &mut Reader::new(part))?;
        }
        if failed {
            self.effects.clear();
        }
        Ok(())
    }

    fn read_effect(&mut self, kind: i32, body: &mut Reader<'a>) -> Result<(), DecodeError> {
        use OpCode::*;
        let effect = match (kind, OpCode::from_code(kind)) {
            (ERROR, _) => return body.i32().map(drop),
            (_, Some(Check)) => return body.str().and_then(|_| body.i32()).map(drop),
            (CREATE_SESSION, _) => Effect::OpenSession { timeout_ms: body.i32()? },
            (DELETE_CONTAINER, _) | (_, Some(Delete)) => Effect::Delete { path: body.str()? },
            (_, Some(kind @ (Create | Create2 | CreateContainer | CreateTtl))) => {
                Effect::Create(self.read_create(kind, body)?)
            }
            (_, Some(SetData | Reconfig)) => {
                Effect::SetData { path: body.str()?, data: body.buffer()?, version: body.i32()? }
            }
            (_, Some(SetAcl)) => {
                Effect::SetAcl { path: body.str()?, acl: body.read()?, version: body.i32()? }
            }
            (_, Some(CloseSession)) => Effect::CloseSession { ephemerals: read_ephemerals(body) },
            _ => return Err(DecodeError::UnknownCode(kind)),
        };
        self.effects.push(effect);
        Ok(())
    }

    fn read_create(&self, kind: OpCode, body: &mut Reader<'a>) -> Result<Create<'a>, DecodeError> {
        let (path, data, acl) = (body.str()?, body.buffer()?, body.read()?);
        let is_ephemeral = matches!(kind, OpCode::Create | OpCode::Create2) && body.bool()?;
        let children_created = body.i32()?;
        let lifetime = match kind {
            OpCode::CreateContainer => Lifetime::Container,
            OpCode::CreateTtl => Lifetime::Ttl { ms: body.i64()? },
            _ if is_ephemeral => Lifetime::Ephemeral { session: self.session },
            _ => Lifetime::Persistent,
        };
        Ok(Create { path, data, acl, lifetime, children_created })
    }
}

/// Before release 3.6, or with `closeSessionTxn.enabled=false`, there is no list: the body is
/// empty, or is a digest.
fn read_ephemerals<'a>(body: &mut Reader<'a>) -> StrList<'a> {
    let mut ahead = *body;
    match ahead.read::<StrList<'a>>() {
        Ok(paths) if paths.iter().all(|path| path.starts_with('/')) => {
            *body = ahead;
            paths
        }
        _ => StrList::EMPTY,
    }
}
