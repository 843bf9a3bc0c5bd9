//! What is stored about a node, and how each kind of write changes it.

use serde::{Deserialize, Serialize};
use zabra_wire::{ANY_VERSION, Stat};

/// What removes a node, apart from a delete.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Lifetime {
    #[default]
    Persistent,
    /// The end of the session.
    Ephemeral { session: i64 },
    /// The loss of its last child.
    Container,
    /// Being childless and unchanged for this long.
    Ttl { ms: i64 },
}

impl Lifetime {
    /// Apache keeps a TTL in 40 bits.
    pub const TTL_MS_MAX: i64 = (1 << 40) - 1;

    pub(crate) fn session(self) -> Option<i64> {
        match self {
            Self::Ephemeral { session } => Some(session),
            _ => None,
        }
    }
}

/// The stored fields from which a [`Stat`] is made.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Meta {
    pub czxid: i64,
    pub mzxid: i64,
    pub pzxid: i64,
    pub ctime: i64,
    pub mtime: i64,
    pub version: i32,
    pub aversion: i32,
    /// The next sequence suffix, which Apache's files call `cversion`. It wraps.
    pub children_created: i32,
    pub lifetime: Lifetime,
}

impl Meta {
    /// For a node created at `zxid`.
    pub fn new(zxid: i64, time_ms: i64, lifetime: Lifetime) -> Self {
        Self {
            czxid: zxid,
            mzxid: zxid,
            pzxid: zxid,
            ctime: time_ms,
            mtime: time_ms,
            lifetime,
            ..Self::default()
        }
    }

    #[inline]
    pub(crate) fn stat(&self, data_len: usize, children: u32) -> Stat {
        Stat {
            czxid: self.czxid,
            mzxid: self.mzxid,
            ctime: self.ctime,
            mtime: self.mtime,
            version: self.version,
            // Creations plus deletions.
            cversion: self.children_created.wrapping_mul(2).wrapping_sub(children as i32),
            aversion: self.aversion,
            ephemeral_owner: self.lifetime.session().unwrap_or(0),
            data_length: data_len as i32,
            num_children: children as i32,
            pzxid: self.pzxid,
        }
    }

    pub(crate) fn after_set_data(self, zxid: i64, time_ms: i64) -> Self {
        Self { mzxid: zxid, mtime: time_ms, version: next_version(self.version), ..self }
    }

    pub(crate) fn after_set_acl(self) -> Self {
        Self { aversion: next_version(self.aversion), ..self }
    }

    pub(crate) fn after_child_created(self, zxid: i64) -> Self {
        Self { pzxid: zxid, children_created: self.children_created.wrapping_add(1), ..self }
    }

    pub(crate) fn after_child_deleted(self, zxid: i64) -> Self {
        Self { pzxid: zxid, ..self }
    }

    /// Whether the leader may come to remove the node, if nothing changes.
    #[inline]
    pub(crate) fn due(&self, children: u32) -> Option<Due> {
        match self.lifetime {
            _ if children > 0 => None,
            Lifetime::Container if self.children_created != 0 => Some(Due::After(i64::MIN)),
            Lifetime::Container => Some(Due::UnusedSince(self.mtime)),
            Lifetime::Ttl { ms } => Some(Due::After(self.mtime.saturating_add(ms))),
            _ => None,
        }
    }
}

/// When a container or TTL node may be removed, in milliseconds since 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Due {
    After(i64),
    /// A container that never had a child stays, unless a setting limits its age.
    UnusedSince(i64),
}

/// Versions wrap, and skip the one that a client could not ask for.
fn next_version(version: i32) -> i32 {
    match version.wrapping_add(1) {
        ANY_VERSION => 0,
        next => next,
    }
}
