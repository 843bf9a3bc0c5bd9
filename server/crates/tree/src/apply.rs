//! Carrying out committed transactions. Every member does the same, and none of it can be refused.

use std::sync::Arc;

use zabra_wire::{AclList, ErrorCode, EventType, OpCode, Put, multi, path};
use zabra_zab::Zxid;

use crate::quota::Usage;
use crate::storage::NodeId;
use crate::tree::BUILT_IN;
use crate::txn::{self, DecodeError, Effect, Txn};
use crate::{Meta, SharedAcl, Tree};

/// Something that a transaction did.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change<'a> {
    /// A node's own event comes before its parent's. A watcher needs to be able to read `acl`.
    Node {
        event: EventType,
        path: &'a str,
        acl: &'a SharedAcl,
    },
    SessionOpened {
        id: i64,
    },
    SessionMoved {
        id: i64,
        owner: u64,
    },
    /// Comes after the deletion of the session's ephemeral nodes.
    SessionClosed {
        id: i64,
    },
    /// [`Tree::directory`] was replaced.
    Directory,
}

impl Tree {
    /// Applies the transaction at the front of `txns` and moves past it. Appends the body of the
    /// client's reply if asked, and returns the result for its header.
    ///
    /// After a [`DecodeError`] the tree may hold part of a transaction, and must not be served.
    pub fn apply(
        &mut self,
        zxid: Zxid,
        time_ms: i64,
        txns: &mut &[u8],
        reply: Option<&mut Vec<u8>>,
        on_change: impl FnMut(Change<'_>),
    ) -> Result<Result<(), ErrorCode>, DecodeError> {
        Applying { tree: self, zxid: zxid.to_wire(), time_ms, reply, on_change }.txn(txns)
    }

    /// Publishes the membership in `/zookeeper/config`, unless that text is there already.
    pub fn set_config(&mut self, zxid: Zxid, text: &str, mut on_change: impl FnMut(Change<'_>)) {
        let node = self.nodes.find(path::CONFIG).expect("built-in nodes are never removed");
        if node.data() == Some(text.as_bytes()) {
            return;
        }
        let (id, acl) = (node.id, node.acl());
        self.nodes.set_data(id, "config", Some(text.as_bytes()));
        self.amend(id, |meta| Meta { mzxid: zxid.to_wire(), version: -1, ..meta });
        let acl = self.acls.get(acl);
        on_change(Change::Node { event: EventType::DataChanged, path: path::CONFIG, acl });
    }
}

struct Applying<'a, F> {
    tree: &'a mut Tree,
    zxid: i64,
    time_ms: i64,
    reply: Option<&'a mut Vec<u8>>,
    on_change: F,
}

impl<F: FnMut(Change<'_>)> Applying<'_, F> {
    fn txn(&mut self, txns: &mut &[u8]) -> Result<Result<(), ErrorCode>, DecodeError> {
        match txn::take(txns)? {
            Txn::Nothing => {}
            Txn::Fail { error } => return Ok(Err(error_code(error)?)),
            Txn::Sync { path } => self.reply(|out| out.put_str(path)),
            Txn::Single => self.effect(txn::take(txns)?)?,
            Txn::Multi => {
                while let Some(effect) = txn::take(txns)? {
                    self.reply(|out| multi::put_success(out, opcode(&effect)));
                    self.effect(effect)?;
                }
                self.reply(multi::put_end);
            }
            Txn::Aborted { count, index, error } => {
                let error = error_code(error)?;
                self.reply(|out| multi::put_aborted(out, count as usize, index as usize, error));
            }
            Txn::OpenSession { id, session } => {
                self.tree.sessions.insert(id, session);
                (self.on_change)(Change::SessionOpened { id });
            }
            Txn::MoveSession { id, owner, timeout_ms } => {
                if let Some(session) = self.tree.sessions.get_mut(&id) {
                    (session.owner, session.timeout_ms) = (owner, timeout_ms);
                    (self.on_change)(Change::SessionMoved { id, owner });
                }
            }
            Txn::CloseSession { id } => self.close_session(id)?,
            Txn::SetDirectory(directory) => {
                Arc::make_mut(&mut self.tree.users).replace(*directory);
                (self.on_change)(Change::Directory);
                self.reply = None;
                while let Some(effect) = txn::take(txns)? {
                    self.effect(effect)?;
                }
            }
        }
        Ok(Ok(()))
    }

    fn effect(&mut self, effect: Effect<'_>) -> Result<(), DecodeError> {
        let (path, result) = match effect {
            Effect::Create { path, data, acl, lifetime, reply_with_stat } => {
                let meta = Meta::new(self.zxid, self.time_ms, lifetime);
                let created = self.create(path, data, acl.parse()?, &meta).map(|()| {
                    self.reply(|out| out.put_str(path));
                    if reply_with_stat {
                        self.reply(|out| out.put(&meta.stat(data.map_or(0, <[u8]>::len), 0)));
                    }
                });
                (path, created)
            }
            Effect::Delete { path } => {
                (path, self.tree.id_of(path).and_then(|id| self.delete(id, path)))
            }
            Effect::SetData { path, data } => (path, self.set_data(path, data)),
            Effect::SetAcl { path, acl } => (path, self.set_acl(path, acl.parse()?)),
            Effect::Check => return Ok(()),
        };
        result.map_err(|cause| DecodeError::Misfit { path: path.to_owned(), cause })
    }

    fn create(
        &mut self,
        path: &str,
        data: Option<&[u8]>,
        acl: AclList<'_>,
        meta: &Meta,
    ) -> Result<(), ErrorCode> {
        let (parent_path, name) = path::split(path).ok_or(ErrorCode::BadArguments)?;
        let parent = self.tree.id_of(parent_path)?;
        let acl = self.tree.acls.acquire(acl);
        let id = self.tree.add_node(parent, name, data, acl, meta)?;
        self.tree.amend(parent, |meta| meta.after_child_created(self.zxid));
        if let Some(owner) = meta.lifetime.session().and_then(|id| self.tree.sessions.get_mut(&id))
        {
            owner.local_to = None;
        }
        self.tree.recount_usage(id, path);
        self.tree.count_usage(path, Usage::node(data.map_or(0, <[u8]>::len)));
        self.announce(EventType::Created, id, path);
        self.announce(EventType::ChildrenChanged, parent, parent_path);
        Ok(())
    }

    fn delete(&mut self, id: NodeId, path: &str) -> Result<(), ErrorCode> {
        let parent_path = path::parent(path).filter(|_| !BUILT_IN.contains(&path));
        let parent_path = parent_path.ok_or(ErrorCode::BadArguments)?;
        let usage = Usage::node(self.tree.nodes.get(id).data_len());
        // While its ACL is still in the table.
        self.announce(EventType::Deleted, id, path);
        let parent = self.tree.remove_node(id)?;
        self.tree.amend(parent, |meta| meta.after_child_deleted(self.zxid));
        self.tree.count_usage(path, -usage);
        self.announce(EventType::ChildrenChanged, parent, parent_path);
        Ok(())
    }

    fn set_data(&mut self, path: &str, data: Option<&[u8]>) -> Result<(), ErrorCode> {
        let (_, name) = path::split(path).ok_or(ErrorCode::BadArguments)?;
        let id = self.tree.id_of(path)?;
        let usage = Usage::rewrite(self.tree.nodes.get(id).data_len(), data.map_or(0, <[u8]>::len));
        self.tree.nodes.set_data(id, name, data);
        self.tree.amend(id, |meta| meta.after_set_data(self.zxid, self.time_ms));
        self.reply_with_stat(id);
        self.tree.count_usage(path, usage);
        self.announce(EventType::DataChanged, id, path);
        Ok(())
    }

    fn set_acl(&mut self, path: &str, acl: AclList<'_>) -> Result<(), ErrorCode> {
        let id = self.tree.id_of(path)?;
        let acl = self.tree.acls.acquire(acl);
        self.tree.replace_acl(id, acl);
        self.tree.amend(id, Meta::after_set_acl);
        self.reply_with_stat(id);
        Ok(())
    }

    fn close_session(&mut self, id: i64) -> Result<(), DecodeError> {
        for node in self.tree.ephemeral_ids(id).collect::<Vec<_>>() {
            let path = self.tree.nodes.get(node).path();
            self.delete(node, &path).map_err(|cause| DecodeError::Misfit { path, cause })?;
        }
        self.tree.sessions.remove(&id);
        (self.on_change)(Change::SessionClosed { id });
        Ok(())
    }

    fn announce(&mut self, event: EventType, id: NodeId, path: &str) {
        let acl = self.tree.acls.get(self.tree.nodes.get(id).acl());
        (self.on_change)(Change::Node { event, path, acl });
    }

    fn reply(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        if let Some(out) = &mut self.reply {
            write(out);
        }
    }

    fn reply_with_stat(&mut self, id: NodeId) {
        if let Some(out) = &mut self.reply {
            out.put(&self.tree.nodes.get(id).stat());
        }
    }
}

fn opcode(effect: &Effect<'_>) -> OpCode {
    match effect {
        Effect::Create { reply_with_stat: false, .. } => OpCode::Create,
        Effect::Create { reply_with_stat: true, .. } => OpCode::Create2,
        Effect::Delete { .. } => OpCode::Delete,
        Effect::SetData { .. } => OpCode::SetData,
        Effect::SetAcl { .. } => OpCode::SetAcl,
        Effect::Check => OpCode::Check,
    }
}

fn error_code(code: i32) -> Result<ErrorCode, DecodeError> {
    Ok(ErrorCode::from_code(code).ok_or(zabra_wire::DecodeError::UnknownCode(code))?)
}
