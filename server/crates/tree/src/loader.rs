//! Reading a snapshot back.

use zabra_wire::{ErrorCode, path, quota};

use crate::snapshot::{FORMAT, Record};
use crate::storage::NodeId;
use crate::tree::BUILT_IN;
use crate::txn::{self, DecodeError};
use crate::{Lifetime, Meta, Tree};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LoadError {
    #[error(transparent)]
    Decode(#[from] DecodeError),
    #[error("the snapshot has format {0}, and this release reads format {FORMAT}")]
    Format(u32),
    #[error("a record is out of place")]
    OutOfPlace,
    #[error("the node named {name:?} cannot be added: {cause}")]
    Node { name: String, cause: ErrorCode },
    #[error("the snapshot is incomplete")]
    Incomplete,
}

/// Makes a tree from the chunks of [`crate::Frozen::chunks`], given in order.
pub struct Loader {
    tree: Tree,
    stage: Stage,
    /// The tree's number for each ACL in the snapshot. The loader holds one use of each.
    acls: Vec<u32>,
    /// The last node at each depth.
    lineage: Vec<NodeId>,
}

#[derive(Clone, Copy)]
enum Stage {
    Fresh,
    Begun { nodes: u64 },
    Ended,
    Failed,
}

impl Loader {
    /// See [`Tree::new`] for the seed.
    pub fn new(seed: u64) -> Self {
        Self { tree: Tree::bare(seed), stage: Stage::Fresh, acls: Vec::new(), lineage: Vec::new() }
    }

    /// After an error, the loader yields no tree.
    pub fn load(&mut self, mut chunk: &[u8]) -> Result<(), LoadError> {
        while !chunk.is_empty() {
            let stage = std::mem::replace(&mut self.stage, Stage::Failed);
            self.stage = self.record(stage, txn::take(&mut chunk)?)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<Tree, LoadError> {
        let Self { mut tree, stage: Stage::Ended, acls, .. } = self else {
            return Err(LoadError::Incomplete);
        };
        if let Err(twin) = tree.nodes.index_all() {
            let name = tree.nodes.get(twin).name_str().to_owned();
            return Err(LoadError::Node { name, cause: ErrorCode::NodeExists });
        }
        let built_in = |path| {
            let node = tree.nodes.find(path).filter(|node| node.lifetime() == Lifetime::Persistent);
            node.map(|node| node.id).ok_or(LoadError::Incomplete)
        };
        BUILT_IN.into_iter().try_for_each(|path| built_in(path).map(drop))?;
        tree.quota_root = built_in(quota::ROOT)?;
        acls.into_iter().for_each(|acl| tree.acls.release(acl));
        Ok(tree)
    }

    fn record(&mut self, stage: Stage, record: Record<'_>) -> Result<Stage, LoadError> {
        match (stage, record) {
            (Stage::Fresh, Record::Begin { format: FORMAT, nodes }) => {
                return Ok(Stage::Begun { nodes });
            }
            (Stage::Fresh, Record::Begin { format, .. }) => return Err(LoadError::Format(format)),
            (Stage::Begun { .. }, Record::Users(users)) => self.tree.users = users,
            (Stage::Begun { .. }, Record::Session { id, session }) => {
                self.tree.sessions.insert(id, session);
            }
            (Stage::Begun { .. }, Record::Acl(acl)) => {
                self.acls.push(self.tree.acls.acquire(acl.parse()?));
            }
            (Stage::Begun { .. }, Record::Node { depth, name, data, acl, meta }) => {
                self.node(depth as usize, name, data, acl, &meta)?;
            }
            (Stage::Begun { nodes }, Record::End) => {
                let complete = nodes == self.tree.node_count() as u64;
                return if complete { Ok(Stage::Ended) } else { Err(LoadError::Incomplete) };
            }
            _ => return Err(LoadError::OutOfPlace),
        }
        Ok(stage)
    }

    fn node(
        &mut self,
        depth: usize,
        name: &str,
        data: Option<&[u8]>,
        acl: u32,
        meta: &Meta,
    ) -> Result<(), LoadError> {
        let acl = *self.acls.get(acl as usize).ok_or(LoadError::OutOfPlace)?;
        self.tree.acls.acquire_again(acl);
        if depth == 0 && self.lineage.is_empty() {
            self.tree.overwrite(NodeId::ROOT, "", data, acl, meta);
            self.lineage.push(NodeId::ROOT);
            return Ok(());
        }
        let parent = depth.checked_sub(1).and_then(|above| self.lineage.get(above));
        let parent = *parent.ok_or(LoadError::OutOfPlace)?;
        let id = path::validate_name(name)
            .map_err(ErrorCode::from)
            .and_then(|()| self.tree.append_node(parent, name, data, acl, meta))
            .map_err(|cause| LoadError::Node { name: name.to_owned(), cause })?;
        self.lineage.truncate(depth);
        self.lineage.push(id);
        Ok(())
    }
}
