//! Turning the ACL in a request into the one to store.

use zabra_auth::{Caller, MAX_ACL_BYTES};
use zabra_wire::{AclList, ErrorCode, Put};

use crate::SharedAcl;
use crate::txn::StoredAcl;

/// Remembers its last answer, since an application gives most of its nodes the same ACL.
#[derive(Default)]
pub struct AclResolver {
    /// The request that was last resolved. Empty if the answer depended on who asked.
    requested: Vec<u8>,
    acl: SharedAcl,
    encoded: Vec<u8>,
    /// How much `auth` entries have added to the open transaction.
    growth: usize,
}

impl AclResolver {
    pub fn resolve(&mut self, caller: &Caller, acl: AclList<'_>) -> Result<SharedAcl, ErrorCode> {
        if self.requested != acl.as_bytes() {
            let entries = acl.to_vec();
            self.acl = caller.resolve_acl(&entries).map_err(|_| ErrorCode::InvalidAcl)?.into();
            self.encoded.clear();
            self.encoded.put_list(self.acl.iter().map(|entry| entry.borrowed()));
            self.requested.clear();
            if acl.iter().all(|entry| entry.scheme != "auth") {
                self.requested.extend_from_slice(acl.as_bytes());
            }
        }
        // The limit on one ACL holds for a whole multi too, or it could outgrow the log's records.
        self.growth += self.encoded.len().saturating_sub(acl.as_bytes().len());
        if self.growth > MAX_ACL_BYTES {
            return Err(ErrorCode::InvalidAcl);
        }
        Ok(self.acl.clone())
    }

    /// The last answer, for the transaction.
    pub fn stored(&self) -> StoredAcl<'_> {
        StoredAcl::new(&self.encoded)
    }

    pub fn encoded_len(&self) -> usize {
        self.encoded.len()
    }

    pub fn end_transaction(&mut self) {
        self.growth = 0;
    }
}
