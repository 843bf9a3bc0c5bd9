//! Access control lists.

use serde::{Deserialize, Serialize};

use crate::{Decode, DecodeError, Encode, List, Put, Reader};

/// The permission bits of an ACL entry.
pub mod perms {
    pub const READ: i32 = 1;
    pub const WRITE: i32 = 2;
    pub const CREATE: i32 = 4;
    pub const DELETE: i32 = 8;
    pub const ADMIN: i32 = 16;
    pub const ALL: i32 = READ | WRITE | CREATE | DELETE | ADMIN;
}

/// An identity under one authentication scheme.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Id {
    pub scheme: String,
    pub id: String,
}

impl Id {
    pub fn new(scheme: impl Into<String>, id: impl Into<String>) -> Self {
        Self { scheme: scheme.into(), id: id.into() }
    }

    pub fn anyone() -> Self {
        Self::new("world", "anyone")
    }
}

/// One entry of an ACL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Acl {
    pub perms: i32,
    pub id: Id,
}

impl Acl {
    pub fn new(perms: i32, scheme: impl Into<String>, id: impl Into<String>) -> Self {
        Self { perms, id: Id::new(scheme, id) }
    }

    pub fn borrowed(&self) -> AclRef<'_> {
        AclRef { perms: self.perms, scheme: &self.id.scheme, id: &self.id.id }
    }
}

/// An [`Acl`] that borrows its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AclRef<'a> {
    pub perms: i32,
    pub scheme: &'a str,
    pub id: &'a str,
}

/// An ACL as it came off the wire.
pub type AclList<'a> = List<'a, AclRef<'a>>;

impl AclList<'_> {
    /// Every permission, for anyone.
    pub const OPEN: Self = Self::trusted(b"\0\0\0\x01\0\0\0\x1f\0\0\0\x05world\0\0\0\x06anyone");

    pub fn to_vec(&self) -> Vec<Acl> {
        self.iter().map(Acl::from).collect()
    }
}

impl From<AclRef<'_>> for Acl {
    fn from(entry: AclRef<'_>) -> Self {
        Self::new(entry.perms, entry.scheme, entry.id)
    }
}

impl<'a> Decode<'a> for AclRef<'a> {
    fn decode(reader: &mut Reader<'a>) -> Result<Self, DecodeError> {
        Ok(Self { perms: reader.i32()?, scheme: reader.str()?, id: reader.str()? })
    }
}

impl Encode for AclRef<'_> {
    fn encode(&self, out: &mut Vec<u8>) {
        out.put_i32(self.perms);
        out.put_str(self.scheme);
        out.put_str(self.id);
    }
}

impl Encode for Acl {
    fn encode(&self, out: &mut Vec<u8>) {
        self.borrowed().encode(out);
    }
}
