//! Replaying transactions over a fuzzy snapshot.
//!
//! The snapshot may show a node as it was after the transaction in hand, or show a later node of
//! the same name, or lack it. Each transaction therefore sets what it decided, and one that finds
//! nothing to act on is passed over. A create starts its node afresh, since all that happened to
//! the node later is still to come. The tree is exact once the log has passed the snapshot's
//! latest change.

use std::collections::BTreeSet;

use zabra_tree::{Builder, Meta};
use zabra_wire::{AclList, ErrorCode, path};
use zabra_zab::Zxid;

use crate::error::Damage;
use crate::session;
use crate::txn::{Create, Effect, Txn};

pub struct Replay {
    pub builder: Builder,
    /// The latest change that the snapshot shows.
    pub fuzzy_until: Zxid,
    /// Nodes whose ACL is newer than the snapshot's table of ACLs.
    awaiting_acl: BTreeSet<String>,
}

impl Replay {
    pub fn new(seed: u64) -> Self {
        Self { builder: Builder::new(seed), fuzzy_until: Zxid::ZERO, awaiting_acl: BTreeSet::new() }
    }

    pub fn open_session(&mut self, id: i64, timeout_ms: i32) {
        self.builder.put_session(id, session::imported(id, timeout_ms));
    }

    pub fn load_node(
        &mut self,
        path: &str,
        data: Option<&[u8]>,
        acl: Option<AclList<'_>>,
        meta: &Meta,
    ) -> Result<(), Damage> {
        if acl.is_none() {
            self.awaiting_acl.insert(path.to_owned());
        }
        // Apache stamps its configuration outside the log.
        if path != path::CONFIG {
            let changed = meta.mzxid.max(meta.pzxid).max(0);
            self.fuzzy_until = self.fuzzy_until.max(Zxid(changed as u64));
        }
        self.builder.put(path, data, acl.unwrap_or(AclList::OPEN), meta).map_err(refused(path))
    }

    pub fn apply(&mut self, txn: &Txn<'_>) -> Result<(), Damage> {
        let zxid = txn.zxid.to_wire();
        for effect in &txn.effects {
            match *effect {
                Effect::Create(ref create) => self.create(create, zxid, txn.time_ms)?,
                Effect::Delete { path } => self.delete(path, zxid)?,
                Effect::SetData { path, data, version } => {
                    tolerate(path, self.builder.set_data(path, data))?;
                    self.amend(path, |meta| {
                        (meta.mzxid, meta.mtime, meta.version) = (zxid, txn.time_ms, version);
                    })?;
                }
                Effect::SetAcl { path, acl, version } => {
                    self.awaiting_acl.remove(path);
                    tolerate(path, self.builder.set_acl(path, acl))?;
                    self.amend(path, |meta| meta.aversion = version)?;
                }
                Effect::OpenSession { timeout_ms } => self.open_session(txn.session, timeout_ms),
                Effect::CloseSession { ephemerals } => {
                    ephemerals.iter().try_for_each(|path| self.delete(path, zxid))?;
                    let unlisted: Vec<_> = self.builder.tree().ephemerals(txn.session).collect();
                    unlisted.iter().try_for_each(|path| self.delete(path, zxid))?;
                    self.builder.remove_session(txn.session);
                }
            }
        }
        Ok(())
    }

    /// A node must not be opened to all for want of its ACL.
    pub fn check_acls(&self) -> Result<(), Damage> {
        let lacking = self.awaiting_acl.iter().find(|path| self.builder.get(path).is_some());
        lacking.map_or(Ok(()), |path| Err(Damage::MissingAcl(path.clone())))
    }

    fn create(&mut self, create: &Create<'_>, zxid: i64, time_ms: i64) -> Result<(), Damage> {
        let Create { path, data, acl, lifetime, children_created } = *create;
        self.awaiting_acl.remove(path);
        tolerate(path, self.builder.remove(path))?;
        tolerate(path, self.builder.put(path, data, acl, &Meta::new(zxid, time_ms, lifetime)))?;
        self.amend(parent(path), |meta| {
            meta.children_created = meta.children_created.max(children_created);
            meta.pzxid = meta.pzxid.max(zxid);
        })
    }

    fn delete(&mut self, path: &str, zxid: i64) -> Result<(), Damage> {
        tolerate(path, self.builder.remove(path))?;
        self.amend(parent(path), |meta| meta.pzxid = meta.pzxid.max(zxid))
    }

    fn amend(&mut self, path: &str, change: impl FnOnce(&mut Meta)) -> Result<(), Damage> {
        tolerate(path, self.builder.amend(path, change))
    }
}

fn parent(path: &str) -> &str {
    path::parent(path).unwrap_or(path::ROOT)
}

/// Passes over what a snapshot from the future explains.
fn tolerate(path: &str, outcome: Result<(), ErrorCode>) -> Result<(), Damage> {
    match outcome {
        Err(ErrorCode::NoNode | ErrorCode::NoChildrenForEphemerals) => Ok(()),
        outcome => outcome.map_err(refused(path)),
    }
}

fn refused(path: &str) -> impl FnOnce(ErrorCode) -> Damage {
    move |cause| Damage::Node { path: path.to_owned(), cause }
}
