//! What makes an ACL valid, and whom its entries name.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::net::IpAddr;

use zabra_wire::{Acl, Id};

use crate::Caller;

/// Each `auth` entry becomes one entry for each login, so a small request could grow without this.
pub const MAX_ACL_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidAcl {
    #[error("the ACL is empty")]
    Empty,
    #[error("the ACL has an unknown scheme or a malformed id")]
    BadId,
    #[error("the ACL uses the auth scheme, but the caller has not logged in")]
    NotLoggedIn,
    #[error("the ACL is larger than {MAX_ACL_BYTES} bytes")]
    TooLarge,
}

impl Caller {
    /// The ACL to store for a create or setACL: checked, without duplicates, and with `auth`
    /// entries replaced by this caller's logins.
    pub fn resolve_acl<'a>(&self, requested: &'a [Acl]) -> Result<Cow<'a, [Acl]>, InvalidAcl> {
        match requested {
            [] => Err(InvalidAcl::Empty),
            [only] if is_well_formed(&only.id) => Ok(Cow::Borrowed(requested)),
            _ => self.rewrite_acl(requested).map(Cow::Owned),
        }
    }

    fn rewrite_acl(&self, requested: &[Acl]) -> Result<Vec<Acl>, InvalidAcl> {
        let mut seen = BTreeSet::new();
        let mut resolved = Vec::with_capacity(requested.len());
        let mut bytes = 0;
        for Acl { perms, id } in requested {
            if !seen.insert((perms, &id.scheme, &id.id)) {
                continue;
            }
            let first_new = resolved.len();
            if is_well_formed(id) {
                resolved.push(Acl { perms: *perms, id: id.clone() });
            } else if id.scheme != "auth" {
                return Err(InvalidAcl::BadId);
            } else if self.logins.is_empty() {
                return Err(InvalidAcl::NotLoggedIn);
            } else {
                resolved.extend(self.logins.iter().map(|l| Acl::new(*perms, l.scheme(), l.id())));
            }
            bytes += resolved[first_new..].iter().map(encoded_bytes).sum::<usize>();
            if bytes > MAX_ACL_BYTES {
                return Err(InvalidAcl::TooLarge);
            }
        }
        Ok(resolved)
    }
}

fn encoded_bytes(entry: &Acl) -> usize {
    3 * size_of::<i32>() + entry.id.scheme.len() + entry.id.id.len()
}

fn is_well_formed(Id { scheme, id }: &Id) -> bool {
    match scheme.as_str() {
        "world" => id == "anyone",
        // Java's `split` drops trailing empty parts.
        "digest" => id.trim_end_matches(':').split(':').count() == 2,
        "ip" => Network::parse(id).is_some(),
        "sasl" => match id.split_once('@') {
            Some((name, realm)) => name.matches('/').count() < 2 && !realm.contains(['/', '@']),
            None => true,
        },
        "x509" => id.is_empty() || id.contains('='),
        _ => false,
    }
}

/// The `address[/bits]` of an `ip` entry.
pub(crate) struct Network {
    address: IpAddr,
    host_bits: u32,
}

impl Network {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address: IpAddr = address.parse().ok()?;
        let width: u32 = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Ok(width), str::parse).ok()?;
        Some(Self { address, host_bits: width.checked_sub(prefix)? })
    }

    pub fn contains(&self, address: IpAddr) -> bool {
        let difference = match (self.address, address) {
            (IpAddr::V4(a), IpAddr::V4(b)) => u128::from(a.to_bits() ^ b.to_bits()),
            (IpAddr::V6(a), IpAddr::V6(b)) => a.to_bits() ^ b.to_bits(),
            _ => return false,
        };
        difference.checked_shr(self.host_bits).unwrap_or(0) == 0
    }
}
