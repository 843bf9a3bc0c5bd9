//! ZooKeeper's rules for each write. Where several checks would fail, the first decides the error,
//! so their order here is Apache's.

use std::fmt::Write;

use zabra_auth::Quota;
use zabra_wire::{
    ANY_VERSION, AclList, Create, CreateMode, ErrorCode, Op, OpCode, Ops, Request, path, perms,
};

use super::ledger::Account;
use super::overlay::State;
use super::{Context, Limit, Pending};
use crate::meta::Due;
use crate::quota::{Excess, Usage};
use crate::tree::{BUILT_IN, NODE_BYTES, removal_bytes};
use crate::txn::{self, Effect, Txn};
use crate::{Lifetime, Meta, Rules, Tree};

/// One transaction in the making. Each operation appends its [`Effect`] when it succeeds.
pub struct Draft<'a> {
    pending: &'a mut Pending,
    tree: &'a Tree,
    rules: &'a Rules,
    context: &'a Context<'a>,
    pub out: &'a mut Vec<u8>,
    exempt_from_quotas: bool,
}

impl<'a> Draft<'a> {
    pub fn new(
        pending: &'a mut Pending,
        tree: &'a Tree,
        rules: &'a Rules,
        context: &'a Context<'a>,
        out: &'a mut Vec<u8>,
    ) -> Self {
        Self { pending, tree, rules, context, out, exempt_from_quotas: false }
    }

    /// For the server's own writes, which no quota may refuse.
    pub fn exempt(self) -> Self {
        Self { exempt_from_quotas: true, ..self }
    }

    pub fn single(&mut self, request: &Request<'_>) {
        let start = self.out.len();
        txn::put(self.out, &Txn::Single);
        let result = match *request {
            Request::Create(ref create) => self.create(create),
            Request::Delete { path, version } => self.delete(path, version),
            Request::SetData { path, data, version } => self.set_data(path, data, version),
            Request::SetAcl { path, acl, version } => self.set_acl(path, acl, version),
            _ => Err(ErrorCode::Unimplemented),
        };
        if let Err(error) = result {
            self.abandon(start, &Txn::Fail { error: error.code() });
        }
    }

    pub fn multi(&mut self, ops: Ops<'_>) {
        let start = self.out.len();
        txn::put(self.out, &Txn::Multi);
        for (op, index) in ops.iter().zip(0..) {
            if let Err(error) = self.item(op) {
                let count = ops.iter().count() as u32;
                return self.abandon(start, &Txn::Aborted { count, index, error: error.code() });
            }
        }
        self.end_items();
    }

    /// Adds an effect to the list, or nothing if the operation fails.
    pub fn item(&mut self, op: Op<'_>) -> Result<(), ErrorCode> {
        let start = self.out.len();
        // The tag of `Some`, which the effect completes.
        txn::put(self.out, &Some(()));
        let result = match op {
            // Only in a multi does Apache take the kind of node from the flags.
            Op::Create(create) if create.mode() == Some(CreateMode::Container) => {
                self.create(&Create { opcode: OpCode::CreateContainer, ..create })
            }
            Op::Create(create) => self.create(&create),
            Op::Delete { path, version } => self.delete(path, version),
            Op::SetData { path, data, version } => self.set_data(path, data, version),
            Op::Check { path, version } => self.check(path, version),
            Op::GetData { .. } | Op::GetChildren { .. } => Err(ErrorCode::Marshalling),
        };
        result.inspect_err(|_| self.out.truncate(start))
    }

    pub fn end_items(&mut self) {
        txn::put(self.out, &None::<Effect<'_>>);
    }

    pub fn close_session(&mut self, id: i64) {
        for path in self.pending.nodes.ephemerals(self.tree, id) {
            let node = self.node(&path).expect("the overlay has just listed it");
            self.remove(&path, &node);
            // This cannot fail, so nothing need be kept to undo it.
            self.pending.commit();
        }
        txn::put(self.out, &Txn::CloseSession { id });
    }

    pub fn reap(&mut self, path: &str, is_due: impl FnOnce(Due) -> bool) {
        if self.node(path).and_then(|node| node.meta.due(node.children)).is_some_and(is_due) {
            self.single(&Request::Delete { path, version: ANY_VERSION });
        } else {
            txn::put(self.out, &Txn::Nothing);
        }
    }

    pub fn node(&self, path: &str) -> Option<State> {
        self.pending.nodes.get(self.tree, path)
    }

    fn abandon(&mut self, start: usize, failure: &Txn<'_>) {
        self.pending.roll_back();
        self.out.truncate(start);
        txn::put(self.out, failure);
    }

    fn create(&mut self, request: &Create<'_>) -> Result<(), ErrorCode> {
        let mode = request.mode().ok_or(ErrorCode::BadArguments)?;
        let lifetime = self.lifetime(request, mode)?;
        let parent_path = parent_of(request.path)?;
        let acl = self.pending.acls.resolve(self.context.caller, request.acl)?;
        let parent = self.open(parent_path, request.path, perms::CREATE)?;

        let meta = Meta::new(self.zxid(), self.context.time_ms, lifetime);
        let node = State { meta, children: 0, data_len: request.data.map_or(0, <[u8]>::len), acl };
        if !mode.is_sequential() {
            return self.add(request, node, parent_path, parent);
        }
        let mut path = std::mem::take(&mut self.pending.path_buffer);
        path.clear();
        path.push_str(request.path);
        write!(path, "{:010}", parent.meta.children_created).expect("a String takes any text");
        let result = self.add(&Create { path: &path, ..*request }, node, parent_path, parent);
        self.pending.path_buffer = path;
        result
    }

    /// The opcode decides between the kinds that have one of their own, whatever the flags say.
    fn lifetime(&self, request: &Create<'_>, mode: CreateMode) -> Result<Lifetime, ErrorCode> {
        if mode.is_ttl() && !self.rules.extended_types {
            return Err(ErrorCode::Unimplemented);
        }
        match (request.opcode, request.ttl_ms) {
            (OpCode::CreateTtl, ms @ 1..=Lifetime::TTL_MS_MAX) if mode.is_ttl() => {
                Ok(Lifetime::Ttl { ms })
            }
            (OpCode::CreateTtl, _) => Err(ErrorCode::BadArguments),
            _ if mode.is_ttl() => Err(ErrorCode::BadArguments),
            (OpCode::CreateContainer, _) => Ok(Lifetime::Container),
            _ if mode.is_ephemeral() => Ok(Lifetime::Ephemeral { session: self.context.session }),
            _ => Ok(Lifetime::Persistent),
        }
    }

    /// The rest of a create, now that its path is final.
    fn add(
        &mut self,
        request: &Create<'_>,
        node: State,
        parent_path: &str,
        parent: State,
    ) -> Result<(), ErrorCode> {
        let Create { path, data, opcode, .. } = *request;
        path::validate(path)?;
        if self.node(path).is_some() {
            return Err(ErrorCode::NodeExists);
        }
        if parent.meta.lifetime.session().is_some() {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        self.spend_quota(path, Usage::node(node.data_len))?;
        let reserved = node.meta.lifetime.session().map_or(0, |_| removal_bytes(path.len()));
        self.spend_memory(NODE_BYTES + path.len() - parent_path.len() + node.data_len + reserved)?;

        let (acl, lifetime) = (self.pending.acls.stored(), node.meta.lifetime);
        let reply_with_stat = opcode != OpCode::Create;
        txn::put(self.out, &Effect::Create { path, data, acl, lifetime, reply_with_stat });
        let meta = parent.meta.after_child_created(self.zxid());
        self.set(parent_path, Some(State { meta, children: parent.children + 1, ..parent }));
        self.set(path, Some(node));
        Ok(())
    }

    fn delete(&mut self, path: &str, version: i32) -> Result<(), ErrorCode> {
        if BUILT_IN.contains(&path) {
            return Err(ErrorCode::BadArguments);
        }
        self.open(parent_of(path)?, path, perms::DELETE)?;
        let node = self.node(path).ok_or(ErrorCode::NoNode)?;
        expect_version(version, node.meta.version)?;
        if node.children > 0 {
            return Err(ErrorCode::NotEmpty);
        }
        txn::put(self.out, &Effect::Delete { path });
        self.remove(path, &node);
        Ok(())
    }

    fn remove(&mut self, path: &str, node: &State) {
        let parent_path = path::parent(path).expect("the root is never removed");
        let parent = self.node(parent_path).expect("a node's parent exists");
        let meta = parent.meta.after_child_deleted(self.zxid());
        self.set(parent_path, Some(State { meta, children: parent.children - 1, ..parent }));
        self.set(path, None);
        if let Some(quota) = self.tree.governing_quota(path) {
            let freed = -Usage::node(node.data_len);
            self.pending.ledger.charge(self.context.zxid, Account::Quota(quota.stats.id), freed);
        }
    }

    fn set_data(&mut self, path: &str, data: Option<&[u8]>, version: i32) -> Result<(), ErrorCode> {
        path::validate(path)?;
        let node = self.open(path, path, perms::WRITE)?;
        let data_len = data.map_or(0, <[u8]>::len);
        self.spend_quota(path, Usage::rewrite(node.data_len, data_len))?;
        expect_version(version, node.meta.version)?;
        self.spend_memory(data_len.saturating_sub(node.data_len))?;

        txn::put(self.out, &Effect::SetData { path, data });
        let meta = node.meta.after_set_data(self.zxid(), self.context.time_ms);
        self.set(path, Some(State { meta, data_len, ..node }));
        Ok(())
    }

    fn set_acl(&mut self, path: &str, acl: AclList<'_>, version: i32) -> Result<(), ErrorCode> {
        path::validate(path)?;
        let acl = self.pending.acls.resolve(self.context.caller, acl)?;
        let node = self.open(path, path, perms::ADMIN)?;
        expect_version(version, node.meta.aversion)?;
        self.spend_memory(self.pending.acls.encoded_len())?;

        txn::put(self.out, &Effect::SetAcl { path, acl: self.pending.acls.stored() });
        self.set(path, Some(State { meta: node.meta.after_set_acl(), acl, ..node }));
        Ok(())
    }

    fn check(&mut self, path: &str, version: i32) -> Result<(), ErrorCode> {
        path::validate(path)?;
        expect_version(version, self.open(path, path, perms::READ)?.meta.version)?;
        txn::put(self.out, &Effect::Check);
        Ok(())
    }

    /// The node at `guard`, if its ACL lets the caller act on `target`.
    fn open(&self, guard: &str, target: &str, needed: i32) -> Result<State, ErrorCode> {
        let node = self.node(guard);
        let (users, caller) = (self.pending.users(self.tree), self.context.caller);
        let allowed = match &node {
            Some(node) => users.permits(caller, target, &node.acl, needed),
            None => users.reaches(caller, target, needed),
        };
        if allowed { node.ok_or(ErrorCode::NoNode) } else { Err(ErrorCode::NoAuth) }
    }

    fn spend_quota(&mut self, path: &str, change: Usage) -> Result<(), ErrorCode> {
        if change == Usage::default() {
            return Ok(());
        }
        let Some(quota) = self.tree.governing_quota(path) else { return Ok(()) };
        let account = Account::Quota(quota.stats.id);
        match quota.excess(quota.usage() + self.pending.ledger.balance(account), change) {
            Some(Excess::Hard) if self.enforces_quota(quota.path) => {
                self.pending.limit = Some(Limit::HardQuota { path: quota.path.to_owned() });
                return Err(ErrorCode::QuotaExceeded);
            }
            Some(Excess::Soft) => {
                self.pending.limit = Some(Limit::SoftQuota { path: quota.path.to_owned() });
            }
            _ => {}
        }
        self.pending.ledger.charge(self.context.zxid, account, change);
        Ok(())
    }

    fn enforces_quota(&self, path: &str) -> bool {
        let users = &self.pending.users(self.tree).directory().users;
        let mut subtrees = users.iter().flat_map(|user| &user.subtrees);
        let managed = subtrees.any(|tree| tree.path == path && tree.quota != Quota::default());
        !self.exempt_from_quotas && (self.rules.enforce_quota || managed)
    }

    /// Memory that a write frees counts only once the write is applied.
    fn spend_memory(&mut self, bytes: usize) -> Result<(), ErrorCode> {
        let Some(limit) = self.rules.memory_limit.filter(|_| bytes > 0) else { return Ok(()) };
        let promised = self.pending.ledger.balance(Account::Memory).bytes as usize;
        if (self.tree.memory_bytes() + promised + bytes) as u64 > limit {
            self.pending.limit = Some(Limit::Memory);
            // Java clients before 3.7 throw a NullPointerException for `QuotaExceeded`.
            return Err(ErrorCode::System);
        }
        self.pending.ledger.charge(self.context.zxid, Account::Memory, Usage::rewrite(0, bytes));
        Ok(())
    }

    fn set(&mut self, path: &str, state: Option<State>) {
        self.pending.nodes.set(self.tree, self.context.zxid, path, state);
    }

    fn zxid(&self) -> i64 {
        self.context.zxid.to_wire()
    }
}

/// The only check that a path gets before its parent is looked up.
fn parent_of(path: &str) -> Result<&str, ErrorCode> {
    let (parent, _) = path::split(path).ok_or(ErrorCode::BadArguments)?;
    if path.contains('\0') { Err(ErrorCode::BadArguments) } else { Ok(parent) }
}

fn expect_version(expected: i32, actual: i32) -> Result<(), ErrorCode> {
    if expected == ANY_VERSION || expected == actual { Ok(()) } else { Err(ErrorCode::BadVersion) }
}
