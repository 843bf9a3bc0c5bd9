//! The leader's half of a write: deciding its outcome before the earlier ones have been applied.

mod acl;
mod draft;
mod ledger;
mod managed;
mod overlay;

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use zabra_auth::{Caller, Directory, Users};
use zabra_wire::{ErrorCode, Request};
use zabra_zab::Zxid;

use self::acl::AclResolver;
use self::draft::Draft;
use self::ledger::Ledger;
use self::overlay::Overlay;
use crate::meta::Due;
use crate::txn::{self, Txn};
use crate::{Rules, Session, Tree};

/// Who asks for a write, and the place in the history that it will take.
#[derive(Clone, Copy, Debug)]
pub struct Context<'a> {
    pub zxid: Zxid,
    pub time_ms: i64,
    pub session: i64,
    pub caller: &'a Caller,
}

/// A write that the server makes itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Internal {
    OpenSession {
        id: i64,
        session: Session,
    },
    MoveSession {
        id: i64,
        owner: u64,
        timeout_ms: u32,
    },
    CloseSession {
        id: i64,
    },
    /// Removes a container or TTL node, if it is still due.
    Reap {
        path: String,
    },
    /// Removes one of [`Tree::unused_containers`], if it still is one.
    ReapUnused {
        path: String,
        before_ms: i64,
    },
    /// Replaces the managed users, creates their missing subtrees and sets their quotas.
    SetDirectory(Directory),
    Fail(ErrorCode),
    Nothing,
}

/// A limit that a write ran into.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Limit {
    /// [`Rules::memory_limit`]. The write was refused.
    Memory,
    /// The write was refused.
    HardQuota { path: String },
    /// The write went ahead, and is the one that took the subtree past its quota.
    SoftQuota { path: String },
}

/// The effects of transactions that are prepared but not yet applied.
///
/// Every call must be given the same tree, which must apply the transactions in order.
#[derive(Default)]
pub struct Pending {
    nodes: Overlay,
    ledger: Ledger,
    acls: AclResolver,
    /// With the last transaction that changes each.
    sessions: BTreeMap<i64, (Zxid, Option<Session>)>,
    session_writes: VecDeque<(Zxid, i64)>,
    users: Option<(Zxid, Arc<Users>)>,
    limit: Option<Limit>,
    path_buffer: String,
}

impl Pending {
    /// Appends exactly one transaction, with the request's effects or its failure. Whether the
    /// session is alive and may write is for the caller to check, with [`Self::session`].
    pub fn prepare(
        &mut self,
        tree: &Tree,
        rules: &Rules,
        context: &Context<'_>,
        request: &Request<'_>,
        out: &mut Vec<u8>,
    ) {
        let Context { zxid, time_ms, session, .. } = *context;
        match *request {
            Request::Sync { path } => txn::put(out, &Txn::Sync { path }),
            Request::CloseSession => {
                let close = Internal::CloseSession { id: session };
                self.prepare_internal(tree, zxid, time_ms, close, out);
            }
            Request::Multi(ops) => Draft::new(self, tree, rules, context, out).multi(ops),
            _ => Draft::new(self, tree, rules, context, out).single(request),
        }
        self.commit();
    }

    /// Appends exactly one transaction.
    pub fn prepare_internal(
        &mut self,
        tree: &Tree,
        zxid: Zxid,
        time_ms: i64,
        write: Internal,
        out: &mut Vec<u8>,
    ) {
        let (rules, caller) = (Rules::default(), Caller::unrestricted());
        let context = Context { zxid, time_ms, session: 0, caller: &caller };
        match write {
            Internal::OpenSession { id, session } => {
                self.set_session(zxid, id, Some(session));
                txn::put(out, &Txn::OpenSession { id, session });
            }
            Internal::MoveSession { id, owner, timeout_ms } => {
                let moved = self.session(tree, id).map(|old| Session { owner, timeout_ms, ..old });
                self.set_session(zxid, id, moved);
                txn::put(out, &Txn::MoveSession { id, owner, timeout_ms });
            }
            Internal::CloseSession { id } => {
                self.set_session(zxid, id, None);
                Draft::new(self, tree, &rules, &context, out).exempt().close_session(id);
            }
            Internal::Reap { path } => {
                Draft::new(self, tree, &rules, &context, out)
                    .exempt()
                    .reap(&path, |due| matches!(due, Due::After(ms) if ms < time_ms));
            }
            Internal::ReapUnused { path, before_ms } => {
                Draft::new(self, tree, &rules, &context, out)
                    .exempt()
                    .reap(&path, |due| matches!(due, Due::UnusedSince(ms) if ms < before_ms));
            }
            Internal::SetDirectory(directory) => {
                let former = self.users(tree).clone();
                let mut users = Users::clone(&former);
                users.replace(directory);
                Draft::new(self, tree, &rules, &context, out)
                    .exempt()
                    .set_directory(former.directory(), users.directory());
                self.users = Some((zxid, Arc::new(users)));
            }
            Internal::Fail(error) => txn::put(out, &Txn::Fail { error: error.code() }),
            Internal::Nothing => txn::put(out, &Txn::Nothing),
        }
        self.commit();
    }

    /// The session as it will be, though [`Session::local_to`] may lag until then.
    pub fn session(&self, tree: &Tree, id: i64) -> Option<Session> {
        self.sessions.get(&id).map_or_else(|| tree.session(id).copied(), |&(_, session)| session)
    }

    /// The managed users as they will be.
    pub fn users<'a>(&'a self, tree: &'a Tree) -> &'a Arc<Users> {
        self.users.as_ref().map_or(&tree.users, |(_, users)| users)
    }

    /// The limit that a write has run into since the last call, for the caller to count and log.
    pub fn take_limit(&mut self) -> Option<Limit> {
        self.limit.take()
    }

    /// Forgets the transactions up to `applied`. Until then they count twice towards limits.
    pub fn retire(&mut self, applied: Zxid) {
        self.nodes.retire(applied);
        self.ledger.retire(applied);
        while let Some((zxid, id)) = self.session_writes.pop_front_if(|write| write.0 <= applied) {
            if self.sessions.get(&id).is_some_and(|&(last, _)| last == zxid) {
                self.sessions.remove(&id);
            }
        }
        self.users.take_if(|(zxid, _)| *zxid <= applied);
    }

    fn set_session(&mut self, zxid: Zxid, id: i64, session: Option<Session>) {
        self.sessions.insert(id, (zxid, session));
        self.session_writes.push_back((zxid, id));
    }

    fn commit(&mut self) {
        self.nodes.commit();
        self.ledger.commit();
        self.acls.end_transaction();
    }

    fn roll_back(&mut self) {
        self.nodes.roll_back();
        self.ledger.roll_back();
    }
}
