//! Transactions, as the log stores them.
//!
//! A transaction is a [`Txn`], followed for some variants by effects, each in the
//! [postcard](https://postcard.rs/wire/1.1/) format: integers are LEB128 varints,
//! zigzagged if signed; an enum is its variant's position, then its fields in order; strings and
//! bytes start with their length; an option starts with 0 or 1. The zxid and the time are the
//! log's to keep. Setting `/a` to `hi` is `03 02 02 "/a" 01 02 "hi"`.
//!
//! Logs outlive releases. Add variants at the end, and never change, move or remove one. That
//! holds for the types inside them too; the test of stored bytes fails if one changes.
//!
//! A transaction holds what the leader decided: the sequence suffix, the expanded ACL, the error.
//! Whatever follows from the tree alone, such as a new version, is left for each member to derive.

use std::convert::Infallible;

use postcard::{DeserializerError, UnexpectedEnd};
use serde::{Deserialize, Serialize};
use zabra_auth::Directory;
use zabra_wire::{AclList, ErrorCode};

use crate::{Lifetime, Session};

/// Stored bytes that this release cannot have written for this tree.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DecodeError {
    #[error("a record is malformed: {0:?}")]
    Record(#[from] DeserializerError<UnexpectedEnd, Infallible>),
    #[error("a field is malformed: {0}")]
    Field(#[from] zabra_wire::DecodeError),
    #[error("a transaction on {path:?} does not fit the tree: {cause}")]
    Misfit { path: String, cause: ErrorCode },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Txn<'a> {
    Nothing,
    /// `error` is ZooKeeper's number for it.
    Fail {
        error: i32,
    },
    Sync {
        path: &'a str,
    },
    /// Followed by one [`Effect`].
    Single,
    /// Followed by `Some(effect)` for each operation, then `None`.
    Multi,
    /// A multi of `count` operations that failed at `index`.
    Aborted {
        count: u32,
        index: u32,
        error: i32,
    },
    OpenSession {
        id: i64,
        session: Session,
    },
    MoveSession {
        id: i64,
        owner: u64,
        timeout_ms: u32,
    },
    /// Removes the ephemerals that the session has by then.
    CloseSession {
        id: i64,
    },
    /// Followed, like [`Txn::Multi`], by the effects that set up subtrees and quotas.
    SetDirectory(Box<Directory>),
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Effect<'a> {
    Create {
        path: &'a str,
        #[serde(borrow, with = "serde_bytes")]
        data: Option<&'a [u8]>,
        #[serde(borrow)]
        acl: StoredAcl<'a>,
        lifetime: Lifetime,
        reply_with_stat: bool,
    },
    Delete {
        path: &'a str,
    },
    SetData {
        path: &'a str,
        #[serde(borrow, with = "serde_bytes")]
        data: Option<&'a [u8]>,
    },
    SetAcl {
        path: &'a str,
        #[serde(borrow)]
        acl: StoredAcl<'a>,
    },
    /// A check that passed.
    Check,
}

/// An ACL in the client protocol's encoding, or no bytes for the open one.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct StoredAcl<'a>(#[serde(borrow, with = "serde_bytes")] &'a [u8]);

impl<'a> StoredAcl<'a> {
    pub fn new(encoded: &'a [u8]) -> Self {
        Self(if encoded == AclList::OPEN.as_bytes() { &[] } else { encoded })
    }

    pub fn parse(self) -> Result<AclList<'a>, DecodeError> {
        Ok(if self.0.is_empty() { AclList::OPEN } else { AclList::parse(self.0)? })
    }
}

pub(crate) fn put(out: &mut Vec<u8>, record: &impl Serialize) {
    postcard::serialize_with_flavor(record, out)
        .expect("records have known lengths, and a Vec takes them all");
}

#[inline]
pub(crate) fn take<'a, T: Deserialize<'a>>(input: &mut &'a [u8]) -> Result<T, DecodeError> {
    let (record, rest) = postcard::take_from_bytes(input)?;
    *input = rest;
    Ok(record)
}
