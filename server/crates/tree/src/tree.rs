//! The tree's state, and the edits that keep its indexes in step with its nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use ahash::RandomState;
use serde::{Deserialize, Serialize};
use zabra_auth::Users;
use zabra_wire::{AclList, AclRef, ErrorCode, PASSWORD_LEN, Stat, path, perms, quota};
use zabra_zab::MemberId;

use crate::acls::{self, Acls, SharedAcl};
use crate::meta::Due;
use crate::storage::{NodeId, NodeRef, Nodes};
use crate::{Lifetime, Meta};

/// The nodes that every tree has, parents first. They cannot be deleted.
pub(crate) const BUILT_IN: [&str; 4] = [path::ROOT, "/zookeeper", quota::ROOT, path::CONFIG];

/// Memory for a node beyond its name and value, allowing for a later `setData` and for a share of
/// directories.
pub(crate) const NODE_BYTES: usize = 84;

/// Memory for a session, or the further memory for a node that can end by itself.
const TRACKED_BYTES: usize = 96;

/// Memory kept free for the end of an ephemeral node. A session's all go in one transaction, which
/// nothing may refuse, and each takes its full path through the overlay and into an event.
pub(crate) fn removal_bytes(path_len: usize) -> usize {
    256 + 2 * path_len
}

/// The settings that decide what a write may do.
#[derive(Clone, Debug, Default)]
pub struct Rules {
    /// Refuse writes past a hard quota. Those of managed users always hold.
    pub enforce_quota: bool,
    /// Allow TTL nodes.
    pub extended_types: bool,
    /// Refuse writes that would take [`Tree::memory_bytes`] past this.
    pub memory_limit: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub timeout_ms: u32,
    pub password: [u8; PASSWORD_LEN],
    /// The token of the one connection that may write for the session.
    pub owner: u64,
    /// The only member on which a local session may resume. Its first ephemeral node lifts this.
    pub local_to: Option<MemberId>,
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { timeout_ms, owner, .. } = self;
        write!(f, "Session {{ timeout_ms: {timeout_ms}, owner: {owner:#x}, .. }}")
    }
}

/// Everything that the log replicates.
pub struct Tree {
    pub(crate) nodes: Nodes,
    pub(crate) acls: Acls,
    pub(crate) sessions: BTreeMap<i64, Session>,
    pub(crate) users: Arc<Users>,
    pub(crate) quota_root: NodeId,
    pub(crate) hasher: RandomState,
    /// By session.
    ephemerals: BTreeSet<(i64, NodeId)>,
    expiring: BTreeSet<(Due, NodeId)>,
    /// The sum of [`removal_bytes`] over the ephemerals.
    reserved_bytes: usize,
}

impl Tree {
    /// Clients choose the names that get hashed, so `seed` must be one that they cannot guess.
    /// Nothing but speed depends on it.
    pub fn new(seed: u64) -> Self {
        let mut tree = Self::bare(seed);
        tree.add_built_in_nodes();
        tree
    }

    /// A tree with only its root.
    pub(crate) fn bare(seed: u64) -> Self {
        let hasher = RandomState::with_seeds(seed, seed.rotate_left(32), !seed, seed.swap_bytes());
        Self {
            nodes: Nodes::new(hasher.clone(), acls::OPEN),
            acls: Acls::new(hasher.clone()),
            sessions: BTreeMap::new(),
            users: Arc::default(),
            quota_root: NodeId::ROOT,
            hasher,
            ephemerals: BTreeSet::new(),
            expiring: BTreeSet::new(),
            reserved_bytes: 0,
        }
    }

    fn add_built_in_nodes(&mut self) {
        let mut add = |parent, name, acl: AclList<'_>, meta| {
            let acl = self.acls.acquire(acl);
            self.add_node(parent, name, Some(b""), acl, &meta).expect("the tree is bare")
        };
        let mut buffer = Vec::new();
        let anyone_reads = AclRef { perms: perms::READ, scheme: "world", id: "anyone" };
        let read_only = AclList::build(&mut buffer, [anyone_reads]);

        let zookeeper = add(NodeId::ROOT, "zookeeper", AclList::OPEN, Meta::default());
        add(zookeeper, "config", read_only, Meta { aversion: -1, ..Meta::default() });
        self.quota_root = add(zookeeper, "quota", AclList::OPEN, Meta::default());
    }

    pub fn stat(&self, path: &str) -> Option<Stat> {
        self.nodes.find(path).map(NodeRef::stat)
    }

    pub fn acl(&self, path: &str) -> Option<&SharedAcl> {
        self.nodes.find(path).map(|node| self.acls.get(node.acl()))
    }

    pub fn session(&self, id: i64) -> Option<&Session> {
        self.sessions.get(&id)
    }

    /// In order of id.
    pub fn sessions(&self) -> impl ExactSizeIterator<Item = (i64, &Session)> {
        self.sessions.iter().map(|(&id, session)| (id, session))
    }

    /// The managed users.
    pub fn directory(&self) -> &Arc<Users> {
        &self.users
    }

    /// The paths of a session's ephemeral nodes.
    pub fn ephemerals(&self, session: i64) -> impl Iterator<Item = String> {
        self.ephemeral_ids(session).map(|id| self.nodes.get(id).path())
    }

    /// The paths of the containers and TTL nodes that are due for removal.
    pub fn reapable(&self, now_ms: i64) -> impl Iterator<Item = String> {
        self.due_within(Due::After(i64::MIN)..Due::After(now_ms))
    }

    /// The paths of the containers that never had a child, and last changed before `before_ms`.
    pub fn unused_containers(&self, before_ms: i64) -> impl Iterator<Item = String> {
        self.due_within(Due::UnusedSince(i64::MIN)..Due::UnusedSince(before_ms))
    }

    fn due_within(&self, due: Range<Due>) -> impl Iterator<Item = String> {
        let entries = self.expiring.range((due.start, NodeId::ROOT)..(due.end, NodeId::ROOT));
        entries.map(|&(_, id)| self.nodes.get(id).path())
    }

    /// Four when fresh. Apache reports one more, since it counts the root twice.
    pub fn node_count(&self) -> usize {
        self.nodes.count()
    }

    pub fn ephemeral_count(&self) -> usize {
        self.ephemerals.len()
    }

    /// The length of all names and values.
    pub fn data_bytes(&self) -> usize {
        self.nodes.body_bytes()
    }

    /// An estimate of the memory that the contents need, without the copies made for a snapshot.
    pub fn memory_bytes(&self) -> usize {
        let tracked = self.sessions.len() + self.ephemerals.len() + self.expiring.len();
        let overhead = self.node_count() * NODE_BYTES + tracked * TRACKED_BYTES;
        self.data_bytes() + self.acls.bytes() + self.reserved_bytes + overhead
    }

    pub(crate) fn id_of(&self, path: &str) -> Result<NodeId, ErrorCode> {
        Ok(self.nodes.find(path).ok_or(ErrorCode::NoNode)?.id)
    }

    pub(crate) fn ephemeral_ids(&self, session: i64) -> impl Iterator<Item = NodeId> {
        self.ephemerals.range((session, NodeId::ROOT)..=(session, NodeId::MAX)).map(|&(_, id)| id)
    }

    /// Every ephemeral node, with its session.
    pub(crate) fn all_ephemerals(&self) -> impl Iterator<Item = (i64, NodeId)> {
        self.ephemerals.iter().copied()
    }

    /// Takes over one use of `acl`. Leaves the parent's [`Meta`] as it is.
    pub(crate) fn add_node(
        &mut self,
        parent: NodeId,
        name: &str,
        data: Option<&[u8]>,
        acl: u32,
        meta: &Meta,
    ) -> Result<NodeId, ErrorCode> {
        if self.nodes.child(parent, name.as_bytes()).is_some() {
            self.acls.release(acl);
            return Err(ErrorCode::NodeExists);
        }
        self.append_node(parent, name, data, acl, meta).inspect(|&id| self.nodes.index(id))
    }

    /// [`Self::add_node`] for a loader, which indexes all the names at the end.
    pub(crate) fn append_node(
        &mut self,
        parent: NodeId,
        name: &str,
        data: Option<&[u8]>,
        acl: u32,
        meta: &Meta,
    ) -> Result<NodeId, ErrorCode> {
        if self.nodes.get(parent).lifetime().session().is_some() {
            self.acls.release(acl);
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        let id = self.retracking(parent, |nodes| nodes.append(parent, name, data, acl, meta));
        self.track(id);
        Ok(id)
    }

    /// Returns the parent, and leaves its [`Meta`] as it is.
    pub(crate) fn remove_node(&mut self, id: NodeId) -> Result<NodeId, ErrorCode> {
        let node = self.nodes.get(id);
        let parent = node.parent().ok_or(ErrorCode::BadArguments)?.id;
        if node.child_count() > 0 {
            return Err(ErrorCode::NotEmpty);
        }
        self.acls.release(node.acl());
        self.untrack(id);
        self.retracking(parent, |nodes| nodes.remove(id));
        Ok(parent)
    }

    pub(crate) fn amend(&mut self, id: NodeId, change: impl FnOnce(Meta) -> Meta) {
        let meta = change(self.nodes.get(id).meta());
        self.retracking(id, |nodes| nodes.set_meta(id, &meta));
    }

    /// Takes over one use of `acl`.
    pub(crate) fn replace_acl(&mut self, id: NodeId, acl: u32) {
        self.acls.release(self.nodes.get(id).acl());
        self.nodes.set_acl(id, acl);
    }

    /// Replaces all but the name and the children. Takes over one use of `acl`.
    pub(crate) fn overwrite(
        &mut self,
        id: NodeId,
        name: &str,
        data: Option<&[u8]>,
        acl: u32,
        meta: &Meta,
    ) {
        self.nodes.set_data(id, name, data);
        self.replace_acl(id, acl);
        self.amend(id, |_| *meta);
    }

    /// Makes a change that may affect the lifetime of the node `id`, or when it is due.
    fn retracking<T>(&mut self, id: NodeId, change: impl FnOnce(&mut Nodes) -> T) -> T {
        self.untrack(id);
        let result = change(&mut self.nodes);
        self.track(id);
        result
    }

    fn track(&mut self, id: NodeId) {
        match self.tracking(id) {
            Tracking::None => {}
            Tracking::Ephemeral(session) => {
                self.ephemerals.insert((session, id));
                self.reserved_bytes += removal_bytes(self.nodes.get(id).path_len());
            }
            Tracking::Expiring(due) => _ = self.expiring.insert((due, id)),
        }
    }

    fn untrack(&mut self, id: NodeId) {
        match self.tracking(id) {
            Tracking::None => {}
            Tracking::Ephemeral(session) => {
                self.ephemerals.remove(&(session, id));
                self.reserved_bytes -= removal_bytes(self.nodes.get(id).path_len());
            }
            Tracking::Expiring(due) => _ = self.expiring.remove(&(due, id)),
        }
    }

    #[inline]
    fn tracking(&self, id: NodeId) -> Tracking {
        let node = self.nodes.get(id);
        match node.lifetime() {
            Lifetime::Persistent => Tracking::None,
            Lifetime::Ephemeral { session } => Tracking::Ephemeral(session),
            _ => node.meta().due(node.child_count()).map_or(Tracking::None, Tracking::Expiring),
        }
    }
}

/// The index that lists a node.
enum Tracking {
    None,
    Ephemeral(i64),
    Expiring(Due),
}
