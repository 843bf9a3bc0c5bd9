//! The ACLs in a snapshot for Apache, which has no managed users.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use zabra_tree::{Frozen, SharedAcl, StoredNode};
use zabra_wire::{Acl, path};

/// Gives each node an ACL that alone restricts it as the managed users did.
pub struct AclTranslator<'a> {
    tree: &'a Frozen,
    /// The paths at which the rules can change: each subtree's root, and its parent. The values are
    /// the children that are roots.
    boundaries: BTreeMap<String, Vec<String>>,
    /// By the nearest boundary, whether the node is that boundary, and the address of its ACL.
    cache: HashMap<(String, bool, *const Acl), SharedAcl>,
    is_identity: bool,
}

impl<'a> AclTranslator<'a> {
    pub fn new(tree: &'a Frozen) -> Self {
        let roots: BTreeSet<_> = tree.users().list_subtree_roots().collect();
        let mut boundaries: BTreeMap<_, Vec<_>> = BTreeMap::new();
        if !roots.is_empty() {
            for root in tree.nodes().map(|node| node.path).filter(|path| roots.contains(path)) {
                let parent = path::parent(&root).unwrap_or(path::ROOT);
                boundaries.entry(parent.to_owned()).or_default().push(root.clone());
                boundaries.entry(root).or_default();
            }
        }
        let is_identity = *tree.users() == Default::default();
        Self { tree, boundaries, cache: HashMap::new(), is_identity }
    }

    /// Every ACL that [`Self::translate`] returns for a node of the tree.
    pub fn list_acls(&mut self) -> BTreeSet<SharedAcl> {
        if self.is_identity {
            return self.tree.acls().cloned().collect();
        }
        self.tree.nodes().for_each(|node| drop(self.translate(&node)));
        self.cache.values().cloned().collect()
    }

    pub fn translate(&mut self, node: &StoredNode<'_>) -> SharedAcl {
        if self.is_identity {
            return node.acl.clone();
        }
        let boundary = path::ancestors(&node.path).find(|path| self.boundaries.contains_key(*path));
        let child_roots = self.boundaries.get(&node.path);
        let key =
            (boundary.unwrap_or_default().to_owned(), child_roots.is_some(), node.acl.as_ptr());
        let flatten = || {
            let child_roots = child_roots.map_or(&[][..], Vec::as_slice);
            self.tree.users().flatten_acl(&node.path, node.acl, child_roots).into()
        };
        self.cache.entry(key).or_insert_with(flatten).clone()
    }
}
