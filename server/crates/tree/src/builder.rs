//! Editing a tree outside the log, for import and restore.

use zabra_wire::quota::STATS;
use zabra_wire::{AclList, ErrorCode, path};

use crate::storage::NodeId;
use crate::tree::BUILT_IN;
use crate::{Lifetime, Meta, Session, StoredNode, Tree};

/// Stores exactly what it is given: no edit changes another node's [`Meta`], so that a caller can
/// follow Apache's rules for replaying a log over a fuzzy snapshot.
pub struct Builder {
    tree: Tree,
}

impl From<Tree> for Builder {
    fn from(tree: Tree) -> Self {
        Self { tree }
    }
}

impl Builder {
    /// Starts from the built-in nodes. See [`Tree::new`] for the seed.
    pub fn new(seed: u64) -> Self {
        Tree::new(seed).into()
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn get(&self, path: &str) -> Option<StoredNode<'_>> {
        let node = self.tree.nodes.find(path)?;
        let acl = self.tree.acls.get(node.acl());
        Some(StoredNode { path: path.to_owned(), data: node.data(), acl, meta: node.meta() })
    }

    /// Adds a node below one that exists, or replaces all but the children of one that is there.
    pub fn put(
        &mut self,
        path: &str,
        data: Option<&[u8]>,
        acl: AclList<'_>,
        meta: &Meta,
    ) -> Result<(), ErrorCode> {
        path::validate(path)?;
        let (parent, name) = path::split(path).ok_or(ErrorCode::BadArguments)?;
        if let Ok(id) = self.tree.id_of(path) {
            self.check_lifetime(id, path, meta.lifetime)?;
            let acl = self.tree.acls.acquire(acl);
            self.tree.overwrite(id, name, data, acl, meta);
            return Ok(());
        }
        let parent = self.tree.id_of(parent)?;
        let acl = self.tree.acls.acquire(acl);
        self.tree.add_node(parent, name, data, acl, meta).map(drop)
    }

    pub fn set_data(&mut self, path: &str, data: Option<&[u8]>) -> Result<(), ErrorCode> {
        let id = self.tree.id_of(path)?;
        self.tree.nodes.set_data(id, path::split(path).map_or("", |(_, name)| name), data);
        Ok(())
    }

    pub fn set_acl(&mut self, path: &str, acl: AclList<'_>) -> Result<(), ErrorCode> {
        let id = self.tree.id_of(path)?;
        let acl = self.tree.acls.acquire(acl);
        self.tree.replace_acl(id, acl);
        Ok(())
    }

    pub fn amend(&mut self, path: &str, change: impl FnOnce(&mut Meta)) -> Result<(), ErrorCode> {
        let id = self.tree.id_of(path)?;
        let mut meta = self.tree.nodes.get(id).meta();
        change(&mut meta);
        self.check_lifetime(id, path, meta.lifetime)?;
        self.tree.amend(id, |_| meta);
        Ok(())
    }

    /// Removes a node and everything below it.
    pub fn remove(&mut self, path: &str) -> Result<(), ErrorCode> {
        if path.is_empty() || BUILT_IN.contains(&path) {
            return Err(ErrorCode::BadArguments);
        }
        let top = self.tree.nodes.get(self.tree.id_of(path)?);
        let ids: Vec<_> = top.subtree().map(|(node, _)| node.id).collect();
        ids.into_iter().rev().try_for_each(|id| self.tree.remove_node(id).map(drop))
    }

    pub fn put_session(&mut self, id: i64, session: Session) {
        self.tree.sessions.insert(id, session);
    }

    /// Its ephemeral nodes stay until they are removed, or until [`Self::finish`].
    pub fn remove_session(&mut self, id: i64) {
        self.tree.sessions.remove(&id);
    }

    pub fn remove_all_sessions(&mut self) {
        self.tree.sessions.clear();
    }

    /// Removes the ephemerals that have no session and counts each quota's usage afresh, as Apache
    /// does when it starts.
    pub fn finish(self) -> Tree {
        let mut tree = self.tree;
        let orphans = tree.all_ephemerals().filter(|&(session, _)| tree.session(session).is_none());
        for (_, id) in orphans.collect::<Vec<_>>() {
            tree.remove_node(id).expect("an ephemeral node is a leaf");
        }
        let mirrors = tree.nodes.get(tree.quota_root).subtree().map(|(node, _)| node);
        let stats = mirrors.filter(|node| node.name_str() == STATS);
        for (id, path) in stats.map(|node| (node.id, node.path())).collect::<Vec<_>>() {
            tree.recount_usage(id, &path);
        }
        tree
    }

    fn check_lifetime(&self, id: NodeId, path: &str, lifetime: Lifetime) -> Result<(), ErrorCode> {
        if lifetime != Lifetime::Persistent && (id == NodeId::ROOT || BUILT_IN.contains(&path)) {
            return Err(ErrorCode::BadArguments);
        }
        if lifetime.session().is_some() && self.tree.nodes.get(id).child_count() > 0 {
            return Err(ErrorCode::NoChildrenForEphemerals);
        }
        Ok(())
    }
}
